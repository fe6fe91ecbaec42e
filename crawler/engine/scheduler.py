"""One worker's hosts: their queues, their connections and their pauses.

A host's connections are dealt out over the live workers by rank, so no worker has to ask another.
Grants only make a change of shares safe: a worker takes no connection that another has not yet
given up. With more hosts than room, they take turns instead.
"""

import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol

from crawler.config.model import Settings
from crawler.engine.doubts import Doubts
from crawler.engine.throttle import Throttle
from crawler.fetch.capacity import most_requests
from crawler.model import Outcome, PageTask, RobotsTask, Task, WitnessTask, is_of_page
from crawler.store.hosts import Host, Seat
from crawler.urls import origin_of

# A queue that has to wait longer than this is closed, and the wait is left to the database.
_LONGEST_WAIT = 1.0
# URLs that a host may have fetched in one turn, while other hosts are waiting for theirs.
_TURN = 8
# A host that gets several connections for its turn may fetch so many on each.
_TURN_A_CONNECTION = 24
# No turn takes more than this share of a worker's capacity, so a slow host cannot hold it all.
_MOST_SHARE_IN_A_TURN = 1 / 16
# A queue holds the URLs that it gets through in so many seconds, which outlasts a commit.
_RESERVE_SECONDS = 0.15
# A worker's reserve is at most so many URLs over all hosts, or so many for each connection.
_MOST_IN_RESERVE = 128
_MOST_IN_RESERVE_A_SLOT = 4
# The weight of the latest request in the smoothed time that a request takes.
_SMOOTHING = 0.2
# A doubtful answer is held for so many seconds, or for so many delays if that is longer.
_LONGEST_DOUBT = 2
_MOST_DELAYS_IN_DOUBT = 8


class RobotsRules(Protocol):
    def lacks(self, origin: str) -> bool:
        """Whether its robots.txt must be read before any of its URLs is requested."""

    def judge(self, task: PageTask) -> Outcome[PageTask] | None:
        """The outcome of a URL that may not be requested."""


@dataclass
class Share:
    """What a worker has of one host after a commit. The scheduler plans it, the commit fills it."""

    host: Host
    slots: int
    # The connections to record as this worker's, and how many URLs to claim.
    grant: int
    wanted: int
    is_open: bool
    tasks: list[PageTask] = field(default_factory=list)
    robots: list[RobotsTask] = field(default_factory=list)
    # None if none were asked for.
    witnesses: list[WitnessTask] | None = None


@dataclass
class Plan:
    """The shares that a worker wants, and what that changes in the `hosts` table."""

    shares: list[Share]
    throttles: dict[int, int]
    # The hosts that have their turn now, and go to the end of the line.
    turns: list[int]


@dataclass
class Surplus:
    """What a worker has no more use for, and gives back in its next commit."""

    tasks: list[Task] = field(default_factory=list)
    # The hosts whose queues were closed, each with the seconds that it must still be left alone.
    closed: dict[int, float] = field(default_factory=dict)


