"""Suspects that nothing vouches for wait in families, and are let go as their host's credit allows.

A family is the URLs of one host that have one shape. Its score says how well they have paid lately.
"""

import hashlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import starmap

from sqlalchemy import bindparam, exists, func, select, update

from crawler.model import Role
from crawler.patterns import shape_of
from crawler.store.database import Database, Row
from crawler.store.expressions import in_batch, select_fields
from crawler.store.hosts import wake
from crawler.store.tables import (
    IS_SUSPECT_LEFT,
    WAITS_FOR_CREDIT,
    constant,
    credits,
    families,
    frontier,
    hosts,
)
from crawler.urls import host_of

# A fetch on credit costs 1.
EARNED_BY_A_PAGE = 3
# The share of the score that the latest page decides.
_WEIGHT_OF_A_PAGE = 0.1
# A family with this score earns what it spends.
_PAYS_ITS_WAY = 1 / EARNED_BY_A_PAGE
# Credit is spent a little at a time, so that what is learnt can steer the rest.
_SHARE_SPENT_AT_ONCE = 1 / 16
_MOST_AT_ONCE = 256
CUT = "pages like it had stopped showing anything new"


def family_id(url: str) -> int:
    digest = hashlib.sha256(f"{host_of(url)}{shape_of(url)}".encode()).digest()
    return int.from_bytes(digest[:8], signed=True)


@dataclass
class Family:
    """A family's row, as far as its pages change it."""

    id: int
    score: float
    fetched: int
    paid: int
    dry: int

    def count_page(self, has_paid: bool, leads_on: bool) -> None:
        self.fetched += 1
        self.score *= 1 - _WEIGHT_OF_A_PAGE
        if has_paid:
            self.paid += 1
            self.reward()
        elif leads_on:
            self.dry += 1

    def reward(self) -> None:
        """One of its pages has paid, or has led to one that did."""
        self.score = min(1, self.score + _WEIGHT_OF_A_PAGE)
        self.dry = 0


_HAS_WAITING = families.c.has_waiting == constant(1)
_MAY_GO_ON = _HAS_WAITING & (families.c.dry < bindparam("trap_credit"))
_CREDIT = credits.c.balance + bindparam("trap_credit")
_BY_ID = select_fields(Family, families).where(in_batch(families.c.id))
_NOTE_WAITING = update(families).where(in_batch(families.c.id)).values(has_waiting=1)
_NOTE_EMPTY = update(families).where(in_batch(families.c.id)).values(has_waiting=0)
_DRAINED = (
    select(credits.c.host_id, _CREDIT.label("credit"))
    .join(hosts, hosts.c.id == credits.c.host_id)
    .where(hosts.c.has_work == 0, _CREDIT > 0)
    .where(exists().where(families.c.host_id == credits.c.host_id, _MAY_GO_ON))
)
_DRAINED_IN_BATCH = _DRAINED.where(in_batch(credits.c.host_id))
_BUSY_HOSTS = select(frontier.c.host_id).where(frontier.c.owner.is_not(None)).distinct()
_BEST_FAMILIES = (
    select(families.c.id, families.c.fetched)
    .where(families.c.host_id == bindparam("host"), _MAY_GO_ON)
    .where(families.c.score >= bindparam("least_score"))
    .order_by(families.c.score.desc())
    .limit(bindparam("most"))
)
_FIRST_WAITING = (
    select(frontier.c.id)
    .where(frontier.c.family_id == bindparam("family"), IS_SUSPECT_LEFT, WAITS_FOR_CREDIT)
    .order_by(frontier.c.priority, frontier.c.id)
    .limit(bindparam("most"))
)
_LET_GO = (
    update(frontier)
    .where(in_batch(frontier.c.id))
    .values(due_at=None, roles=frontier.c.roles.bitwise_or(Role.SUSPECT | Role.ON_CREDIT))
)


