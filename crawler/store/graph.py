"""Adds URLs to the frontier, and keeps each one's depth, roles and verdict right.

When a page is reached by a shorter way, the gain spreads through its stored edges and revives
URLs that were skipped. That is why the result does not depend on the order of the answers.
"""

from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import Any

from crawler.model import UNREACHED, Role
from crawler.policy.admission import Admission, Reach
from crawler.store import hosts
from crawler.store.database import Database, Row, singles
from crawler.store.nodes import Node, Nodes
from crawler.urls import host_of

_CHUNK = 500
_RANGE = 20_000
# These come from a fetch or a budget, so a better way to the URL changes nothing.
FETCH_REASONS = (
    *("robots", "private", "filter", "max_size", "max_file_size", "max_links"),
    *("max_parse_time", "max_pages", "max_pages_per_host"),
)
_VERDICT = "state:text reason:text detail:text error:text priority:real"
_CAN_IMPROVE = """(e.kind IN ('redirect', 'index')
    OR t.depth > s.depth + CASE WHEN e.kind = 'asset' THEN 0 ELSE 1 END)"""


class Graph:
    """In one write transaction: get `nodes`, `offer` each a way to it, and `settle`.

    After a rollback its cache is wrong, so make a new one.
    """

    def __init__(self, db: Database, admission: Admission) -> None:
        self._db = db
        self.admission = admission
        self.nodes = Nodes(db)
        self._new: list[Node] = []
        self._first_new_id = 0
        self._improved: dict[int, Node] = {}

    def offer(self, nodes: Iterable[Node], reach: Reach) -> None:
        depth, roles, redirects = reach
        # Most links lead to a page that is known at least as well, so this test comes first.
        for node in [n for n in nodes if depth < n.depth or roles & ~n.roles or n.redirects]:
            if not node.id:
                if not self._new:
                    self._first_new_id = (self._db.value("SELECT max(id) FROM frontier") or 0) + 1
                node.id = self._first_new_id + len(self._new)
                self._new.append(node)
            is_new = self._new and node.id >= self._first_new_id
            if node.improve(depth, roles, redirects) and not is_new:
                self._improved[node.id] = node

    def seed(self, urls: Collection[str], role: int) -> None:
        self.offer(self.nodes.of(urls), Reach(0, role | Role.SEED | Role.VOUCHED, 0))
        self.settle()

    def settle(self, every_edge: bool = False) -> None:
        """Store the new URLs and spread the improvements. Their edges must be stored already."""
        self._insert_new()
        pending = self._improved
        while pending:
            chunk = {id: pending.pop(id) for id in list(islice(pending, _CHUNK))}
            for target, kind, nofollow, *reaches in self._edges_from(
                self._store(chunk), every_edge
            ):
                offered = self.admission.follow(Reach(*reaches[:3]), kind, nofollow, False)
                node = pending.get(target) or Node(target, *reaches[3:])
                if node.improve(*offered):
                    pending[target] = node

    def _edges_from(self, sources: list[Row], every_edge: bool) -> list[list[Any]]:
        return self._db.packed_batch(
            "target_id, kind, nofollow, d, r, n, depth, roles, redirects",
            f"""FROM (
                SELECT DISTINCT e.target_id, e.kind, e.nofollow, s.depth AS d, s.roles AS r,
                    s.redirects AS n, t.depth, t.roles, t.redirects
                FROM batch CROSS JOIN frontier s CROSS JOIN edges e CROSS JOIN frontier t
                WHERE s.id = batch.id AND e.source_id = s.id AND t.id = e.target_id
                    {"" if every_edge else f"AND {_CAN_IMPROVE}"}
            ) found""",
            "id:int",
            sources,
        )

    def _verdict(self, url: str, reach: Reach) -> Row:
        """Empty text stands for NULL, which is slow to bind."""
        if skip := self.admission.judge(url, reach):
            return "skipped", skip.reason, skip.detail or "", "", 0
        try:
            return "pending", "", "", "", float(self.admission.ordering(url, reach.depth))
        except Exception as error:
            return "failed", "", "", f"plugin: {type(error).__name__}: {error}", 0

    def _insert_new(self) -> None:
        if not self._new:
            return
        names = [host_of(node.url) for node in self._new]
        host_ids = hosts.ids(self._db, set(names))
        rows: list[Row] = [
            (node.id, host_ids[name], *self._verdict(node.url, reach), node.url, *reach)
            for name, node in zip(names, self._new, strict=True)
            for reach in [node.reach]
        ]
        self._new = []
        self._db.run_batch(
            """INSERT INTO frontier (id, host_id, state, reason, detail, error, priority, url,
                depth, roles, redirects)
            SELECT id, host_id, state, nullif(reason, ''), nullif(detail, ''), nullif(error, ''),
                priority, url, depth, roles, redirects FROM batch""",
            f"id:int host_id:int {_VERDICT} url:text depth:int roles:int redirects:int",
            rows,
        )
        hosts.wake(self._db, {row[1] for row in rows if row[2] == "pending"})

    def _store(self, offers: dict[int, Node]) -> list[Row]:
        """Merge offers into the stored rows. Returns the ids of those that got better."""
        improved: list[Row] = []
        undecided: list[Row] = []
        for id, url, host_id, state, reason, *stored in self._db.packed_batch(
            "f.id, f.url, f.host_id, f.state, f.reason, f.depth, f.roles, f.redirects",
            "FROM batch CROSS JOIN frontier f WHERE f.id = batch.id",
            "id:int",
            singles(offers),
        ):
            node = Node(id, *stored)
            if node.improve(*offers[id].reach):
                improved.append((id, *node.reach))
                if state == "pending" or (state == "skipped" and reason not in FETCH_REASONS):
                    undecided.append((id, host_id, url, *node.reach))
        self._db.run_batch(
            """UPDATE frontier SET depth = batch.depth, roles = batch.roles,
                redirects = batch.redirects FROM batch WHERE frontier.id = batch.id""",
            "id:int depth:int roles:int redirects:int",
            improved,
        )
        self._judge(undecided)
        return [row[:1] for row in improved]

    def _judge(self, urls: Iterable[Row]) -> None:
        rows = [(id, host, *self._verdict(url, Reach(*reach))) for id, host, url, *reach in urls]
        self._db.run_batch(
            """UPDATE frontier SET state = batch.state, reason = nullif(batch.reason, ''),
                detail = nullif(batch.detail, ''), error = nullif(batch.error, ''),
                priority = batch.priority,
                due_at = CASE WHEN batch.state = 'pending' THEN due_at END
            FROM batch WHERE frontier.id = batch.id""",
            f"id:int host_id:int {_VERDICT}",
            rows,
        )
        hosts.wake(self._db, {row[1] for row in rows if row[2] == "pending"})

    def rejudge(self, revive: Collection[str] = (), only_revived: bool = False) -> None:
        """Judge what is not fetched again. `revive` names the FETCH_REASONS to forget."""

        def listed(reasons: Iterable[str]) -> str:
            return ", ".join(f"'{reason}'" for reason in ["", *reasons])

        if only_revived:
            condition = f"state = 'skipped' AND reason IN ({listed(revive)})"
        else:
            kept = listed(reason for reason in FETCH_REASONS if reason not in revive)
            condition = f"state = 'pending' OR state = 'skipped' AND reason NOT IN ({kept})"
        for rows in self._in_ranges(condition):
            self._judge(rows)

    def skip_unwanted(self) -> None:
        """Judge what is pending, for when much has been queued again and little will be skipped."""
        for rows in self._in_ranges("state = 'pending'"):
            self._judge(row for row in rows if self.admission.judge(row[2], Reach(*row[3:])))

    def _in_ranges(self, condition: str) -> Iterator[list[list[Any]]]:
        for start in range(0, (self._db.value("SELECT max(id) FROM frontier") or 0) + 1, _RANGE):
            yield self._db.packed(
                "id, host_id, url, depth, roles, redirects",
                f"FROM frontier WHERE id >= :start AND id < :end AND ({condition})",
                start=start,
                end=start + _RANGE,
            )

    def retrace(self) -> None:
        """Work out every reach afresh from the start URLs, for when edges have gone."""
        roots = self._db.packed("id, roles", f"FROM frontier WHERE roles & {Role.SEED} <> 0")
        self._db.run(
            f"""UPDATE frontier SET depth = {UNREACHED}, redirects = {UNREACHED},
                roles = roles & {Role.VOUCHED | Role.BOUNCED}"""
        )
        self.nodes.clear()
        self._improved = {id: Node(id, 0, roles, 0) for id, roles in roots}
        self.settle(every_edge=True)
        self.rejudge()
