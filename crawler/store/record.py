"""The `crawl` row: what is crawled, and the measurements of the latest run."""

import json
from dataclasses import asdict, dataclass, fields
from typing import Any, NamedTuple

import sqlalchemy
from sqlalchemy import bindparam, func, insert, select

from crawler.policy.scope import Detours
from crawler.store.database import Database, Row
from crawler.store.expressions import select_fields
from crawler.store.tables import crawl


class Record(NamedTuple):
    """What is crawled, and how far it has come."""

    settings: dict[str, Any]
    detours: Detours
    mirror: str | None
    phase: str
    serial: int
    cookie_serial: int
    started_at: float
    refreshed_at: float | None


class Counters(NamedTuple):
    """The part of the record that workers share in every commit."""

    detours: Detours
    serial: int
    # The last commit that changed a cookie.
    cookie_serial: int


@dataclass(slots=True)
class Timing:
    """Where a run's time went, summed over workers."""

    run_pages: int = 0
    worker_seconds: float = 0
    cpu_seconds: float = 0
    database_seconds: float = 0
    request_seconds: float = 0
    pause_seconds: float = 0

    def pages_per_second(self, seconds: float) -> float:
        return round(self.run_pages / seconds, 1) if seconds > 0 else 0


_RECORD = select(crawl)
_COUNTERS = select(crawl.c.twins, crawl.c.landings, crawl.c.serial, crawl.c.cookie_serial)
_NEXT_COUNTERS = (
    sqlalchemy.update(crawl)
    .values(serial=crawl.c.serial + 1)
    .returning(*_COUNTERS.selected_columns)
)
_ADD_TIMING = (
    sqlalchemy.update(crawl)
    .values({f.name: crawl.c[f.name] + bindparam(f"more_{f.name}") for f in fields(Timing)})
    .values(run_active_at=bindparam("now"))
)


def read(db: Database) -> Record:
    (row,) = db.rows(_RECORD)
    values = {name: getattr(row, name) for name in Record._fields if name in crawl.c}
    values["settings"] = json.loads(row.settings)
    return Record(detours=_detours(row), **values)


def _detours(row: Row) -> Detours:
    return Detours(json.loads(row.twins), json.loads(row.landings))


def create(db: Database, settings: dict[str, Any]) -> None:
    statement = insert(crawl).values(id=1, phase="crawling", started_at=db.now())
    db.run(statement.values(settings=json.dumps(settings)))


def counters(db: Database, is_storing: bool) -> Counters:
    """A commit that stores something gets the next serial."""
    (row,) = db.rows(_NEXT_COUNTERS if is_storing else _COUNTERS)
    return Counters(_detours(row), row.serial, row.cookie_serial)


def update(db: Database, **columns: Any) -> None:
    for name in columns.keys() & {"settings", *Detours._fields}:
        columns[name] = json.dumps(columns[name])
    db.run(sqlalchemy.update(crawl).values(columns))


def begin_run(db: Database) -> None:
    now = db.now()
    update(db, run_started_at=now, run_active_at=now, **asdict(Timing()))


def add_timing(db: Database, timing: Timing, now: float) -> None:
    more = {f"more_{name}": value for name, value in asdict(timing).items()}
    db.run(_ADD_TIMING, now=now, **more)


def read_timing(db: Database) -> tuple[float, Timing]:
    """How long the latest run has lasted, and where that time went."""
    seconds = db.value(select(crawl.c.run_active_at - crawl.c.run_started_at))
    (row,) = db.rows(select_fields(Timing, crawl))
    return seconds or 0, Timing(*row)


def last_active_at(db: Database) -> float:
    return float(db.value(select(func.coalesce(crawl.c.run_active_at, crawl.c.started_at))))
