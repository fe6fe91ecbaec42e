"""A worker's threads: many that fetch, and one that parses. It bounds the uncommitted work."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from queue import SimpleQueue

from crawler.config.model import Settings
from crawler.engine.page import Unparsed
from crawler.engine.scheduler import Scheduler, Slot
from crawler.model import Outcome, Task, is_of_robots

# Requests sent but not committed, over all workers: what a kill can make the crawl repeat.
_MOST_UNCOMMITTED = 144
_LEAST_UNCOMMITTED = 4
# With many connections the bound is higher, or they would stand idle during a commit.
_UNCOMMITTED_A_CONNECTION = 3
_MOST_UNCOMMITTED_BYTES = 10 << 20
_BYTES_A_LINK = 200
_BYTES_AN_ANCHOR = 70
# Commit before a bound is reached, so that fetching goes on during the transaction.
_COMMIT_AT_SHARE = 2 / 3
_COMMIT_AT_BYTES = _MOST_UNCOMMITTED_BYTES / 2
# Or when this share of the connections has nothing to fetch.
_COMMIT_AT_IDLE_SHARE = 1 / 8
# Pages parsed in a row take a fifth less time, as the parser stays in the CPU's cache.
_PARSE_AT_SHARE = 1 / 2


class Pool:
    """Owns each task from the scheduler's `start_next` until its outcome is committed.

    `wake` is called, from any thread, when the worker's main thread has something to do.
    """

    def __init__(
        self,
        settings: Settings,
        scheduler: Scheduler,
        fetch: Callable[[Slot], Outcome[Task] | Unparsed],
        parse: Callable[[Unparsed], Outcome[Task]],
        wake: Callable[[], None],
    ) -> None:
        self._scheduler = scheduler
        self._fetch = fetch
        self._parse = parse
        self._wake = wake
        self._usual_bound = max(_LEAST_UNCOMMITTED, _MOST_UNCOMMITTED // settings.worker_count)
        # Nothing more is started once this is set. A signal handler may set it.
        self.is_stopping = False
        # What ended one of the threads.
        self.failure: BaseException | None = None
        self._lock = threading.Lock()
        self._is_held_back = False

        # A slot is in `_started` from when it goes to a fetch thread until it has an outcome.
        self._started: set[Slot] = set()
        self._to_fetch: SimpleQueue[Slot] = SimpleQueue()
        self._fetch_threads = 0
        self._in_flight = 0
        self._to_parse: deque[Unparsed] = deque()
        self._parse_is_due = threading.Condition(self._lock)
        self._unparsed_bytes = 0
        self._finished: list[Outcome[Task]] = []
        self._finished_bytes = 0
        self._is_urgent = False
        self._being_committed = 0
        self._start_thread(self._parse_loop)

    def _start_thread(self, loop: Callable[[], None]) -> None:
        def run() -> None:
            try:
                loop()
            except BaseException as error:
                self.failure = error
                self._wake()

        threading.Thread(target=run, daemon=True).start()

    def start_what_is_due(self) -> float:
        """Returns when a host's wait next ends."""
        with self._lock:
            now = time.monotonic()
            next_at = self._scheduler.wake(now)
            self._start_tasks(now)
            if self._to_parse:
                self._parse_is_due.notify()
            return next_at

    @property
    def _bound(self) -> int:
        return max(self._usual_bound, _UNCOMMITTED_A_CONNECTION * self._scheduler.slots)

    def _has_room(self) -> bool:
        if self.is_stopping or self._is_held_back or self._in_flight >= self._scheduler.capacity:
            return False
        uncommitted = len(self._started) + len(self._finished) + self._being_committed
        uncommitted_bytes = self._unparsed_bytes + self._finished_bytes
        return uncommitted < self._bound and uncommitted_bytes < _MOST_UNCOMMITTED_BYTES

    def _start_tasks(self, now: float) -> None:
        while self._has_room() and (slot := self._scheduler.start_next(now)):
            self._started.add(slot)
            self._in_flight += 1
            self._to_fetch.put(slot)
            if self._fetch_threads < self._in_flight:
                self._add_fetch_thread()
            if slot.host.pace:
                # The main thread keeps the time until its next request.
                self._wake()

    def _add_fetch_thread(self) -> None:
        try:
            self._start_thread(self._fetch_loop)
        except RuntimeError:
            # The system allows no more. The task waits for one of those that there are.
            if not self._fetch_threads:
                raise
            self._scheduler.lower_capacity(self._fetch_threads)
        else:
            self._fetch_threads += 1

    def _fetch_loop(self) -> None:
        while True:
            slot = self._to_fetch.get()
            result = self._fetch(slot)
            with self._lock:
                now = time.monotonic()
                self._in_flight -= 1
                if isinstance(result, Unparsed):
                    host_must_wait = self._scheduler.release(slot, now)
                    self._to_parse.append(result)
                    self._unparsed_bytes += result.size
                else:
                    host_must_wait = self._scheduler.release(slot, now, result.pause)
                    self._finish(slot, result, now)
                self._start_tasks(now)
                if self._is_time_to_parse():
                    self._parse_is_due.notify()
                if host_must_wait or self.is_stopping or self.needs_commit():
                    self._wake()

    def _is_time_to_parse(self) -> bool:
        has_idle_connection = self._in_flight < self._scheduler.slots
        return has_idle_connection or len(self._to_parse) >= _PARSE_AT_SHARE * self._bound

    def _parse_loop(self) -> None:
        while True:
            with self._lock:
                while not self._to_parse or self._is_held_back:
                    self._parse_is_due.wait()
                unparsed = self._to_parse.popleft()
            outcome = self._parse(unparsed)
            with self._lock:
                now = time.monotonic()
                self._unparsed_bytes -= unparsed.size
                self._finish(unparsed.slot, outcome, now)
                self._start_tasks(now)
                if self.is_stopping or self.needs_commit():
                    self._wake()

    def _finish(self, slot: Slot, outcome: Outcome[Task], now: float) -> None:
        self._started.remove(slot)
        self._add(self._scheduler.finish(slot, outcome, now))

    def _add(self, outcomes: Iterable[Outcome[Task]]) -> None:
        for outcome in outcomes:
            self._finished.append(outcome)
            if page := outcome.page:
                self._finished_bytes += len(page.compressed or b"")
                self._finished_bytes += page.payload.size if page.payload else 0
                self._finished_bytes += _BYTES_A_LINK * len(page.links)
                self._finished_bytes += _BYTES_AN_ANCHOR * len(page.parsed.anchors or ())
            # Other workers must hear of a pause or of new rules at once.
            if outcome.pause or is_of_robots(outcome):
                self._is_urgent = True

    def needs_commit(self) -> bool:
        if not self._finished:
            return False
        return self._is_urgent or self._batch_is_full() or self._is_starved()

    def _batch_is_full(self) -> bool:
        room = self._bound - self._scheduler.slots
        has_enough_pages = len(self._finished) >= _COMMIT_AT_SHARE * room
        return has_enough_pages or self._finished_bytes >= _COMMIT_AT_BYTES

    def _is_starved(self) -> bool:
        idle = self._scheduler.slots - self._in_flight
        has_more_to_do = self._scheduler.has_startable or self._to_parse
        return idle >= _COMMIT_AT_IDLE_SHARE * self._scheduler.slots and not has_more_to_do

    def begin_commit(self) -> list[Outcome[Task]]:
        """The finished outcomes. They count as uncommitted until `end_commit`."""
        with self._lock:
            finished = self._finished
            self._finished = []
            self._finished_bytes = 0
            self._is_urgent = False
            self._being_committed = len(finished)
        return finished

    def hold_back(self) -> None:
        """Start nothing until `end_commit`, so that the main thread has the core to itself."""
        self._is_held_back = True

    def end_commit(self, new_outcomes: Iterable[Outcome[Task]]) -> None:
        with self._lock:
            self._being_committed = 0
            self._is_held_back = False
            self._add(new_outcomes)

    def tasks(self) -> list[Task]:
        """All that the worker holds, here or in the scheduler, apart from the commit's batch."""
        with self._lock:
            started = [slot.task for slot in self._started]
            return started + [outcome.task for outcome in self._finished] + self._scheduler.tasks()

    @property
    def is_busy(self) -> bool:
        with self._lock:
            return bool(self._started)

    @property
    def is_idle(self) -> bool:
        """Whether `tasks` is empty."""
        with self._lock:
            return not (self._started or self._finished) and self._scheduler.is_empty
