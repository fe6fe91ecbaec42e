"""A worker's one transaction: store what is finished, and claim what comes next.

So a page is never done without its links. Nothing in the worker changes until it has committed.
"""

import time
from dataclasses import dataclass, field

from crawler.engine.dispatcher import Dispatcher
from crawler.engine.lane import Lane
from crawler.engine.planner import Planner, Share
from crawler.engine.robots_gate import RobotsGate, origins_of
from crawler.model import Cookie, Outcome, Task, cookie_site
from crawler.policy.admission import Admission
from crawler.store import claims, cookies, health, hosts, record, robots, witnesses, workers
from crawler.store.database import Database
from crawler.store.graph import Graph
from crawler.store.requeue import retry_cookie_loops
from crawler.store.results import Results
from crawler.store.robots import StoredRobots
from crawler.urls import host_of, hostname_of, origin_of

# After the database was away, the other workers get this long to renew their leases.
_GRACE = 5


class LeaseLost(Exception):
    """The other workers took this one for dead, and have its claims."""


@dataclass(slots=True)
class Report:
    """What a worker brings. It is sent again as it is if the connection is lost."""

    outcomes: list[Outcome]
    cookies: list[Cookie]
    closed: list[Lane]
    surplus: list[Task]
    timing: record.Timing | None
    cpu_bound: bool = False
    last: bool = False


@dataclass(slots=True)
class Reply:
    now: float
    shares: list[Share] = field(default_factory=list)
    rules: list[StoredRobots] = field(default_factory=list)
    robots_to_fetch: list[StoredRobots] = field(default_factory=list)
    cookies: list[Cookie] = field(default_factory=list)
    cookie_serial: int = 0
    # By host, the pages to ask again about the answers that are in doubt.
    witnesses: dict[int, list[Task]] = field(default_factory=dict)
    nothing_left: bool = False


