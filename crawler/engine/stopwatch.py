"""Measures where a worker's time goes."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from crawler.model import Outcome
from crawler.store.record import Timing

_LAP = 0.5
_CPU_BOUND = 0.6


class Stopwatch:
    def __init__(self) -> None:
        self.cpu_bound = False
        self._timing = Timing()
        self._wall, self._cpu = time.monotonic(), time.process_time()

    @contextmanager
    def in_database(self) -> Iterator[None]:
        """Counts the time spent waiting: for the lock, the disk or the server."""
        wall, cpu = time.monotonic(), time.process_time()
        yield
        waited = (time.monotonic() - wall) - (time.process_time() - cpu)
        self._timing.database_seconds += max(0, waited)

    def lap(self, outcomes: list[Outcome], force: bool) -> Timing | None:
        """Add the outcomes. Now and then, returns all that was measured since the last time."""
        timing = self._timing
        for outcome in outcomes:
            ended = outcome.verdict in ("done", "unchanged", "failed")
            timing.run_pages += ended and bool(outcome.task.id)
            timing.request_seconds += outcome.elapsed
        timing.pause_seconds += max((outcome.pause for outcome in outcomes), default=0)
        wall, cpu = time.monotonic(), time.process_time()
        if wall - self._wall < _LAP and not force:
            return None
        timing.worker_seconds, timing.cpu_seconds = wall - self._wall, cpu - self._cpu
        self.cpu_bound = timing.cpu_seconds > _CPU_BOUND * timing.worker_seconds
        self._timing, self._wall, self._cpu = Timing(), wall, cpu
        return timing
