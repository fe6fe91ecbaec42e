"""Decides, inside a worker's transaction, which hosts it serves and which URLs it claims.

A host's connections are dealt out over the live workers by rank, so no worker has to ask
another. The `grants` table only makes a change of shares safe: a worker takes no connection that
another has not yet given up.
"""

import time
from dataclasses import dataclass, field

from crawler.config.model import Settings
from crawler.engine.dispatcher import Dispatcher
from crawler.engine.lane import Lane
from crawler.model import Task
from crawler.store import claims, hosts
from crawler.store.database import Database
from crawler.store.hosts import Host
from crawler.store.workers import SUSPECT_CRASHES

# A lane that has to wait longer than this is closed, and the wait is left to the database.
LONGEST_WAIT = 1.0
_MOST_AHEAD = 128
# URLs that a host may have fetched in one turn, while others are waiting for theirs.
_TURN = 8


@dataclass(slots=True)
class Share:
    host: Host
    slots: int
    tasks: list[Task] = field(default_factory=list)


class Planner:
    def __init__(self, settings: Settings, owner: str, dispatcher: Dispatcher) -> None:
        self._settings, self._owner, self._dispatcher = settings, owner, dispatcher
        self._contended = False
        self._alone = False

    def close_lanes(self, everything: bool = False) -> list[Lane]:
        """Take out the lanes whose grants and claims should go back."""
        lanes, now = self._dispatcher.lanes, time.monotonic()

        def is_spent(lane: Lane) -> bool:
            if lane.in_flight or lane.unparsed:
                return False
            if lane.doubts.held and lane.slots:
                return False
            if not lane.slots or lane.next_at - now > LONGEST_WAIT or lane.host.wait > LONGEST_WAIT:
                return True
            empty = not (lane.queue or lane.waiting)
            return empty and (self._contended or now - lane.active_at > LONGEST_WAIT)

        with self._dispatcher.lock:
            spent = [lane for lane in lanes.values() if everything or is_spent(lane)]
            for lane in spent:
                lane.slots = 0
                del lanes[lane.host.id]
        return spent

    def shed_surplus(self) -> list[Task]:
        """Take out the claims that a lane which has slowed down would keep from the others."""
        surplus = []
        with self._dispatcher.lock:
            for lane in self._dispatcher.lanes.values():
                most = _TURN + 2 * lane.reserve(lane.slots, len(lane.queue)) + lane.slots
                surplus += [lane.queue.pop() for _ in range(len(lane.queue) - most)]
                # By the end of the pause the ban may be over, and a witness would clear these.
                if lane.host.down and lane.host.wait > 0:
                    surplus += lane.doubts.dismiss()
        return surplus

    def plan(self, db: Database, seat: tuple[int, int], now: float, cpu_bound: bool) -> list[Share]:
        lanes, capacity = self._dispatcher.lanes, self._dispatcher.capacity
        room = max(0, capacity - len(lanes))
        held, due = hosts.held_and_due(db, self._settings, self._owner, seat, now, room + 1)
        self._contended = len(due) > room
        chosen = self._throttled(db, held, seat, cpu_bound) + due[:room]
        fair = max(1, capacity // max(1, len(chosen)))
        shares = [Share(host, min(fair, _slots_for(host, seat))) for host in chosen]
        self._claim(db, shares)
        # New hosts are taken only with work in hand.
        shares = [share for share in shares if share.tasks or share.host.id in lanes]
        grants = dict.fromkeys((host.id for host in held), 0)
        for share in shares:
            lane = lanes.get(share.host.id)
            # A connection is given up only once the lane has stopped using it.
            grants[share.host.id] = max(
                1, share.slots, *((lane.slots, lane.in_flight) if lane else ())
            )
        before = {host.id: host.granted for host in held}
        hosts.set_grants(
            db, self._owner, {id: n for id, n in grants.items() if n != before.get(id)}
        )
        if self._contended:
            hosts.postpone(db, {host.id: now for host in due[:room]})
        return shares

    def _throttled(
        self, db: Database, held: list[Host], seat: tuple[int, int], cpu_bound: bool
    ) -> list[Host]:
        """The first worker in a host's order always has a connection, so it is the one to judge."""
        most, now = self._settings.connections, time.monotonic()
        changes: dict[int, int] = {}
        with self._dispatcher.lock:
            for host in held:
                lane = self._dispatcher.lanes.get(host.id)
                if lane and _place(host, seat) == 0 and not (lane.delay or host.down or host.pace):
                    lane.throttle.usual = lane.throttle.usual or host.first_seconds
                    wanted = lane.throttle.decide(host.allowed, lane.slots, now, cpu_bound)
                    if wanted != host.allowed:
                        changes[host.id] = wanted
        hosts.set_throttles(db, {id: n if n < most else None for id, n in changes.items()})
        return [h._replace(allowed=changes[h.id]) if h.id in changes else h for h in held]

    def _wanted(self, share: Share, lane_count: int) -> int:
        host, lane = share.host, self._dispatcher.lanes.get(share.host.id)
        if not (share.slots and host.has_work) or host.wait > LONGEST_WAIT:
            return 0
        if self._contended:
            turn = 1 if self._settings.delay or host.crawl_delay or host.down else _TURN
            return turn - (lane.claimed if lane else 0)
        if not lane:
            return share.slots
        ahead = lane.reserve(share.slots, max(_MOST_AHEAD // lane_count, 4 * share.slots))
        return share.slots + ahead - lane.in_flight - len(lane.queue) - len(lane.waiting)

    def _claim(self, db: Database, shares: list[Share]) -> None:
        if self._alone and not self._dispatcher.is_idle:
            return
        self._alone = False
        settings = self._settings
        left = settings.max_pages and settings.max_pages - claims.total_taken(db)
        wanted = {}
        for share in shares:
            count = self._wanted(share, len(shares))
            if settings.max_pages_per_host and count > 0:
                count = min(count, settings.max_pages_per_host - share.host.taken)
                if count <= 0:
                    claims.skip_over_budget(db, share.host.id)
            if left is not None:
                count = min(count, left)
                left -= max(0, count)
            if count > 0:
                wanted[share.host.id] = count
        found = claims.next_tasks(db, wanted)
        tasks = [task for host_tasks in found.values() for task in host_tasks]
        if suspects := [task for task in tasks if task.crashes >= SUSPECT_CRASHES]:
            # Finish all else first, then hold this one URL and no other.
            self._alone = True
            tasks = suspects[:1] if self._dispatcher.is_idle else []
            hosts.wake(db, found)
            found = {task.host_id: [task] for task in tasks}
        claims.take(db, self._owner, tasks)
        for share in shares:
            share.tasks = found.get(share.host.id, [])


def _place(host: Host, seat: tuple[int, int]) -> int:
    rank, workers = seat
    return (host.id + rank) % workers


def _slots_for(host: Host, seat: tuple[int, int]) -> int:
    each, extra = divmod(host.allowed, seat[1])
    share = each + (_place(host, seat) < extra)
    return max(0, min(share, host.allowed - host.granted_to_others))
