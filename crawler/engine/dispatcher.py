"""Moves claimed URLs through the fetch threads and the parse thread, and collects the outcomes."""

import threading
import time
from collections import deque
from collections.abc import Callable
from queue import SimpleQueue

from crawler.config.model import Settings
from crawler.engine.lane import Lane, Slot
from crawler.engine.visit import Unparsed
from crawler.model import Cookie, Outcome, Task

# Requests sent but not committed, over all workers: what a kill can make the crawl repeat.
_MOST_UNSAVED = 144
_MOST_UNSAVED_BYTES = 10 << 20
_BYTES_A_LINK = 200


class Dispatcher:
    """Its lock guards the lanes too. `wake` is called when the database is needed."""

    def __init__(
        self,
        settings: Settings,
        visit: Callable[[Task, Slot], Outcome | Unparsed],
        wake: Callable[[], None],
    ) -> None:
        self._visit, self._wake = visit, wake
        self.capacity = settings.max_connections // settings.worker_count
        self._base_unsaved = max(4, _MOST_UNSAVED // settings.worker_count)
        self.lock = threading.Lock()
        self.lanes: dict[int, Lane] = {}
        self.cookie_changes: deque[Cookie] = deque()
        self.paused = False
        # Nothing new is started while this is set, until `saved` is called.
        self.held_back = False
        self.failure: BaseException | None = None
        # What is being fetched, or waits to be parsed.
        self.running: dict[Slot, Task] = {}
        self._ready: dict[Lane, None] = {}
        self._jobs: SimpleQueue[tuple[Task, Slot]] = SimpleQueue()
        self._threads = 0
        self._slots = self._in_flight = 0
        self._unparsed: deque[tuple[Slot, Unparsed]] = deque()
        self._parse_due = threading.Condition(self.lock)
        self._finished: list[Outcome] = []
        self._unparsed_bytes = self._finished_bytes = 0
        self._saving = 0
        self._urgent = False
        self._most_unsaved = self._base_unsaved
        self._start_thread(self._parse)

    def _start_thread(self, loop: Callable[[], None]) -> None:
        def run() -> None:
            try:
                loop()
            except BaseException as error:
                self.failure = error
                self._wake()

        threading.Thread(target=run, daemon=True).start()

    def pump_all(self) -> float:
        """Start what can be started. Returns when a waiting lane is next due."""
        with self.lock:
            now = time.monotonic()
            lanes = self.lanes.values()
            self._slots = min(self.capacity, sum(lane.slots for lane in lanes))
            self._most_unsaved = max(self._base_unsaved, 3 * self._slots)
            self._ready |= dict.fromkeys(lane for lane in lanes if lane.can_start(now))
            self._pump(now)
            if self._unparsed:
                self._parse_due.notify()
            later = (lane.next_at for lane in lanes if lane.queue and lane.next_at > now)
            return min(later, default=float("inf"))

    def _has_room(self) -> bool:
        return (
            self._in_flight < self.capacity
            and len(self.running) + len(self._finished) + self._saving < self._most_unsaved
            and self._unparsed_bytes + self._finished_bytes < _MOST_UNSAVED_BYTES
            and not (self.paused or self.held_back)
        )

    def _pump(self, now: float) -> None:
        while self._ready and self._has_room():
            lane = next(iter(self._ready))
            del self._ready[lane]
            if not lane.can_start(now):
                continue
            self._in_flight += 1
            task, slot = lane.start(now), Slot(lane)
            self.running[slot] = task
            self._jobs.put((task, slot))
            if self._threads < self._in_flight:
                self._threads += 1
                self._start_thread(self._fetch)
            if lane.can_start(now):
                self._ready[lane] = None
            elif lane.host.pace:
                self._wake()

    def _fetch(self) -> None:
        while True:
            task, slot = self._jobs.get()
            result = self._visit(task, slot)
            with self.lock:
                now = time.monotonic()
                self._in_flight -= 1
                if isinstance(result, Unparsed):
                    slot.release(now)
                    slot.lane.unparsed += 1
                    self._unparsed.append((slot, result))
                    self._unparsed_bytes += result.size
                else:
                    slot.release(now, result.pause)
                    self._finish(slot, result)
                if slot.lane.next_at > now:
                    self._wake()
                elif slot.lane.queue:
                    self._ready[slot.lane] = None
                self._pump(now)
                if self._unparsed and self._is_time_to_parse():
                    self._parse_due.notify()
                self._wake_if_needed()

    def _is_time_to_parse(self) -> bool:
        """Pages parsed in a row take a fifth less time, as the parser stays in the CPU's cache."""
        return self._in_flight < self._slots or 4 * len(self._unparsed) >= self._most_unsaved

    def _parse(self) -> None:
        while True:
            with self.lock:
                while not self._unparsed or self.held_back:
                    self._parse_due.wait()
                slot, unparsed = self._unparsed.popleft()
            outcome = unparsed.parse()
            with self.lock:
                self._unparsed_bytes -= unparsed.size
                slot.lane.unparsed -= 1
                self._finish(slot, outcome)
                self._pump(time.monotonic())
                self._wake_if_needed()

    def _finish(self, slot: Slot, outcome: Outcome) -> None:
        outcome.elapsed = slot.elapsed
        slot.lane.observe(slot, outcome)
        del self.running[slot]
        now = time.monotonic()
        for settled in slot.lane.doubts.review(outcome, now):
            slot.lane.next_at = max(slot.lane.next_at, now + settled.pause)
            self.add_outcome(settled)

    def add_outcome(self, outcome: Outcome) -> None:
        self._finished.append(outcome)
        if page := outcome.page:
            links = len(page.links.urls) + len(page.parsed.anchors or ()) // 3
            self._finished_bytes += len(page.compressed or b"") + _BYTES_A_LINK * links
        # Other workers must hear of a pause or of new rules at once.
        self._urgent = self._urgent or bool(outcome.pause) or not outcome.task.id

    def _wake_if_needed(self) -> None:
        if self.needs_exchange() or self.paused:
            self._wake()

    def needs_exchange(self) -> bool:
        if not self._finished:
            return False
        idle = 8 * (self._slots - self._in_flight) >= self._slots
        starved = idle and not self._ready and not self._unparsed
        full = 3 * len(self._finished) >= 2 * (self._most_unsaved - self._slots)
        return starved or full or self._urgent or 2 * self._finished_bytes >= _MOST_UNSAVED_BYTES

    def take_finished(self) -> list[Outcome]:
        """They count as unsaved until `saved` is called."""
        with self.lock:
            finished, self._finished = self._finished, []
            self._saving, self._finished_bytes, self._urgent = len(finished), 0, False
        return finished

    def saved(self) -> None:
        self._saving, self.held_back = 0, False

    @property
    def is_hungry(self) -> bool:
        return not any(lane.queue or lane.in_flight >= lane.slots for lane in self.lanes.values())

    def held_ids(self) -> set[int]:
        with self.lock:
            tasks = [*self.running.values(), *(outcome.task for outcome in self._finished)]
            tasks += [task for lane in self.lanes.values() for task in lane.tasks]
        return {task.id for task in tasks}

    @property
    def is_idle(self) -> bool:
        """Whether the worker holds no URL, apart from those being saved."""
        with self.lock:
            queued = any(
                lane.queue or lane.waiting or lane.doubts.held for lane in self.lanes.values()
            )
            return not (queued or self.running or self._finished)
