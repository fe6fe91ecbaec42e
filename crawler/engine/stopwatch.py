"""Measures where a worker's time goes."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from crawler.model import Outcome, Task, is_of_page
from crawler.store.record import Timing

_LAP_SECONDS = 0.5
# A worker that computes for more than this share of the time is bound by its CPU.
_CPU_BOUND_SHARE = 0.6


class Stopwatch:
    """Owns what a worker has measured since it last stored its timings."""

    def __init__(self) -> None:
        self.cpu_bound = False
        self._begin_lap()

    def _begin_lap(self) -> None:
        self._timing = Timing()
        self._began_at = time.monotonic()
        self._cpu_at_start = time.process_time()

    @contextmanager
    def in_database(self) -> Iterator[None]:
        """Counts the time spent waiting: for the lock, the disk or the server."""
        began_at = time.monotonic()
        cpu_at_start = time.process_time()
        yield
        computed = time.process_time() - cpu_at_start
        self._timing.database_seconds += max(0, time.monotonic() - began_at - computed)

    def lap(self, outcomes: list[Outcome[Task]], force: bool) -> Timing | None:
        """Add the outcomes. Now and then, returns all that was measured since the last time."""
        timing = self._timing
        for outcome in outcomes:
            if is_of_page(outcome) and outcome.verdict in ("done", "unchanged", "failed"):
                timing.run_pages += 1
            timing.request_seconds += outcome.elapsed
        timing.pause_seconds += max((outcome.pause for outcome in outcomes), default=0)
        timing.worker_seconds = time.monotonic() - self._began_at
        if timing.worker_seconds < _LAP_SECONDS and not force:
            return None
        timing.cpu_seconds = time.process_time() - self._cpu_at_start
        self.cpu_bound = timing.cpu_seconds > _CPU_BOUND_SHARE * timing.worker_seconds
        self._begin_lap()
        return timing