class _HostQueue:
    """One worker's share of one host. Only the scheduler changes it."""

    def __init__(self, host: Host, settings: Settings) -> None:
        self.host = host
        self._least_delay = settings.delay
        self.ready: deque[Task] = deque()
        self.awaiting_robots: list[PageTask] = []
        self.fetching_robots: set[str] = set()
        self.doubts = Doubts(settings.attempts)
        self.slots = 0
        self.in_flight = 0
        # With rendering, the requests that those tasks have open.
        self.requests = 0
        self.request_has_ended = threading.Condition()
        # Those in flight, and those that wait to be parsed.
        self.unfinished = 0
        self.next_at = 0.0
        self.active_at = time.monotonic()
        self.claimed = 0
        self.completed = 0
        # Seconds for which a request takes up a slot, smoothed.
        self.turnaround: float | None = None
        self.failures_in_a_row = 0
        self.throttle = Throttle(settings.connections)

    @property
    def delay(self) -> float:
        return max(self._least_delay, self.host.crawl_delay)

    @property
    def queued(self) -> int:
        return len(self.ready) + len(self.awaiting_robots)

    @property
    def slots_needed(self) -> int:
        return min(self.slots, self.in_flight + len(self.ready))

    @property
    def tasks(self) -> list[Task]:
        """Its claims, apart from the unfinished ones."""
        doubted = [outcome.task for outcome in self.doubts.held]
        tasks = [*self.ready, *self.awaiting_robots, *doubted]
        return [task for task in tasks if not isinstance(task, WitnessTask)]

    def reserve(self, slots: int, most: int) -> int:
        """How many URLs to hold beyond those in flight."""
        if not self.turnaround:
            return 0
        expected = int(slots * _RESERVE_SECONDS / self.turnaround)
        # One quick answer says little, and what is held here is kept from idle workers.
        return min(expected, 2 * self.completed, most)

    def can_start(self, now: float) -> bool:
        if not self.ready or self.in_flight >= self.slots or self.next_at > now:
            return False
        return not self.doubts.is_full or isinstance(self.ready[0], WitnessTask)

    def pause(self, seconds: float, now: float) -> None:
        if seconds > 0:
            self.next_at = max(self.next_at, now + seconds)


class Slot:
    """One task's right to have a request in flight, and all that its thread knows of the host."""

    def __init__(self, task: Task, queue: _HostQueue) -> None:
        self.task = task
        self.host = queue.host
        self._queue = queue
        self.is_held = True
        self.started_at = 0.0
        self.latency = 0.0
        self.elapsed = 0.0

    @property
    def failures_in_a_row(self) -> int:
        return self._queue.failures_in_a_row

    @contextmanager
    def connection(self) -> Iterator[None]:
        """Wait until this worker's tasks have fewer requests open than the host allows it."""
        queue = self._queue
        with queue.request_has_ended:
            queue.request_has_ended.wait_for(lambda: queue.requests < max(1, queue.slots))
            queue.requests += 1
        try:
            yield
        finally:
            with queue.request_has_ended:
                queue.requests -= 1
                queue.request_has_ended.notify()

    def before_request(self) -> None:
        """A second request in one slot keeps the delay, and any pause, like any other."""
        if self.started_at:
            queue = self._queue
            spacing = queue.host.pace * queue.host.allowed
            time.sleep(max(queue.delay, spacing, queue.next_at - time.monotonic()))
        else:
            self.started_at = time.monotonic()

    def after_headers(self) -> None:
        self.latency = self.latency or time.monotonic() - self.started_at


