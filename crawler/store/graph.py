"""Adds URLs to the frontier, and keeps each one's depth, roles and verdict right.

When a page is reached by a shorter way, the gain spreads through its stored edges and revives
URLs that were skipped. That is why the result does not depend on the order of the answers.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, starmap
from typing import NamedTuple

from sqlalchemy import ColumnElement, bindparam, case, func, select, update

from crawler.model import UNREACHED, Role
from crawler.policy.admission import FETCH_REASONS, NEEDS_CREDIT, Admission, Reach
from crawler.store import families
from crawler.store.database import Database, Row
from crawler.store.expressions import in_batch, select_fields, unindexed
from crawler.store.hosts import host_ids, wake
from crawler.store.tables import NEVER, edges, frontier, has_role, hosts, in_state
from crawler.urls import host_of

_MOST_REMEMBERED = 50_000
_URLS_SPREAD_AT_ONCE = 500
_URLS_JUDGED_AT_ONCE = 20_000
# The roles that do not follow from the edges alone.
_LASTING_ROLES = Role.VOUCHED | Role.BOUNCED | Role.SUSPECT | Role.ITEM | Role.ON_CREDIT


@dataclass(slots=True)
class KnownUrl:
    """A URL's id and reach. It may lag behind the database, but is never ahead of it for long."""

    url: str
    # None until it has a row in the frontier.
    id: int | None = None
    depth: int = UNREACHED
    roles: int = 0
    redirects: int = UNREACHED

    def improve(self, reach: Reach) -> bool:
        """False if the way is in no respect better than the known one."""
        depth, roles, redirects = reach
        if depth >= self.depth and not roles & ~self.roles and redirects >= self.redirects:
            return False
        self.depth = min(self.depth, depth)
        self.roles |= roles
        self.redirects = min(self.redirects, redirects)
        return True

    @property
    def reach(self) -> Reach:
        return Reach(self.depth, self.roles, self.redirects)


class _Verdict(NamedTuple):
    """The columns that say whether, and how soon, a URL is fetched."""

    state: str
    priority: float = 0
    due_at: float | None = None
    family_id: int | None = None
    reason: str | None = None
    detail: str | None = None
    error: str | None = None


# These two are read by the million, and a named tuple's fields are ten times as quick as a row's.
class _StoredUrl(NamedTuple):
    id: int
    url: str
    depth: int
    roles: int
    redirects: int
    host_id: int
    state: str
    reason: str | None
    due_at: float | None


class _Way(NamedTuple):
    """An edge, with its target as it is stored and the reach of its source."""

    id: int
    url: str
    depth: int
    roles: int
    redirects: int
    kind: str
    nofollow: int
    source_depth: int
    source_roles: int
    source_redirects: int


_source = frontier.alias("source")
_KNOWN = select_fields(KnownUrl, frontier)
_BY_URL = _KNOWN.where(in_batch(frontier.c.url))
_ADDED_SINCE = _KNOWN.where(frontier.c.id > bindparam("since"), in_batch(unindexed(frontier.c.url)))
_EXISTING = select(frontier.c.url).where(in_batch(frontier.c.url))
_STORED = select_fields(_StoredUrl, frontier)
_STORED_BY_ID = _STORED.where(in_batch(frontier.c.id))
_LAST_ID = select(func.coalesce(func.max(frontier.c.id), 0))
# The distinct ways that the batch's pages offer.
_WAYS = (
    select_fields(
        _Way,
        frontier,
        edges,
        source_depth=_source.c.depth,
        source_roles=_source.c.roles,
        source_redirects=_source.c.redirects,
    )
    .select_from(_source)
    .join(edges, edges.c.source_id == _source.c.id)
    .join(frontier, frontier.c.id == edges.c.target_id)
    .where(in_batch(_source.c.id))
    .distinct()
)
_BETTER_WAYS = _WAYS.where(
    edges.c.kind.in_(["redirect", "index"])
    | (frontier.c.depth > _source.c.depth + case((edges.c.kind == "asset", 0), else_=1))
)


def _is_undecided(revive: Collection[str] = ()) -> ColumnElement[bool]:
    standing = [reason for reason in FETCH_REASONS if reason not in revive]
    may_be_revived = in_state("skipped") & frontier.c.reason.not_in(standing)
    return in_state("pending") | may_be_revived


def _reach_of(row: _StoredUrl) -> Reach:
    return Reach(row.depth, row.roles, row.redirects)


def _known(row: _StoredUrl | _Way) -> KnownUrl:
    return KnownUrl(row.url, row.id, row.depth, row.roles, row.redirects)


class _Memory(dict[str, KnownUrl]):
    """The URLs that a worker has met, so that most links need no look-up."""

    def __init__(self) -> None:
        self.not_found: list[KnownUrl] = []

    def __missing__(self, url: str) -> KnownUrl:
        known = self[url] = KnownUrl(url)
        self.not_found.append(known)
        return known

    def still_missing(self) -> list[str]:
        self.not_found = [known for known in self.not_found if known.id is None]
        return [known.url for known in self.not_found]

    def learn(self, rows: Iterable[Row]) -> None:
        for stored in starmap(KnownUrl, rows):
            known = self[stored.url]
            known.id = stored.id
            known.improve(stored.reach)


