"""The roster of live workers, their leases, and what happens to a dead one's claims."""

import os
import socket

from sqlalchemy import delete, func, select, update

from crawler.config.model import Settings
from crawler.store.database import Database
from crawler.store.frontier import give_back, held_by
from crawler.store.hosts import postpone
from crawler.store.robots import release_all
from crawler.store.tables import crawl, frontier, grants, hosts, in_state, workers

# A URL that was held in this many crashes is fetched alone, so that the blame is sure.
SUSPECT_CRASHES = 2
_FATAL_CRASHES = 5
_ROSTER = select(workers)


def enrol(db: Database, worker: str, supervisor: int, lease: float) -> None:
    row = {
        "id": worker,
        "machine": socket.gethostname(),
        "supervisor": supervisor,
        "expires_at": db.now() + lease,
    }
    db.insert(workers, [row], skip_existing=True)


def leases(db: Database) -> dict[str, float]:
    """When each worker's lease ends, in the order that gives each its rank."""
    return dict(sorted((worker.id, worker.expires_at) for worker in db.rows(_ROSTER)))


def renew(db: Database, worker: str, until: float) -> None:
    db.update(workers, [{"id": worker, "expires_at": until}])


def living(db: Database) -> list[str]:
    """The workers that are not known to be dead."""
    now = db.now()
    return [
        worker.id
        for worker in db.rows(_ROSTER)
        if worker.expires_at > now
        and (worker.machine != socket.gethostname() or _is_running(worker.supervisor))
    ]


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    # In a restarted container, this process has its predecessor's id.
    return pid != os.getpid()


def progress_mark(db: Database) -> int:
    """A number that changes whenever some URL ends."""
    failed = select(func.count()).where(in_state("failed")).scalar_subquery()
    return int(db.value(select(crawl.c.serial + failed)))


def retire(db: Database, settings: Settings, worker: str, crashed: bool = False) -> None:
    """Free all that a worker holds. Whatever it sends later is dropped."""
    held = held_by(db, worker)
    if crashed:
        _blame_claims(db, worker, is_sure=len(held) == 1)
    give_back(db, worker, held)
    # It may have sent a request a moment ago, so the next owner waits a whole delay.
    is_granted = hosts.c.id.in_(select(grants.c.host_id).where(grants.c.owner == worker))
    granted = db.rows(select(hosts.c.id, hosts.c.crawl_delay).where(is_granted))
    now = db.now()
    postpone(db, {host.id: now + max(host.crawl_delay, settings.delay) for host in granted})
    db.run(delete(grants).where(grants.c.owner == worker))
    release_all(db, worker)
    db.run(delete(workers).where(workers.c.id == worker))


def _blame_claims(db: Database, worker: str, is_sure: bool) -> None:
    claims = update(frontier).where(frontier.c.owner == worker)
    most = _FATAL_CRASHES if is_sure else SUSPECT_CRASHES
    db.run(claims.where(frontier.c.crashes < most).values(crashes=frontier.c.crashes + 1))
    db.run(
        claims.where(frontier.c.crashes >= _FATAL_CRASHES).values(
            state="failed",
            owner=None,
            attempts=frontier.c.attempts + 1,
            error="crash: this page ends the worker that handles it",
            serial=select(crawl.c.serial).scalar_subquery(),
        )
    )
