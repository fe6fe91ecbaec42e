"""Hands claimed URLs to fetch threads as their hosts allow, and collects the outcomes."""

import threading
import time
from collections import deque
from collections.abc import Callable
from queue import SimpleQueue

from crawler.config.model import Settings
from crawler.engine.lane import Lane, Slot
from crawler.model import Cookie, Outcome, Task

# Requests sent but not committed, over all workers: what a kill can make the crawl repeat.
_MOST_UNSAVED = 144
_MOST_UNSAVED_BYTES = 10 << 20
_BYTES_A_LINK = 300


class Dispatcher:
    """Its lock guards the lanes too. `wake` is called when the database is needed."""

    def __init__(
        self, settings: Settings, visit: Callable[[Task, Slot], Outcome], wake: Callable[[], None]
    ) -> None:
        self._visit, self._wake = visit, wake
        self.capacity = settings.max_connections // settings.worker_count
        self._base_unsaved = max(4, _MOST_UNSAVED // settings.worker_count)
        self.lock = threading.Lock()
        self.lanes: dict[int, Lane] = {}
        self.cookie_changes: deque[Cookie] = deque()
        self.paused = False
        self.failure: BaseException | None = None
        self._running: dict[Slot, Task] = {}
        self._ready: dict[Lane, None] = {}
        self._jobs: SimpleQueue[tuple[Task, Slot]] = SimpleQueue()
        self._threads = 0
        self._slots = self._in_flight = 0
        self._finished: list[Outcome] = []
        self._finished_bytes = 0
        self._saving = 0
        self._urgent = False
        self._most_unsaved = self._base_unsaved

    def pump_all(self) -> float:
        """Start what can be started. Returns when a waiting lane is next due."""
        with self.lock:
            now = time.monotonic()
            lanes = self.lanes.values()
            self._slots = min(self.capacity, sum(lane.slots for lane in lanes))
            self._most_unsaved = max(self._base_unsaved, 3 * self._slots)
            self._ready |= dict.fromkeys(lane for lane in lanes if lane.can_start(now))
            self._pump(now)
            later = (lane.next_at for lane in lanes if lane.queue and lane.next_at > now)
            return min(later, default=float("inf"))

    def _has_room(self) -> bool:
        # Threads beyond the slots parse, so that a connection need not wait for that.
        return (
            self._in_flight < self.capacity
            and self.busy_threads < self._slots + max(1, self._slots // 4)
            and self.busy_threads + len(self._finished) + self._saving < self._most_unsaved
            and self._finished_bytes < _MOST_UNSAVED_BYTES
            and not self.paused
        )

    def _pump(self, now: float) -> None:
        while self._ready and self._has_room():
            lane = next(iter(self._ready))
            del self._ready[lane]
            if not lane.can_start(now):
                continue
            lane.in_flight += 1
            self._in_flight += 1
            task, slot = lane.queue.popleft(), Slot(lane, self._free)
            self._running[slot] = task
            self._jobs.put((task, slot))
            if self._threads < self.busy_threads:
                self._threads += 1
                threading.Thread(target=self._work, daemon=True).start()
            if lane.can_start(now):
                self._ready[lane] = None

    def _free(self, slot: Slot, pause: float) -> None:
        lane = slot.lane
        with self.lock:
            lane.in_flight -= 1
            self._in_flight -= 1
            now = lane.active_at = time.monotonic()
            if pause:
                lane.next_at = max(lane.next_at, now + pause)
                self._wake()
            elif lane.queue:
                self._ready[lane] = None
            self._pump(now)

    def _work(self) -> None:
        try:
            while True:
                task, slot = self._jobs.get()
                outcome = self._visit(task, slot)
                slot.release(outcome.pause)
                outcome.elapsed = slot.elapsed
                with self.lock:
                    slot.lane.observe(slot, outcome)
                    del self._running[slot]
                    self.add_outcome(outcome)
                    self._pump(time.monotonic())
                    if self.needs_exchange() or self.paused:
                        self._wake()
        except BaseException as error:
            self.failure = error
            self._wake()

    def add_outcome(self, outcome: Outcome) -> None:
        self._finished.append(outcome)
        if page := outcome.page:
            links = len(page.links) + len(page.parsed.anchors or ()) // 4
            self._finished_bytes += len(page.compressed or b"") + _BYTES_A_LINK * links
        # Other workers must hear of a pause or of new rules at once.
        self._urgent = self._urgent or bool(outcome.pause) or not outcome.task.id

    def needs_exchange(self) -> bool:
        if not self._finished:
            return False
        starved = not self._ready and 8 * (self._slots - self._in_flight) >= self._slots
        full = 3 * len(self._finished) >= 2 * (self._most_unsaved - self._slots)
        return starved or full or self._urgent or 2 * self._finished_bytes >= _MOST_UNSAVED_BYTES

    def take_finished(self) -> list[Outcome]:
        """They count as unsaved until `saved` is called."""
        with self.lock:
            finished, self._finished = self._finished, []
            self._saving, self._finished_bytes, self._urgent = len(finished), 0, False
        return finished

    def saved(self) -> None:
        self._saving = 0

    @property
    def busy_threads(self) -> int:
        return len(self._running)

    @property
    def is_hungry(self) -> bool:
        return not any(lane.queue or lane.in_flight >= lane.slots for lane in self.lanes.values())

    def held_ids(self) -> set[int]:
        with self.lock:
            tasks = [*self._running.values(), *(outcome.task for outcome in self._finished)]
            tasks += [task for lane in self.lanes.values() for task in (*lane.queue, *lane.waiting)]
        return {task.id for task in tasks}

    @property
    def is_idle(self) -> bool:
        """Whether the worker holds no URL, apart from those being saved."""
        with self.lock:
            queued = any(lane.queue or lane.waiting for lane in self.lanes.values())
            return not (queued or self.busy_threads or self._finished)