class Graph:
    """In one write transaction: `find` some URLs, `offer` each a way to it, and `settle`.

    `find` may also come before the write lock, if `catch_up` follows it under the lock.
    After a rollback its memory is wrong, so make a new one.
    """

    def __init__(self, db: Database, admission: Admission) -> None:
        self.db = db
        self.admission = admission
        self._memory = _Memory()
        # No URL that `find` missed has an id up to this one.
        self._searched_to = 0
        # What `settle` has to store.
        self._new: list[KnownUrl] = []
        self._first_new_id = 0
        self._improved: dict[int, KnownUrl] = {}
        self._leaders: dict[str, int] = {}
        self._referrers: dict[str, str] = {}
        self._hosts_with_waiting: set[int] = set()

    def find(self, urls: Iterable[str]) -> list[KnownUrl]:
        if len(self._memory) > _MOST_REMEMBERED:
            self.forget()
        found = list(map(self._memory.__getitem__, urls))
        if missing := self._memory.still_missing():
            self._searched_to = self.db.value(_LAST_ID)
            self._memory.learn(self.db.rows_for_batch(_BY_URL, missing))
        return found

    def catch_up(self) -> None:
        """Find the URLs that other workers have added since `find` missed them."""
        missing = self._memory.still_missing()
        self._memory.learn(self.db.rows_for_batch(_ADDED_SINCE, missing, since=self._searched_to))

    def forget(self) -> None:
        self._memory = _Memory()

    def existing(self, urls: Collection[str]) -> set[str]:
        """Those of these URLs that the frontier has."""
        return {row.url for row in self.db.rows_for_batch(_EXISTING, list(urls))}

    def offer(self, targets: Iterable[KnownUrl], reach: Reach) -> list[KnownUrl]:
        """Returns those that are new to the crawl."""
        depth, roles, _ = reach
        new_before = len(self._new)
        # Most links lead to a page that is known at least as well, so this quick test comes first.
        gaining = [t for t in targets if depth < t.depth or roles & ~t.roles or t.redirects]
        for target in gaining:
            if target.id is None:
                target.id = self._next_id()
                self._new.append(target)
            is_new = self._new and target.id >= self._first_new_id
            if target.improve(reach) and not is_new:
                self._improved[target.id] = target
        return self._new[new_before:]

    def vouch_for(self, targets: Iterable[KnownUrl]) -> None:
        self.offer(targets, Reach(UNREACHED, Role.VOUCHED, UNREACHED))

    def note_leader(self, new: KnownUrl, family_id: int) -> None:
        self._leaders[new.url] = family_id

    def note_referrer(self, new: Iterable[KnownUrl], referrer: str) -> None:
        self._referrers |= {known.url: referrer for known in new if known.roles & Role.ASSET}

    def let_waiting_go(self, host_ids: set[int]) -> None:
        """On these hosts, and on those where URLs have begun to wait."""
        credit = self.admission.settings.trap_credit
        families.let_go(self.db, credit, host_ids | self._hosts_with_waiting)
        self._hosts_with_waiting.clear()

    def _next_id(self) -> int:
        if not self._new:
            self._first_new_id = self.db.value(_LAST_ID) + 1
        return self._first_new_id + len(self._new)

    def seed(self, urls: Collection[str], role: int) -> None:
        self.offer(self.find(urls), Reach(0, role | Role.SEED | Role.VOUCHED, 0))
        self.settle()

    def settle(self, every_edge: bool = False) -> None:
        """Store the new URLs and spread the improvements. Their edges must be stored already."""
        self._insert_new()
        waiting = self._improved
        while waiting:
            offers = {id: waiting.pop(id) for id in list(islice(waiting, _URLS_SPREAD_AT_ONCE))}
            improved = self._store_improvements(offers)
            ways = self.db.rows_for_batch(_WAYS if every_edge else _BETTER_WAYS, improved)
            for way in starmap(_Way, ways):
                source = Reach(way.source_depth, way.source_roles, way.source_redirects)
                reach = self.admission.follow(source, way.kind, way.nofollow, vouched=False)
                target = waiting.get(way.id) or _known(way)
                if target.improve(reach):
                    waiting[way.id] = target

    def _verdict(self, url: str, reach: Reach) -> _Verdict:
        skip = self.admission.judge(url, reach)
        if skip and skip is not NEEDS_CREDIT:
            return _Verdict("skipped", reason=skip.reason, detail=skip.detail)
        try:
            priority = float(self.admission.ordering(url, reach.depth))
        except Exception as error:
            return _Verdict("failed", error=f"plugin: {type(error).__name__}: {error}")
        if skip:
            return _Verdict("pending", priority, NEVER, families.family_id(url))
        if reach.roles & Role.SUSPECT:
            return _Verdict("pending", priority, None, families.family_id(url))
        return _Verdict("pending", priority)

    def _announce(self, judged: Iterable[tuple[str, int, _Verdict]]) -> None:
        """Tell the hosts and the families of the pending URLs. Each comes with its host's id."""
        with_work = set()
        suspects = []
        waiting_families = set()
        for url, host_id, verdict in judged:
            if verdict.family_id:
                suspects.append((url, host_id))
            if verdict.family_id and verdict.due_at == NEVER:
                waiting_families.add(verdict.family_id)
                self._hosts_with_waiting.add(host_id)
            elif verdict.state == "pending":
                with_work.add(host_id)
        wake(self.db, with_work)
        families.enlist(self.db, suspects)
        families.note_waiting(self.db, waiting_families)

    def _insert_new(self) -> None:
        new = self._new
        if not new:
            return
        urls = [known.url for known in new]
        names = list(map(host_of, urls))
        ids_by_name = host_ids(self.db, set(names))
        hosts_of_urls = [ids_by_name[name] for name in names]
        verdicts = [self._verdict(known.url, known.reach) for known in new]
        columns: dict[str, Sequence[object]] = {
            "id": [known.id for known in new],
            "url": urls,
            "host_id": hosts_of_urls,
            "depth": [known.depth for known in new],
            "roles": [known.roles for known in new],
            "redirects": [known.redirects for known in new],
            "leader": list(map(self._leaders.get, urls)),
            "referrer": list(map(self._referrers.get, urls)),
        }
        columns.update(zip(_Verdict._fields, zip(*verdicts, strict=True), strict=True))
        self._new = []
        self._leaders = {}
        self._referrers = {}
        self.db.insert_columns(frontier, columns)
        self._announce(zip(urls, hosts_of_urls, verdicts, strict=True))

    def _store_improvements(self, offers: dict[int, KnownUrl]) -> list[int]:
        """Merge offers into the stored rows. Returns the ids of those that got better."""
        improved = []
        undecided = []
        for row in starmap(_StoredUrl, self.db.rows_for_batch(_STORED_BY_ID, list(offers))):
            stored = _known(row)
            if not stored.improve(offers[row.id].reach):
                continue
            improved.append({"id": row.id, **stored.reach._asdict()})
            may_be_revived = row.state == "skipped" and row.reason not in FETCH_REASONS
            if row.state == "pending" or may_be_revived:
                undecided.append((row, stored.reach))
        self.db.update(frontier, improved)
        self._judge(undecided)
        return [row["id"] for row in improved]

    def _judge(self, urls: Iterable[tuple[_StoredUrl, Reach]]) -> None:
        changes = []
        judged = []
        for row, reach in urls:
            verdict = self._verdict(row.url, reach)
            waits_for_retry = row.due_at not in (None, NEVER)
            if waits_for_retry and verdict.state == "pending":
                verdict = verdict._replace(due_at=row.due_at)
            changes.append({"id": row.id, **verdict._asdict()})
            judged.append((row.url, row.host_id, verdict))
        self.db.update(frontier, changes)
        self._announce(judged)

    def _judge_where(self, condition: ColumnElement[bool]) -> None:
        for rows in self._rows_where(condition):
            self._judge((row, _reach_of(row)) for row in rows)

    def _rows_where(self, condition: ColumnElement[bool]) -> Iterator[Iterator[_StoredUrl]]:
        for first in range(1, self.db.value(_LAST_ID) + 1, _URLS_JUDGED_AT_ONCE):
            in_range = frontier.c.id.between(first, first + _URLS_JUDGED_AT_ONCE - 1)
            yield starmap(_StoredUrl, self.db.rows(_STORED.where(in_range, condition)))

    def rejudge(self, revive: Collection[str] = ()) -> None:
        """Judge again whatever is not fetched. `revive` names the FETCH_REASONS to forget."""
        self._judge_where(_is_undecided(revive))

    def rejudge_hosts(self, names: Collection[str]) -> None:
        if names:
            ids = select(hosts.c.id).where(hosts.c.name.in_(names))
            self._judge_where(frontier.c.host_id.in_(ids) & _is_undecided())

    def revive(self, reasons: Collection[str]) -> None:
        """Judge again only what was skipped for these reasons."""
        self._judge_where(in_state("skipped") & frontier.c.reason.in_(reasons))

    def skip_unwanted(self) -> None:
        """Judge what is pending, for when much has been queued again and little will be skipped."""
        for rows in self._rows_where(in_state("pending")):
            urls = [(row, _reach_of(row)) for row in rows]
            self._judge((row, reach) for row, reach in urls if self.admission.judge(row.url, reach))

    def retrace(self) -> None:
        """Work out every reach afresh from the start URLs, for when edges have gone."""
        seeds = self.db.rows(_KNOWN.where(has_role(Role.SEED)))
        lasting_roles = frontier.c.roles.bitwise_and(_LASTING_ROLES)
        self.db.run(
            update(frontier).values(depth=UNREACHED, redirects=UNREACHED, roles=lasting_roles)
        )
        self.forget()
        self._improved = {
            seed.id: KnownUrl(seed.url, seed.id, depth=0, roles=seed.roles, redirects=0)
            for seed in seeds
        }
        self.settle(every_edge=True)
        self.rejudge()
