"""Stores a batch of outcomes: pages, their edges and the URLs that they lead to."""

from itertools import compress
from typing import Any

from sqlalchemy import bindparam, select

from crawler.links import Links
from crawler.model import FetchedPage, Outcome, PageTask, Role
from crawler.policy.admission import Reach
from crawler.policy.scope import twin_of
from crawler.store import pages, record
from crawler.store.expressions import in_batch
from crawler.store.frontier import end_claims
from crawler.store.graph import Graph, KnownUrl
from crawler.store.payments import Visit, begin_visits, settle_accounts
from crawler.store.tables import edges, frontier
from crawler.urls import host_of

_CLAIMS = select(frontier.c.id, frontier.c.depth, frontier.c.roles, frontier.c.redirects).where(
    in_batch(frontier.c.id), frontier.c.owner == bindparam("worker")
)


class Results:
    """One batch on its way into one transaction: `store_pages`, take the write lock, `store_links`.

    The first step writes only what no other worker touches. On PostgreSQL that is most of the
    work, and it runs beside the other workers.
    """

    def __init__(self, graph: Graph, owner: str) -> None:
        self._db = graph.db
        self._graph = graph
        self._owner = owner
        # The outcomes whose claim the owner still has. Others are dropped.
        self.kept: list[Outcome[PageTask]] = []
        self._pages: dict[int, FetchedPage] = {}
        self._reaches: dict[int, Reach] = {}
        # The links of all these pages, one page after another, and the target of each.
        self._links = Links()
        self._targets: list[KnownUrl] = []
        # For each link, whether its edge is still to be stored. None stands for all.
        self._edges_left: list[bool] | None = None

    def find_targets(self, outcomes: list[Outcome[PageTask]]) -> None:
        """This part of `store_pages` only reads, so it can be done ahead of the transaction."""
        fetched = {outcome.task.id: outcome.page for outcome in outcomes if outcome.page}
        if fetched.keys() == self._pages.keys():
            return
        self._pages = fetched
        self._links = Links()
        for page in fetched.values():
            self._links.extend(page.links)
        self._targets = self._graph.find(self._links.urls)

    def store_pages(self, outcomes: list[Outcome[PageTask]]) -> None:
        self._read_claims(outcomes)
        self.kept = [outcome for outcome in outcomes if outcome.task.id in self._reaches]
        pages.store(self._db, self.kept)
        self.find_targets(self.kept)
        if self._db.locks_late:
            self._insert_edges([target.id is not None for target in self._targets])
            self._edges_left = [target.id is None for target in self._targets]

    def store_links(self, serial: int, now: float) -> None:
        """The caller has checked, under the lock, that the owner has not been retired."""
        if self._db.locks_late:
            # Others may have found a shorter way to these pages.
            self._read_claims(self.kept)
        self._graph.catch_up()
        end_claims(self._db, self.kept, serial, now)
        widened_hosts = self._follow_starts()
        settle_accounts(self._graph, self._offer_links(), serial)
        self._insert_edges(self._edges_left)
        self._graph.settle()
        self._graph.rejudge_hosts(widened_hosts)
        self._graph.let_waiting_go({outcome.task.host_id for outcome in self.kept})

    def _read_claims(self, outcomes: list[Outcome[PageTask]]) -> None:
        ids = [outcome.task.id for outcome in outcomes]
        rows = self._db.rows_for_batch(_CLAIMS, ids, worker=self._owner)
        self._reaches = {row.id: Reach(row.depth, row.roles, row.redirects) for row in rows}

    def _follow_starts(self) -> set[str]:
        """Returns the hosts on which the scope has grown."""
        scope = self._graph.admission.scope
        widened = set()
        for outcome in self.kept:
            url, page = outcome.task.url, outcome.page
            if not (page and self._reaches[outcome.task.id].roles & Role.START):
                continue
            if "redirect" in page.links.kinds and page.location:
                if scope.follow_start(url, page.location):
                    widened.add(host_of(page.location))
            elif page.status < 300 and page.parsed.login_form != "page" and scope.end_start(url):
                widened.add(host_of(url))
        if widened:
            record.update(self._db, **scope.detours._asdict())
        # Twins share their prefixes.
        return widened | set(map(twin_of, widened))

    def _offer_links(self) -> list[Visit]:
        graph = self._graph
        visits = begin_visits(self._db, self.kept)
        start = 0
        for visit in visits:
            page = visit.outcome.page
            source = self._reaches[visit.outcome.task.id]
            vouched = visit.vouches_for_all
            for kind, nofollow, count in page.links.runs() if page else ():
                targets = self._targets[start : start + count]
                start += count
                reach = graph.admission.follow(source, kind, nofollow, vouched)
                visit.new += graph.offer(targets, reach)
                if not vouched:
                    visit.unvouched += targets
            if page and visit.new:
                task = visit.outcome.task
                graph.note_referrer(visit.new, (page.location and task.referrer) or task.url)
        return visits

    def _insert_edges(self, chosen: list[bool] | None) -> None:
        sources: list[int] = []
        positions: list[int] = []
        for id, page in self._pages.items():
            sources += [id] * len(page.links)
            positions += range(len(page.links))
        columns: dict[str, list[Any]] = {
            "source_id": sources,
            "position": positions,
            "target_id": [target.id for target in self._targets],
            "kind": self._links.kinds,
            "text": self._links.texts,
            "fragment": self._links.fragments,
            "nofollow": self._links.nofollows,
        }
        if chosen is not None:
            columns = {name: list(compress(column, chosen)) for name, column in columns.items()}
        self._db.insert_columns(edges, columns, empty_as_null=("text", "fragment"))
