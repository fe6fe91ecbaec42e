"""Stores a batch of outcomes: pages, their edges and the URLs that they lead to."""

from itertools import compress

from crawler.links import Links
from crawler.model import Outcome, Role
from crawler.policy.admission import Reach
from crawler.store import hosts, pages, record
from crawler.store.database import Database, singles
from crawler.store.graph import Graph
from crawler.store.signatures import TrapBudgets
from crawler.urls import host_of

_STATES = {"unchanged": "done", "retry": "pending", "deferred": "pending", "outage": "pending"}


class Results:
    """Use inside one transaction: make it, take the write lock, then `save`.

    Making it writes what no other worker touches: the pages, and their edges to known URLs. On
    PostgreSQL that is most of the work, and it runs beside the other workers.
    """

    def __init__(self, db: Database, graph: Graph, owner: str, outcomes: list[Outcome]) -> None:
        self._db, self._graph, self._owner = db, graph, owner
        self._reaches = self._claims(outcomes)
        # The outcomes whose claim the owner still has. Others are dropped.
        self.kept = kept = [outcome for outcome in outcomes if outcome.task.id in self._reaches]
        now = db.now() if kept else 0
        replaced = [o for o in kept if o.task.old_status and (o.page or o.verdict == "skipped")]
        pages.forget(db, [outcome.task.id for outcome in replaced])
        pages.insert(db, kept, now)
        pages.touch(db, [outcome for outcome in kept if outcome.verdict == "unchanged"], now)
        self._pages = {outcome.task.id: outcome.page for outcome in kept if outcome.page}
        # The links of all these pages, one page after another, and the target of each.
        self._links = Links()
        for page in self._pages.values():
            self._links.extend(page.links)
        self._targets = graph.nodes.of(self._links.urls)
        self._edges_left: list[bool] | None = None
        if db.locks_late:
            self._edges_left = [not node.id for node in self._targets]
            self._insert_edges([not left for left in self._edges_left])

    def _claims(self, outcomes: list[Outcome]) -> dict[int, Reach]:
        rows = self._db.packed_batch(
            "f.id, f.depth, f.roles, f.redirects",
            "FROM batch CROSS JOIN frontier f WHERE f.id = batch.id AND f.owner = :owner",
            "id:int",
            singles(outcome.task.id for outcome in outcomes),
            owner=self._owner,
        )
        return {id: Reach(*reach) for id, *reach in rows}

    def save(self, serial: int, now: float) -> None:
        """The caller has checked, under the lock, that the owner has not been retired."""
        db, graph = self._db, self._graph
        if db.locks_late:
            # Others may have added those URLs, or found a shorter way to these pages.
            self._reaches = self._claims(self.kept)
            graph.nodes.look_up()
        _end_claims(db, self.kept, serial, now)
        found_twin = self._note_twins()
        self._offer_links()
        self._insert_edges(self._edges_left)
        graph.settle()
        if found_twin:
            graph.rejudge()

    def _note_twins(self) -> bool:
        scope = self._graph.admission.scope
        starts = [page for id, page in self._pages.items() if self._reaches[id].roles & Role.START]
        targets = [link.url for page in starts for link in page.links if link.kind == "redirect"]
        if found := [target for target in targets if scope.add_twin(host_of(target))]:
            record.update(self._db, twins=scope.twins)
        return bool(found)

    def _offer_links(self) -> None:
        graph, end = self._graph, 0
        budgets = TrapBudgets(self._db, graph, self._pages.values())
        for id, page in self._pages.items():
            vouched = budgets.allows(page, self._targets[end : end + len(page.links)])
            for kind, nofollow, count in page.links.runs():
                reach = graph.admission.follow(self._reaches[id], kind, nofollow, vouched)
                graph.offer(self._targets[end : (end := end + count)], reach)
        budgets.save()

    def _insert_edges(self, chosen: list[bool] | None) -> None:
        sources: list[int] = []
        positions: list[int] = []
        for id, page in self._pages.items():
            sources += [id] * len(page.links)
            positions += range(len(page.links))
        targets = [node.id for node in self._targets]
        columns = [sources, positions, targets, *self._links.columns[1:]]
        self._db.run_columns(
            """INSERT INTO edges SELECT source, position, target, kind, nullif(text, ''),
                nullif(fragment, ''), nofollow FROM batch""",
            "source:int position:int target:int kind:text text:text fragment:text nofollow:int",
            columns if chosen is None else [list(compress(column, chosen)) for column in columns],
        )


def _end_claims(db: Database, outcomes: list[Outcome], serial: int, now: float) -> None:
    db.run_batch(
        """UPDATE frontier SET owner = NULL, crashes = 0, state = b.state, reason = b.reason,
            detail = b.detail, attempts = b.attempts, due_at = b.due_at, error = b.error,
            deferrals = b.deferrals,
            status = CASE WHEN b.state = 'pending' THEN frontier.status ELSE b.status END,
            serial = CASE WHEN b.state IN ('done', 'failed') THEN :serial END
        FROM batch b WHERE frontier.id = b.id""",
        """id:int state:text reason:text detail:text attempts:int due_at:real error:text status:int
        deferrals:int""",
        [
            (
                o.task.id,
                _STATES.get(o.verdict, o.verdict),
                o.reason,
                o.detail,
                o.task.attempts + (o.verdict not in ("skipped", "outage", "deferred")),
                now + o.wait if o.verdict in ("retry", "deferred") else None,
                o.error,
                o.status,
                o.task.deferrals + 1 if o.verdict == "deferred" else o.task.deferrals,
            )
            for o in outcomes
        ],
        serial=serial,
    )
    hosts.wake(db, {outcome.task.host_id for outcome in outcomes if outcome.verdict == "outage"})
    db.run_batch(
        "INSERT INTO failures SELECT * FROM batch",
        "id:int attempt:int failed_at:real error:text",
        [
            (o.task.id, o.task.attempts + 1, now, o.error)
            for o in outcomes
            if o.verdict in ("retry", "failed")
        ],
    )
