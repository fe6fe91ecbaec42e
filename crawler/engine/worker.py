"""A worker process: its main loop takes the work of its threads to the database."""

import signal
import time
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from queue import Empty, SimpleQueue

from crawler.engine.dispatcher import Dispatcher
from crawler.engine.exchange import Exchange, LeaseLost, Reply, Report
from crawler.engine.planner import Planner
from crawler.engine.robots_gate import RobotsGate
from crawler.engine.stopwatch import Stopwatch
from crawler.engine.toolkit import Toolkit
from crawler.engine.visit import Visitor
from crawler.errors import ConnectionLost
from crawler.policy.admission import Admission
from crawler.store import workers
from crawler.store.connect import connect
from crawler.store.database import Database
from crawler.urls import origin_of

# Seconds between exchanges: at most, while there is work; at least and at most, while idle.
_INTERVAL = 0.05
_IDLE_INTERVALS = (0.008, 0.1)
STOP_GRACE = 3.0


class Exit(IntEnum):
    """Any other exit status is a crash, even a 0 from some library's own exit()."""

    NOTHING_LEFT = 90
    STOPPED = 91
    FATAL = 92


@dataclass(frozen=True)
class Assignment:
    id: str
    supervisor: int
    # Earlier workers in this seat whose claims may still stand, and whether each crashed.
    predecessors: dict[str, bool]


class Worker:
    def __init__(self, toolkit: Toolkit, assignment: Assignment) -> None:
        settings = self._settings = toolkit.settings
        self._assignment = assignment
        self._log = toolkit.log.bind(worker=assignment.id)
        self._admission = Admission(settings, ordering=toolkit.ordering)
        self._gate = RobotsGate(toolkit, self._log)
        visitor = Visitor(toolkit, self._admission.scope, self._gate.check, self._log)
        # Unlike an Event, a SimpleQueue may be used in a signal handler.
        self._alarm: SimpleQueue[None] = SimpleQueue()
        self._dispatcher = Dispatcher(settings, visitor.visit, lambda: self._alarm.put(None))
        self._planner = Planner(settings, assignment.id, self._dispatcher)
        self._stopwatch = Stopwatch()
        self._stop_at: float | None = None
        self._exchange: Exchange | None = None
        self._enrolled = False

    def _stop(self, *_: object) -> None:
        self._stop_at = self._stop_at or time.monotonic() + STOP_GRACE
        self._dispatcher.paused = True
        self._alarm.put(None)

    def run(self) -> Exit:
        signal.signal(signal.SIGTERM, self._stop)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})
        try:
            return self._loop()
        except LeaseLost:
            self._log.warning("lost its claims after a long silence; starting anew")
            return Exit.STOPPED

    def _loop(self) -> Exit:
        dispatcher = self._dispatcher
        active_at = time.monotonic()
        while self._stop_at is None:
            reply = self._exchange_now()
            if reply.nothing_left:
                self._exchange_now(last=True)
                return Exit.NOTHING_LEFT
            now = time.monotonic()
            if any(share.tasks for share in reply.shares):
                active_at = now
            # A worker with free connections looks for new URLs soon, then less and less often.
            least, most = _IDLE_INTERVALS
            hungry = min(max(least, (now - active_at) / 4), most)
            self._wait(now + (hungry if dispatcher.is_hungry else _INTERVAL))
        while dispatcher.running and time.monotonic() < self._stop_at:
            self._sleep(_INTERVAL)
        self._exchange_now(last=True)
        return Exit.STOPPED

    def _wait(self, until: float) -> None:
        while True:
            lane_due = self._dispatcher.pump_all()
            now = time.monotonic()
            if now >= until or self._stop_at or self._dispatcher.needs_exchange():
                return
            self._sleep(min(until, lane_due) - now)

    def _sleep(self, seconds: float) -> None:
        with suppress(Empty):
            self._alarm.get(timeout=max(0, seconds))
            while True:
                self._alarm.get_nowait()

    def _exchange_now(self, last: bool = False) -> Reply:
        dispatcher = self._dispatcher
        if dispatcher.failure:
            raise dispatcher.failure
        outcomes = dispatcher.take_finished()
        for outcome in outcomes:
            if not outcome.task.id and (lane := dispatcher.lanes.get(outcome.task.host_id)):
                lane.fetching_robots.discard(origin_of(outcome.task.url))
        changes = dispatcher.cookie_changes
        report = Report(
            outcomes,
            [changes.popleft() for _ in range(len(changes))],
            self._planner.close_lanes(everything=last),
            self._planner.shed_surplus(),
            self._stopwatch.lap(outcomes, force=last),
            self._stopwatch.cpu_bound,
            last,
        )
        with self._stopwatch.in_database():
            exchange, reply = self._send(report)
        exchange.apply(reply)
        return reply

    def _send(self, report: Report) -> tuple[Exchange, Reply]:
        """Commit the report, riding out a restart of the database server."""
        give_up = time.monotonic() + self._settings.max_outage
        while True:
            try:
                exchange = self._exchange = self._exchange or self._connect(report)
                return exchange, exchange.run(report)
            except ConnectionLost as error:
                if self._exchange:
                    self._log.warning("lost the database; trying again", error=str(error))
                    self._exchange.db.close()
                    self._exchange = None
                if time.monotonic() > give_up:
                    raise
                time.sleep(0.25)

    def _connect(self, report: Report) -> Exchange:
        db = connect(self._settings.database)
        db.prepare_for_crawling(self._settings.lease)
        with db.write():
            if self._enrolled:
                self._drop_unknown_claims(db, report)
            else:
                self._take_seat(db)
        self._enrolled = True
        owner = self._assignment.id
        return Exchange(db, owner, self._admission, self._dispatcher, self._planner, self._gate)

    def _take_seat(self, db: Database) -> None:
        assignment = self._assignment
        for worker, crashed in assignment.predecessors.items():
            workers.retire(db, self._settings, worker, crashed)
        workers.enrol(db, assignment.id, assignment.supervisor, self._settings.lease)

    def _drop_unknown_claims(self, db: Database, report: Report) -> None:
        """The commit that was cut off may have gone through, with claims that never arrived."""
        known = self._dispatcher.held_ids() | {outcome.task.id for outcome in report.outcomes}
        workers.keep_only(db, self._assignment.id, known)
