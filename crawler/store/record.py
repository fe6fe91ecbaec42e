"""The `crawl` row: what is crawled, and the measurements of the latest run."""

import json
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from crawler.store.database import Database


class Record(NamedTuple):
    settings: dict[str, Any]
    twins: list[str]
    mirror: str | None
    phase: str
    serial: int
    cookie_serial: int
    started_at: float
    refreshed_at: float | None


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


_TIMINGS = tuple(asdict(Timing()))


def read(db: Database) -> Record:
    settings, twins, *rest = db.rows(f"SELECT {', '.join(Record._fields)} FROM crawl")[0]
    return Record(json.loads(settings), json.loads(twins), *rest)


def create(db: Database, settings: dict[str, Any]) -> None:
    sql = (
        "INSERT INTO crawl (id, settings, phase, started_at) VALUES (1, :values, 'crawling', :now)"
    )
    db.run(sql, values=json.dumps(settings), now=db.now())


def advance(db: Database, storing: bool) -> tuple[list[str], int, int]:
    """The twins, this commit's serial, and the serial of the last change to a cookie."""
    if storing:
        db.run("UPDATE crawl SET serial = serial + 1")
    twins, serial, cookie_serial = db.packed("twins, serial, cookie_serial", "FROM crawl")[0]
    return json.loads(twins), serial, cookie_serial


def update(db: Database, **columns: Any) -> None:
    values = {k: json.dumps(v) if isinstance(v, dict | list) else v for k, v in columns.items()}
    db.run(f"UPDATE crawl SET {', '.join(f'{name} = :{name}' for name in columns)}", **values)


def begin_run(db: Database) -> None:
    now = db.now()
    update(db, run_started_at=now, run_active_at=now, **asdict(Timing()))


def add_timing(db: Database, timing: Timing, now: float) -> None:
    sums = ", ".join(f"{name} = {name} + :{name}" for name in _TIMINGS)
    db.run(f"UPDATE crawl SET {sums}, run_active_at = :now", now=now, **asdict(timing))


def read_timing(db: Database) -> tuple[float, Timing]:
    """How long the latest run has lasted, and where that time went."""
    sql = f"SELECT coalesce(run_active_at - run_started_at, 0), {', '.join(_TIMINGS)} FROM crawl"
    seconds, *parts = db.rows(sql)[0]
    return seconds, Timing(*parts)


def last_active_at(db: Database) -> float:
    return float(db.value("SELECT coalesce(run_active_at, started_at) FROM crawl"))
