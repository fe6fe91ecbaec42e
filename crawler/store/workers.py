"""The roster of live workers, their leases, and what happens to a dead one's claims."""

import os
import socket

from crawler.config.model import Settings
from crawler.store import claims
from crawler.store.database import Database

# A URL that was held in this many crashes is fetched alone, so that the blame is sure.
SUSPECT_CRASHES = 2
_FATAL_CRASHES = 5


def enrol(db: Database, worker: str, supervisor: int, lease: float) -> None:
    db.run(
        "INSERT INTO workers VALUES (:id, :machine, :supervisor, :until) ON CONFLICT DO NOTHING",
        id=worker,
        machine=socket.gethostname(),
        supervisor=supervisor,
        until=db.now() + lease,
    )


def leases(db: Database) -> dict[str, float]:
    """When each worker's lease ends, in the order that gives each its rank."""
    return {id: until for id, until in sorted(db.packed("id, expires_at", "FROM workers"))}


def renew(db: Database, worker: str, until: float) -> None:
    db.run("UPDATE workers SET expires_at = :until WHERE id = :id", id=worker, until=until)


def living(db: Database) -> list[str]:
    """The workers that are not known to be dead."""
    now = db.now()
    return [
        id
        for id, machine, supervisor, until in db.rows("SELECT * FROM workers")
        if until > now and (machine != socket.gethostname() or _is_running(supervisor))
    ]


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    # In a restarted container, this process has its predecessor's id.
    return pid != os.getpid()


def keep_only(db: Database, worker: str, ids: set[int]) -> None:
    claims.give_back(db, worker, claims.held_by(db, worker) - ids)


def progress_mark(db: Database) -> int:
    """A number that changes whenever some URL ends."""
    failed = "SELECT count(*) FROM frontier WHERE state = 'failed'"
    return int(db.value(f"SELECT serial + ({failed}) FROM crawl"))


def retire(db: Database, settings: Settings, worker: str, crashed: bool = False) -> None:
    """Free all that a worker holds. Whatever it sends later is dropped."""
    held = claims.held_by(db, worker)
    if crashed:
        db.run(
            "UPDATE frontier SET crashes = crashes + 1 WHERE owner = :id AND crashes < :most",
            id=worker,
            most=_FATAL_CRASHES if len(held) == 1 else SUSPECT_CRASHES,
        )
        db.run(
            """UPDATE frontier SET state = 'failed', owner = NULL, attempts = attempts + 1,
                error = 'crash: this page ends the worker that handles it',
                serial = (SELECT serial FROM crawl)
            WHERE owner = :id AND crashes >= :most""",
            id=worker,
            most=_FATAL_CRASHES,
        )
    claims.give_back(db, worker, held)
    # It may have sent a request a moment ago, so the next owner waits a whole delay.
    next_request = ":now + CASE WHEN crawl_delay > :delay THEN crawl_delay ELSE :delay END"
    db.run(
        f"""UPDATE hosts SET due_at = {next_request}
        WHERE id IN (SELECT host_id FROM grants WHERE owner = :id) AND due_at < {next_request}""",
        id=worker,
        now=db.now(),
        delay=settings.delay,
    )
    db.run("DELETE FROM grants WHERE owner = :id", id=worker)
    db.run("UPDATE robots SET owner = NULL WHERE owner = :id", id=worker)
    db.run("DELETE FROM workers WHERE id = :id", id=worker)