class Exchange:
    """Lives as long as one connection."""

    def __init__(
        self,
        db: Database,
        owner: str,
        admission: Admission,
        dispatcher: Dispatcher,
        planner: Planner,
        gate: RobotsGate,
    ) -> None:
        self.db, self._owner, self._settings = db, owner, admission.settings
        self._dispatcher, self._planner, self._gate = dispatcher, planner, gate
        self._graph = Graph(db, admission)
        self._connected_at = time.monotonic()

    def run(self, report: Report) -> Reply:
        db = self.db
        with db.write_locking_late():
            # Our other threads would take the core, while other workers wait for the lock.
            self._dispatcher.held_back = report.cpu_bound and not db.locks_late
            pages = [outcome for outcome in report.outcomes if outcome.task.id]
            results = Results(db, self._graph, self._owner, pages)
            db.lock()
            reply = Reply(db.now())
            seat = self._check_in(reply.now)
            self._store(report, results, reply)
            self._give_back(report.closed, report.surplus, reply.now)
            if report.last:
                workers.retire(db, self._settings, self._owner)
                return reply
            claims.end_waits(db, reply.now)
            reply.shares = self._planner.plan(db, seat, reply.now, report.cpu_bound)
            self._read_robots(reply)
            self._read_cookies(reply)
            self._find_witnesses(reply)
            if not any(share.tasks for share in reply.shares) and self._dispatcher.is_idle:
                reply.nothing_left = claims.nothing_left(db, self._settings.max_pages)
        return reply

    def _check_in(self, now: float) -> tuple[int, int]:
        """Renew the lease and retire the expired. Returns this worker's rank, and their number."""
        lease = self._settings.lease
        leases = workers.leases(self.db)
        if self._owner not in leases:
            raise LeaseLost
        if leases[self._owner] - now < lease * 0.75:
            workers.renew(self.db, self._owner, now + lease)
        if time.monotonic() - self._connected_at > min(_GRACE, lease):
            # Workers of this run are left to their supervisor, which knows for sure.
            run = self._owner.partition("-")[0]
            for other in [id for id, end in leases.items() if end < now and not id.startswith(run)]:
                workers.retire(self.db, self._settings, other)
                del leases[other]
        return list(leases).index(self._owner), len(leases)

    def _store(self, report: Report, results: Results, reply: Reply) -> None:
        db, graph = self.db, self._graph
        twins, serial, reply.cookie_serial = record.advance(
            db, bool(report.outcomes or report.cookies)
        )
        for twin in twins:
            graph.admission.scope.add_twin(twin)
        if report.cookies:
            cookies.save(db, report.cookies, serial)
            record.update(db, cookie_serial=serial)
            reply.cookie_serial = serial
        if report.outcomes:
            of_robots = [outcome for outcome in report.outcomes if not outcome.task.id]
            results.save(serial, reply.now)
            robots.save(db, graph, of_robots, reply.now)
            health.record(db, self._settings, of_robots + results.kept, reply.now)
            if reply.cookie_serial:
                retry_cookie_loops(db, results.kept, self._settings.max_redirects)
        if report.timing:
            record.add_timing(db, report.timing, reply.now)

    def _give_back(self, closed: list[Lane], surplus: list[Task], now: float) -> None:
        tasks = surplus + [task for lane in closed for task in lane.tasks]
        claims.give_back(self.db, self._owner, [task.id for task in tasks if task.id])
        robots.set_owner(self.db, None, [origin_of(task.url) for task in tasks if not task.id])
        hosts.set_grants(self.db, self._owner, {lane.host.id: 0 for lane in closed})
        clock = time.monotonic()
        waits = {lane.host.id: now + max(0, lane.next_at - clock) for lane in closed}
        hosts.postpone(self.db, waits)

    def _read_robots(self, reply: Reply) -> None:
        origins: set[str] = set()
        for share in reply.shares:
            lane = self._dispatcher.lanes.get(share.host.id)
            needed = origins_of(share.tasks + lane.waiting if lane else share.tasks)
            origins |= needed - lane.fetching_robots if lane else needed
        lacking = [origin for origin in origins if self._gate.lacks(origin)]
        reply.rules, reply.robots_to_fetch = robots.read_or_claim(
            self.db, self._owner, lacking, reply.now
        )

    def _read_cookies(self, reply: Reply) -> None:
        serials: dict[str, int] = {}
        for share in reply.shares if reply.cookie_serial else ():
            lane = self._dispatcher.lanes.get(share.host.id)
            if (seen := lane.cookie_serial if lane else 0) < reply.cookie_serial:
                site = cookie_site(hostname_of(share.host.name))
                serials[site] = min(seen, serials.get(site, seen))
        reply.cookies = cookies.changed_since(self.db, serials)

    def _find_witnesses(self, reply: Reply) -> None:
        for share in reply.shares:
            lane = self._dispatcher.lanes.get(share.host.id)
            if lane and lane.needs_witnesses(bool(share.tasks), time.monotonic()):
                refused = lane.doubts.held[0].task
                found = witnesses.find(self.db, refused, self._settings.has_credentials)
                reply.witnesses[share.host.id] = found

    def apply(self, reply: Reply) -> None:
        """Bring the lanes in line with what was committed."""
        dispatcher, clock = self._dispatcher, time.monotonic()
        for stored in reply.rules:
            self._gate.learn(stored, reply.now)
        to_fetch: dict[str, list[StoredRobots]] = {}
        for stored in reply.robots_to_fetch:
            to_fetch.setdefault(host_of(stored.origin), []).append(stored)
        by_site: dict[str, list[Cookie]] = {}
        # A cookie that changed here since the report was made is newer than the stored one.
        newer = {cookie[:4] for cookie in list(dispatcher.cookie_changes)}
        for cookie in reply.cookies:
            if cookie[:4] not in newer:
                by_site.setdefault(cookie.site, []).append(cookie)
        with dispatcher.lock:
            dispatcher.saved()
            for share in reply.shares:
                host = share.host
                if not (lane := dispatcher.lanes.get(host.id)):
                    lane = Lane(host, self._settings, dispatcher.cookie_changes)
                    dispatcher.lanes[host.id] = lane
                lane.host, lane.slots = host, share.slots
                if host.wait > 0:
                    lane.next_at = max(lane.next_at, clock + host.wait)
                for cookie in by_site.get(lane.site, ()):
                    lane.jar.restore(cookie)
                lane.cookie_serial = reply.cookie_serial
                for stored in to_fetch.get(host.name, ()):
                    lane.fetching_robots.add(stored.origin)
                    url = f"{stored.origin}/robots.txt"
                    lane.queue.appendleft(Task(0, url, host.id, 0, 0, stored.attempts, 0))
                if (called := reply.witnesses.get(host.id)) is not None:
                    lane.queue.extendleft(called)
                    for outcome in lane.doubts.begin_trial(len(called)):
                        dispatcher.add_outcome(outcome)
                lane.claimed += len(share.tasks)
                lane.waiting += share.tasks
                for outcome in self._gate.admit(lane) if lane.waiting else ():
                    dispatcher.add_outcome(outcome)
        self._gate.trim()