def enlist(db: Database, suspects: Iterable[tuple[str, int]]) -> None:
    """Give the families of these URLs a row. Each URL comes with its host's id."""
    rows = {}
    for url, host_id in suspects:
        id = family_id(url)
        if id not in rows:
            shape = shape_of(url)
            # Until they have been tried, simple URLs are the more promising.
            score = 1 / (1 + shape.count("?") + shape.count("&"))
            rows[id] = {"id": id, "host_id": host_id, "shape": shape, "score": score}
    db.insert(families, list(rows.values()), skip_existing=True)
    host_ids = {row["host_id"] for row in rows.values()}
    db.insert(credits, [{"host_id": id} for id in host_ids], skip_existing=True)


def note_waiting(db: Database, ids: Collection[int]) -> None:
    db.run_batch(_NOTE_WAITING, list(ids))


def read(db: Database, ids: Collection[int]) -> dict[int, Family]:
    return {family.id: family for family in starmap(Family, db.rows_for_batch(_BY_ID, list(ids)))}


def save(db: Database, changed: Iterable[Family]) -> None:
    db.update(families, [vars(family) for family in changed])


def let_go(db: Database, trap_credit: int, host_ids: Collection[int] | None = None) -> None:
    """Make some waiting URLs ready, on each of these hosts that has no other. None is all."""
    if host_ids is None:
        drained = db.rows(_DRAINED, trap_credit=trap_credit)
    else:
        drained = db.rows_for_batch(_DRAINED_IN_BATCH, list(host_ids), trap_credit=trap_credit)
    busy = set(db.values(_BUSY_HOSTS)) if drained else set()
    for host in drained:
        most = min(1 + int(host.credit * _SHARE_SPENT_AT_ONCE), _MOST_AT_ONCE)
        # The pages in flight may bring something better than a poor family.
        least_score = _PAYS_ITS_WAY if host.host_id in busy else 0
        choice = {"host": host.host_id, "least_score": least_score, "trap_credit": trap_credit}
        ids: list[int] = []
        while not ids and (best := db.rows(_BEST_FAMILIES, most=most, **choice)):
            ids = _take_from(db, best, most)
        db.run_batch(_LET_GO, ids)
        if ids:
            wake(db, [host.host_id])


def _take_from(db: Database, best: Sequence[Row], most: int) -> list[int]:
    ids: list[int] = []
    empty = []
    for family in best:
        # A family gets more at once as more is known of it.
        wanted = min(1 + family.fetched // 2, most - len(ids))
        if not wanted:
            break
        found = db.values(_FIRST_WAITING, family=family.id, most=wanted + 1)
        if len(found) <= wanted:
            empty.append(family.id)
        ids += found[:wanted]
    db.run_batch(_NOTE_EMPTY, empty)
    return ids


def cut(db: Database) -> None:
    """Skip what still waits, once `let_go` has nothing more to give."""
    skip = update(frontier).values(state="skipped", reason="trap", detail=CUT, due_at=None)
    db.run(skip.where(WAITS_FOR_CREDIT))
    db.run(update(families).where(_HAS_WAITING).values(has_waiting=0))


def with_urls_left(db: Database) -> Sequence[Row]:
    """The host, shape and counts of each family that has URLs which were `cut` or are `to_come`."""
    is_to_come = frontier.c.state.in_(["pending", "claimed"]) | frontier.c.reason.in_(
        ["max_pages", "max_pages_per_host"]
    )
    left = (
        select(
            frontier.c.family_id,
            func.count().filter(frontier.c.reason == "trap").label("cut"),
            func.count().filter(is_to_come).label("to_come"),
        )
        .where(IS_SUSPECT_LEFT)
        .group_by(frontier.c.family_id)
        .subquery()
    )
    counts = (families.c.fetched, families.c.paid, left.c.cut, left.c.to_come)
    return db.rows(
        select(hosts.c.name.label("host"), families.c.shape, *counts)
        .join_from(left, families, families.c.id == left.c.family_id)
        .join(hosts, hosts.c.id == families.c.host_id)
    )
