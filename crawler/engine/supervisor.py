"""Starts the workers, replaces those that die or freeze, and stops them."""

import os
import secrets
import select
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from crawler.engine.commit import Assignment
from crawler.engine.components import Components
from crawler.engine.process import WorkerProcess
from crawler.engine.worker import STOP_GRACE, Exit
from crawler.errors import Busy, ConnectionLost, CrawlerError, DatabaseError
from crawler.store import workers
from crawler.store.connect import connect
from crawler.store.database import Database

_TICK = 0.1
_FROZEN_AFTER = 5.0
_CRASHES_WITHOUT_PROGRESS = 40
_MOST_PREDECESSORS = 50
# Seconds for a stopping worker's last commit.
_LAST_COMMIT_GRACE = 2


@dataclass
class Stop:
    """Set from a signal handler. A first request is graceful; a second is not."""

    requests: int = 0
    first_signal: int = 0

    def request(self, number: int, _frame: object = None) -> None:
        self.requests += 1
        self.first_signal = self.first_signal or number

    def on_signals(self) -> None:
        signal.signal(signal.SIGINT, self.request)
        signal.signal(signal.SIGTERM, self.request)


class Supervisor:
    """Owns this machine's worker processes, one for each seat."""

    def __init__(
        self, components: Components, stop: Stop, on_tick: Callable[[Database], bool]
    ) -> None:
        """`on_tick` is called often, and returns True to have the workers stopped."""
        self._components = components
        self._settings = components.settings
        self._stop = stop
        self._on_tick = on_tick
        self._run = secrets.token_hex(4)
        self._generation = 0
        self._live: dict[int, WorkerProcess] = {}
        # Every worker that has ended, and whether it crashed.
        self._ended: dict[str, bool] = {}
        self._db: Database | None = None
        self._progress_mark = 0
        self._crashes_since_progress = 0
        self._ends_at = time.monotonic() + (self._settings.max_time or float("inf"))

    @property
    def out_of_time(self) -> bool:
        return time.monotonic() >= self._ends_at

    def _assign(self, seat: int) -> Assignment:
        self._generation += 1
        prefix = f"{self._run}-{seat:02}-"
        earlier = [item for item in self._ended.items() if item[0].startswith(prefix)]
        return Assignment(
            f"{prefix}{self._generation}", os.getpid(), dict(earlier[-_MOST_PREDECESSORS:])
        )

    def run(self) -> None:
        """Returns once nothing is left, or a stop was asked for, or time is up."""
        assignments = [self._assign(seat) for seat in range(self._settings.worker_count)]
        # All are enrolled first, so that each starts with its final share of the connections.
        with self._database().write():
            for each in assignments:
                workers.enrol(self._database(), each.id, each.supervisor, self._settings.lease)
        try:
            for seat, assignment in enumerate(assignments):
                self._start(seat, assignment)
            self._watch()
        finally:
            self._end_all()
            self._disconnect()
        with connect(self._settings.database) as db, db.write():
            for worker, crashed in self._ended.items():
                workers.retire(db, self._settings, worker, crashed)

    def _start(self, seat: int, assignment: Assignment) -> None:
        self._disconnect()
        self._live[seat] = WorkerProcess(self._components, seat, assignment)

    def _database(self) -> Database:
        if not self._db:
            # While workers run it never waits: the lock may be with a frozen one.
            self._db = connect(self._settings.database, patience=0 if self._live else 60)
            self._db.prepare_for_crawling()
        return self._db

    def _disconnect(self) -> None:
        if self._db:
            self._db.close()
        self._db = None

    def _watch(self) -> None:
        ticked_at = 0.0
        while not (self._stop.requests or self.out_of_time):
            for seat, status in self._reap(_TICK).items():
                if status == Exit.NOTHING_LEFT:
                    return
                self._start(seat, self._assign(seat))
            if time.monotonic() - ticked_at >= _TICK:
                if self._tick():
                    return
                ticked_at = time.monotonic()

    def _tick(self) -> bool:
        try:
            return self._on_tick(self._database())
        except Busy:
            pass
        except ConnectionLost:
            self._disconnect()
        return False

    def _reap(self, seconds: float) -> dict[int, int]:
        """Wait a little for news. Returns the exit status of each seat that is now empty."""
        before = time.monotonic()
        pipes = select.poll()
        for process in self._live.values():
            pipes.register(process.pipe, select.POLLIN)
        pipes.poll(seconds * 1000)
        # Capped, so that time in which we were suspended too is not held against anyone.
        waited = min(time.monotonic() - before, seconds)
        ended = {}
        for seat, process in list(self._live.items()):
            process.silence += waited
            if process.silence > _FROZEN_AFTER:
                process.send(signal.SIGKILL)
            if (status := process.poll(block=not process.listen())) is not None:
                ended[seat] = status
                self._note_end(self._live.pop(seat), status)
        return ended

    def _note_end(self, process: WorkerProcess, status: int) -> None:
        crashed = status not in list(Exit)
        self._ended[process.assignment.id] = crashed
        if status == Exit.FATAL:
            raise CrawlerError(process.last_words)
        if crashed:
            self._components.log.warning("worker died", worker=process.assignment.id, status=status)
            self._count_crash()

    def _count_crash(self) -> None:
        with suppress(DatabaseError):
            mark = workers.progress_mark(self._database())
            if mark != self._progress_mark:
                self._progress_mark = mark
                self._crashes_since_progress = 0
            self._crashes_since_progress += 1
        if self._crashes_since_progress > _CRASHES_WITHOUT_PROGRESS:
            raise CrawlerError("the workers keep dying; look for a memory limit or a faulty plugin")

    def _end_all(self) -> None:
        for process in self._live.values():
            process.send(signal.SIGTERM)
        give_up = time.monotonic() + STOP_GRACE + _LAST_COMMIT_GRACE
        try:
            while self._live and self._stop.requests < 2 and time.monotonic() < give_up:
                self._reap(0.02)
        finally:
            for process in self._live.values():
                process.send(signal.SIGKILL)
                process.poll(block=True)
                self._ended[process.assignment.id] = False
            self._live.clear()