class Scheduler:
    """The only owner of a worker's host queues. Any thread may call it.

    The pool calls `start_next`, `release` and `finish` for each task. Each commit begins with
    `take_surplus`, calls `plan` inside its transaction, and ends with `accept`.
    """

    def __init__(self, settings: Settings, robots: RobotsRules) -> None:
        self._settings = settings
        self._robots = robots
        # The most requests that this worker may have in flight.
        self.capacity = most_requests(settings)
        # The requests that its hosts allow it to have in flight now.
        self.slots = 0
        self._lock = threading.Lock()
        self._queues: dict[int, _HostQueue] = {}
        # The queues that may be able to start a task, in turn.
        self._startable: dict[_HostQueue, None] = {}
        # More hosts are due than this worker can serve at once.
        self.is_contended = False

    # What the pool calls.

    def start_next(self, now: float) -> Slot | None:
        with self._lock:
            while self._startable:
                queue = next(iter(self._startable))
                del self._startable[queue]
                if queue.can_start(now):
                    return self._start(queue, now)
        return None

    def _start(self, queue: _HostQueue, now: float) -> Slot:
        slot = Slot(queue.ready.popleft(), queue)
        queue.in_flight += 1
        queue.unfinished += 1
        # The other workers send their share of a paced host's requests in between.
        queue.pause(queue.host.pace * queue.host.allowed / queue.slots, now)
        if queue.can_start(now):
            self._startable[queue] = None
        return slot

    def release(self, slot: Slot, now: float, pause: float = 0) -> bool:
        """Its connection is free again. True if the host's next request has to wait."""
        with self._lock:
            queue = self._queues[slot.host.id]
            slot.is_held = False
            if slot.started_at:
                slot.elapsed = now - slot.started_at
                # Counted from the answer: only then is it sure that the server has the request.
                pause = max(pause, queue.delay)
            queue.pause(pause, now)
            queue.in_flight -= 1
            queue.active_at = now
            if queue.can_start(now):
                self._startable[queue] = None
            return queue.next_at > now

    def finish(self, slot: Slot, outcome: Outcome[Task], now: float) -> list[Outcome[Task]]:
        """Learn from an outcome. Returns those to commit, since a doubtful one is held back."""
        with self._lock:
            queue = self._queues[slot.host.id]
            queue.unfinished -= 1
            outcome.elapsed = slot.elapsed
            if outcome.elapsed:
                self._observe(queue, slot, outcome)
            if not is_of_page(outcome):
                return [outcome]
            settled = queue.doubts.review(outcome, now)
            for each in settled:
                queue.pause(each.pause, now)
            queue.ready.extendleft(queue.doubts.take_questions())
            if queue.can_start(now):
                self._startable[queue] = None
            return list(settled)

    def _observe(self, queue: _HostQueue, slot: Slot, outcome: Outcome[Task]) -> None:
        if outcome.overloaded and not outcome.host_is_up:
            queue.failures_in_a_row += 1
        else:
            queue.failures_in_a_row = 0
        if is_of_page(outcome):
            queue.completed += 1
            taken = outcome.elapsed + queue.delay
            usual = queue.turnaround or taken
            queue.turnaround = usual + _SMOOTHING * (taken - usual)
            queue.throttle.observe(slot.started_at, slot.latency, outcome.overloaded)

    def lower_capacity(self, requests: int) -> None:
        self.capacity = requests

    def wake(self, now: float) -> float:
        """Line up the queues whose waits have ended. Returns when the next wait ends."""
        with self._lock:
            queues = self._queues.values()
            self._startable |= dict.fromkeys(queue for queue in queues if queue.can_start(now))
            later = (queue.next_at for queue in queues if queue.ready and queue.next_at > now)
            return min(later, default=float("inf"))

    @property
    def has_startable(self) -> bool:
        return bool(self._startable)

    @property
    def is_hungry(self) -> bool:
        """Whether every host has a free connection and nothing to use it for."""
        with self._lock:
            queues = self._queues.values()
            return all(not queue.ready and queue.in_flight < queue.slots for queue in queues)

    @property
    def is_empty(self) -> bool:
        with self._lock:
            return not any(queue.queued or queue.doubts.held for queue in self._queues.values())

    def tasks(self) -> list[Task]:
        with self._lock:
            return [task for queue in self._queues.values() for task in queue.tasks]

    # What a commit calls.

    def take_surplus(self, everything: bool = False) -> Surplus:
        """With `everything`, the worker is leaving, and its hosts must not be asked at once."""
        surplus = Surplus()
        now = time.monotonic()
        with self._lock:
            for id, queue in list(self._queues.items()):
                if everything or self._is_spent(queue, now):
                    surplus.tasks += queue.tasks
                    surplus.closed[id] = max(0, queue.next_at - now)
                    queue.slots = 0
                    if not queue.unfinished:
                        del self._queues[id]
                else:
                    surplus.tasks += self._shed(queue)
        return surplus

    def _is_spent(self, queue: _HostQueue, now: float) -> bool:
        if queue.unfinished:
            return False
        if not queue.slots or queue.host.given_up:
            return True
        if queue.doubts.held:
            return False
        if max(queue.next_at - now, queue.host.wait) > _LONGEST_WAIT:
            return True
        is_unused = self.is_contended or now - queue.active_at > _LONGEST_WAIT
        return is_unused and not queue.queued

    def _shed(self, queue: _HostQueue) -> list[Task]:
        """Take out what a queue that has slowed down would keep from the other workers."""
        turn = _turn(queue.slots) if self.is_contended else _TURN
        most = turn + queue.slots + 2 * queue.reserve(queue.slots, len(queue.ready))
        shed = [queue.ready.pop() for _ in range(len(queue.ready) - most)]
        # By the end of the pause a ban may be over, and a witness would then clear these.
        if queue.host.is_down and queue.host.wait > 0:
            shed += queue.doubts.dismiss()
        return shed

    @property
    def room(self) -> int:
        """How many more hosts it can take on."""
        return max(0, self.capacity - len(self._queues))

    def plan(self, held: list[Host], due: list[Host], seat: Seat, cpu_bound: bool) -> Plan:
        """`held` are the hosts that this worker has grants for, and `due` those next in turn."""
        with self._lock:
            self.is_contended = len(due) > self.room
            new = self._next_in_turn(due) if self.is_contended else due
            throttles = self._throttles(held, seat, cpu_bound)
            hosts = [host._replace(allowed=throttles.get(host.id, host.allowed)) for host in held]
            hosts += new
            shares = [self._share(host, seat, len(hosts)) for host in hosts]
            turns = [host.id for host in new] if self.is_contended else []
            return Plan(shares, throttles, turns)

    def _next_in_turn(self, due: list[Host]) -> list[Host]:
        """As many as will fill the capacity."""
        free = self.capacity - sum(max(1, queue.slots_needed) for queue in self._queues.values())
        chosen = []
        for host in due:
            if free <= 0:
                break
            chosen.append(host)
            free -= self._slots_in_turn(host)
        return chosen

    def _slots_in_turn(self, host: Host) -> int:
        """A large host gets all its connections from one worker, and any other gets one.

        A host's URLs lie together in the frontier's index. A commit with many pages of a few hosts
        rewrites far less of it than one with a page of each.
        """
        if queue := self._queues.get(host.id):
            return max(1, queue.slots)
        if host.is_large:
            return max(1, min(host.allowed, int(self.capacity * _MOST_SHARE_IN_A_TURN)))
        return 1

    def _throttles(self, held: list[Host], seat: Seat, cpu_bound: bool) -> dict[int, int]:
        """The hosts that should get another number of connections, each with that number."""
        changes = {}
        for host in held:
            queue = self._queues.get(host.id)
            if not queue or queue.delay or host.is_down or host.pace:
                continue
            # Of the workers that share a host, the first in its order always has a connection.
            is_judge = _place(host, seat) == 0 or not host.granted_to_others
            if not is_judge:
                continue
            queue.throttle.usual = queue.throttle.usual or host.first_seconds
            wanted = queue.throttle.decide(host.allowed, queue.slots, time.monotonic(), cpu_bound)
            # A turn keeps the connections that it began with, so it cannot show that more are safe.
            is_untried = self.is_contended and queue.slots < host.allowed < wanted
            if wanted != host.allowed and not is_untried:
                changes[host.id] = wanted
        return changes

    def _share(self, host: Host, seat: Seat, host_count: int) -> Share:
        if self.is_contended:
            slots = self._slots_in_turn(host)
        else:
            slots = min(_dealt_slots(host, seat), max(1, self.capacity // host_count))
        slots = min(slots, max(0, host.allowed - host.granted_to_others))
        queue = self._queues.get(host.id)
        # A connection is given up only once the queue has stopped using it.
        in_use = max(queue.slots, queue.in_flight, queue.requests) if queue else 0
        wanted = self._wanted(host, slots, host_count)
        return Share(host, slots, max(1, slots, in_use), wanted, is_open=queue is not None)

    def _wanted(self, host: Host, slots: int, host_count: int) -> int:
        queue = self._queues.get(host.id)
        if not (slots and host.has_work) or host.wait > _LONGEST_WAIT:
            return 0
        if self.is_contended:
            is_slow = self._settings.delay or host.crawl_delay or host.is_down
            turn = 1 if is_slow else _turn(slots)
            return max(0, turn - queue.claimed) if queue else turn
        if not queue:
            return slots
        most = max(_MOST_IN_RESERVE // host_count, _MOST_IN_RESERVE_A_SLOT * slots)
        return max(0, slots + queue.reserve(slots, most) - queue.in_flight - queue.queued)

    def origins_without_rules(self, shares: Iterable[Share]) -> set[str]:
        """Those whose robots.txt the shares' URLs need, and which this worker is not fetching."""
        origins: set[str] = set()
        with self._lock:
            for share in shares:
                queue = self._queues.get(share.host.id)
                if queue:
                    origins |= _origins(share.tasks + queue.awaiting_robots) - queue.fetching_robots
                else:
                    origins |= _origins(share.tasks)
        return set(filter(self._robots.lacks, origins))

    def robots_are_stored(self, tasks: Iterable[RobotsTask]) -> None:
        with self._lock:
            for task in tasks:
                if queue := self._queues.get(task.host_id):
                    queue.fetching_robots.discard(origin_of(task.url))

    def in_need_of_witnesses(self, share: Share) -> PageTask | None:
        """One of the host's doubted URLs, if it is time to settle the doubts."""
        with self._lock:
            queue = self._queues.get(share.host.id)
            if not (queue and queue.doubts.can_be_tried):
                return None
            doubts = queue.doubts
            is_busy = share.tasks or queue.queued or queue.unfinished
            longest = max(_LONGEST_DOUBT, _MOST_DELAYS_IN_DOUBT * queue.delay)
            is_overdue = time.monotonic() - doubts.held_since > longest
            if doubts.is_full or queue.host.is_down or is_overdue or not is_busy:
                return doubts.held[0].task
            return None

    def accept(self, shares: list[Share]) -> list[Outcome[PageTask]]:
        """Take on what was committed. Returns the outcomes that are known without a request."""
        outcomes = []
        now = time.monotonic()
        with self._lock:
            for share in shares:
                host = share.host
                if not (queue := self._queues.get(host.id)):
                    queue = self._queues[host.id] = _HostQueue(host, self._settings)
                queue.host = host
                queue.slots = share.slots
                queue.pause(host.wait, now)
                queue.fetching_robots |= _origins(share.robots)
                queue.ready.extendleft(share.robots)
                if share.witnesses is not None:
                    queue.ready.extendleft(share.witnesses)
                    outcomes += queue.doubts.begin_trial(len(share.witnesses))
                queue.claimed += len(share.tasks)
                queue.awaiting_robots += share.tasks
                outcomes += self._admit(queue)
            self.slots = min(self.capacity, sum(queue.slots for queue in self._queues.values()))
        return outcomes

    def _admit(self, queue: _HostQueue) -> list[Outcome[PageTask]]:
        """Make ready the URLs that robots.txt allows. Returns the outcomes of those it does not."""
        refused = []
        still_waiting = []
        lacking = set(filter(self._robots.lacks, _origins(queue.awaiting_robots)))
        for task in queue.awaiting_robots:
            if lacking and origin_of(task.url) in lacking:
                still_waiting.append(task)
            elif outcome := self._robots.judge(task):
                refused.append(outcome)
            else:
                queue.ready.append(task)
        queue.awaiting_robots = still_waiting
        return refused


def _place(host: Host, seat: Seat) -> int:
    """The worker's place in this host's order. Each host has another worker first."""
    return (host.id + seat.rank) % seat.workers


def _turn(slots: int) -> int:
    return _TURN_A_CONNECTION * slots if slots > 1 else _TURN


def _dealt_slots(host: Host, seat: Seat) -> int:
    slots, left_over = divmod(host.allowed, seat.workers)
    return slots + 1 if _place(host, seat) < left_over else slots


def _origins(tasks: Iterable[Task]) -> set[str]:
    return {origin_of(task.url) for task in tasks}
