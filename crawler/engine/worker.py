"""A worker process. Each URL takes four steps in it:

1. claim: a commit takes it from the frontier, and the scheduler queues it by host;
2. fetch: one of the pool's threads requests it;
3. parse: the pool's parse thread reads it;
4. commit: the main thread stores it with its links, in the transaction that claims the next URLs.
"""

import signal
import time
from contextlib import suppress
from enum import IntEnum
from functools import partial
from queue import Empty, SimpleQueue

from crawler.engine.commit import Assignment, Claims, CommitBatch, Committer, LeaseLost
from crawler.engine.components import Components
from crawler.engine.cookies import SharedCookies
from crawler.engine.page import PageAttempts, Unparsed
from crawler.engine.pool import Pool
from crawler.engine.robots import RobotsCache, fetch_robots
from crawler.engine.scheduler import Scheduler, Slot
from crawler.engine.sender import Sender
from crawler.engine.stopwatch import Stopwatch
from crawler.engine.triage import Triage
from crawler.model import Outcome, PageTask, RobotsTask, Task, is_of_robots
from crawler.policy.admission import Admission
from crawler.store.connect import connect

# The seconds between commits while there is work.
_BUSY_INTERVAL = 0.05
# With more hosts than it can serve and no CPU to spare, it waits for a larger, cheaper batch.
_OVERLOADED_INTERVAL = 0.5
# A worker with free connections looks for new URLs soon, then less and less often: after this
# share of the time since it last got any.
_HUNGRY_SHARE = 0.25
_LEAST_HUNGRY_INTERVAL = 0.008
_MOST_HUNGRY_INTERVAL = 0.1
# Seconds that requests in flight get after a stop.
STOP_GRACE = 3.0


class Exit(IntEnum):
    """Any other exit status is a crash, even a 0 from some library's own exit()."""

    NOTHING_LEFT = 90
    STOPPED = 91
    FATAL = 92


class Worker:
    """Puts a worker's parts together, and runs its main thread."""

    def __init__(self, components: Components, assignment: Assignment) -> None:
        settings = components.settings
        admission = Admission(settings, ordering=components.ordering)
        self._log = components.log.bind(worker=assignment.id)
        components.http.open()
        self._robots = RobotsCache(components, self._log)
        self._jars = SharedCookies()
        self._sender = Sender(components, self._jars, self._robots.check)
        self._pages = PageAttempts(components, admission.scope, self._sender, self._log)
        self._triage = Triage(settings, admission.scope, self._sender, self._log)
        self._scheduler = Scheduler(settings, self._robots)
        # Unlike an Event, a SimpleQueue may be used in a signal handler.
        self._alarm: SimpleQueue[None] = SimpleQueue()
        self._pool = Pool(settings, self._scheduler, self.fetch, self.parse, self._wake)
        self._committer = Committer(
            assignment,
            admission,
            self._scheduler,
            self._jars,
            self._pool,
            partial(connect, settings.database),
            self._log,
        )
        self._stopwatch = Stopwatch()
        self._stop_by: float | None = None

    def run(self) -> Exit:
        signal.signal(signal.SIGTERM, self._stop)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})
        try:
            ending = self._crawl()
            self._commit(is_last=True)
        except LeaseLost:
            self._log.warning("lost its claims after a long silence; starting anew")
            return Exit.STOPPED
        return ending

    def _crawl(self) -> Exit:
        fed_at = time.monotonic()
        while self._stop_by is None:
            claims = self._commit()
            if claims.nothing_left:
                return Exit.NOTHING_LEFT
            self._take_on(claims)
            if claims.has_tasks:
                fed_at = time.monotonic()
            self._let_threads_work(self._interval(fed_at))
        while self._pool.is_busy and time.monotonic() < self._stop_by:
            self._pool.start_what_is_due()
            self._sleep(_BUSY_INTERVAL)
        return Exit.STOPPED

    def _take_on(self, claims: Claims) -> None:
        """Step 1."""
        for stored in claims.rules:
            self._robots.learn(stored, claims.now)
        hosts = [share.host.name for share in claims.shares]
        self._jars.catch_up(hosts, claims.cookies, claims.cookie_serial)
        self._pool.end_commit(self._scheduler.accept(claims.shares))
        self._robots.trim()

    def fetch(self, slot: Slot) -> Outcome[Task] | Unparsed:
        """Step 2, in a fetch thread."""
        task = slot.task
        try:
            if isinstance(task, RobotsTask):
                return fetch_robots(task, slot, self._sender)
            assert isinstance(task, PageTask)
            return self._pages.fetch(task, slot)
        except BaseException as error:
            return self._triage.judge(slot, error)

    def parse(self, unparsed: Unparsed) -> Outcome[Task]:
        """Step 3, in the parse thread."""
        try:
            return self._pages.parse(unparsed)
        except BaseException as error:
            return self._triage.judge(unparsed.slot, error)

    def _commit(self, is_last: bool = False) -> Claims:
        """Step 4."""
        if self._pool.failure:
            raise self._pool.failure
        outcomes = self._pool.begin_commit()
        self._scheduler.robots_are_stored(each.task for each in filter(is_of_robots, outcomes))
        batch = CommitBatch(
            outcomes=outcomes,
            cookies=self._jars.take_changes(),
            surplus=self._scheduler.take_surplus(everything=is_last),
            timing=self._stopwatch.lap(outcomes, force=is_last),
            cpu_bound=self._stopwatch.cpu_bound,
            is_last=is_last,
        )
        with self._stopwatch.in_database():
            return self._committer.commit(batch)

    def _interval(self, fed_at: float) -> float:
        if not self._scheduler.is_hungry:
            is_overloaded = self._scheduler.is_contended and self._stopwatch.cpu_bound
            return _OVERLOADED_INTERVAL if is_overloaded else _BUSY_INTERVAL
        interval = _HUNGRY_SHARE * (time.monotonic() - fed_at)
        return min(max(interval, _LEAST_HUNGRY_INTERVAL), _MOST_HUNGRY_INTERVAL)

    def _let_threads_work(self, seconds: float) -> None:
        """Returns when the next commit is due."""
        until = time.monotonic() + seconds
        while True:
            host_is_due_at = self._pool.start_what_is_due()
            now = time.monotonic()
            if now >= until or self._stop_by or self._pool.needs_commit():
                return
            self._sleep(min(until, host_is_due_at) - now)

    def _stop(self, *_: object) -> None:
        self._stop_by = self._stop_by or time.monotonic() + STOP_GRACE
        self._pool.is_stopping = True
        self._wake()

    def _wake(self) -> None:
        self._alarm.put(None)

    def _sleep(self, seconds: float) -> None:
        """Until the time is up, or something calls `_wake`."""
        with suppress(Empty):
            self._alarm.get(timeout=max(0, seconds))
            while True:
                self._alarm.get_nowait()
