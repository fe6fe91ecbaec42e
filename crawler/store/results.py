"""Stores a batch of outcomes: pages, their edges and the URLs that they lead to."""

from collections.abc import Callable
from itertools import chain
from operator import itemgetter

from crawler.model import Outcome, Role
from crawler.policy.admission import Reach
from crawler.store import hosts, pages, record
from crawler.store.database import Database, singles
from crawler.store.graph import Graph
from crawler.store.signatures import TrapBudgets
from crawler.urls import host_of

_STATES = {"unchanged": "done", "retry": "pending", "outage": "pending"}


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
        links = chain(*(page.parsed.links for page in self._pages.values()))
        graph.trim()
        self._unknown = graph.look_up(set(map(itemgetter(0), links)))
        if db.locks_late:
            self._insert_edges(lambda url: url not in self._unknown)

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
        unknown = self._unknown
        if db.locks_late:
            # Others may have added those URLs, or found a shorter way to these pages.
            self._reaches, unknown = self._claims(self.kept), graph.look_up(unknown)
        graph.add(unknown)
        _end_claims(db, self.kept, serial, now)
        found_twin = self._note_twins()
        self._offer_links()
        self._insert_edges(self._unknown.__contains__ if db.locks_late else None)
        graph.settle()
        if found_twin:
            graph.rejudge()

    def _note_twins(self) -> bool:
        scope = self._graph.admission.scope
        starts = [page for id, page in self._pages.items() if self._reaches[id].roles & Role.START]
        targets = [
            link.url for page in starts for link in page.parsed.links if link.kind == "redirect"
        ]
        if found := [target for target in targets if scope.add_twin(host_of(target))]:
            record.update(self._db, twins=scope.twins)
        return bool(found)

    def _offer_links(self) -> None:
        graph = self._graph
        nodes, follow = graph.nodes, graph.admission.follow
        budgets = TrapBudgets(self._db, graph, self._pages.values())
        for id, page in self._pages.items():
            vouched = budgets.allows(page)
            last_kind, last_nofollow = "", 0
            for url, kind, _, _, nofollow in page.parsed.links:
                if kind != last_kind or nofollow != last_nofollow:
                    last_kind, last_nofollow = kind, nofollow
                    depth, roles, _ = reach = follow(self._reaches[id], kind, nofollow, vouched)
                node = nodes[url]
                if depth < node.depth or roles & ~node.roles or node.redirects:
                    graph.offer(url, node, reach)
        budgets.save()

    def _insert_edges(self, only: Callable[[str], bool] | None) -> None:
        nodes = self._graph.nodes
        self._db.run_batch(
            """INSERT INTO edges SELECT source, position, target, kind, nullif(text, ''),
                nullif(fragment, ''), nofollow FROM batch""",
            "source:int position:int target:int kind:text text:text fragment:text nofollow:int",
            [
                # Python's sqlite3 takes three times as long to bind None as a string.
                (id, position, nodes[url].id, kind, text or "", fragment or "", nofollow)
                for id, page in self._pages.items()
                for position, (url, kind, text, fragment, nofollow) in enumerate(page.parsed.links)
                if not only or only(url)
            ],
        )


def _end_claims(db: Database, outcomes: list[Outcome], serial: int, now: float) -> None:
    db.run_batch(
        """UPDATE frontier SET owner = NULL, crashes = 0, state = b.state, reason = b.reason,
            detail = b.detail, attempts = b.attempts, due_at = b.due_at, error = b.error,
            status = CASE WHEN b.state = 'pending' THEN frontier.status ELSE b.status END,
            serial = CASE WHEN b.state IN ('done', 'failed') THEN :serial END
        FROM batch b WHERE frontier.id = b.id""",
        "id:int state:text reason:text detail:text attempts:int due_at:real error:text status:int",
        [
            (
                o.task.id,
                _STATES.get(o.verdict, o.verdict),
                o.reason,
                o.detail,
                o.task.attempts + (o.verdict not in ("skipped", "outage")),
                now + o.wait if o.verdict == "retry" else None,
                o.error,
                o.status,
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
