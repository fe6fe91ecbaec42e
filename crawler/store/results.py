"""Stores a batch of outcomes: pages, their edges and the URLs that they lead to."""

import json
from collections.abc import Collection
from itertools import chain
from operator import itemgetter

from crawler.model import Outcome, Page, Role
from crawler.policy.admission import Reach
from crawler.store import hosts, record
from crawler.store.database import Database, Row, singles
from crawler.store.graph import Graph
from crawler.urls import host_of

_STATES = {"unchanged": "done", "retry": "pending", "outage": "pending"}
_PAGE_COLUMNS = """id:int status:int content_type:text encoding:text title:text size:int
    content_hash:text canonical:text noindex:int nofollow:int location:text in_scope:int
    headers:text etag:text last_modified:text fetched_at:real elapsed_ms:int"""
_EDGE_COLUMNS = "source:int position:int target:int kind:text text:text fragment:text nofollow:int"


def save(
    db: Database, graph: Graph, owner: str, outcomes: Collection[Outcome], serial: int, now: float
) -> list[Outcome]:
    """Returns the outcomes that were stored: those whose claim the owner still had."""
    reaches = {
        id: Reach(*reach)
        for id, *reach in db.packed_batch(
            "f.id, f.depth, f.roles, f.redirects",
            "FROM batch CROSS JOIN frontier f WHERE f.id = batch.id AND f.owner = :owner",
            "id:int",
            singles(outcome.task.id for outcome in outcomes),
            owner=owner,
        )
    }
    kept = [outcome for outcome in outcomes if outcome.task.id in reaches]
    _end_claims(db, kept, serial, now)
    replaced = [o for o in kept if o.task.old_status and (o.page or o.verdict == "skipped")]
    forget_pages(db, [outcome.task.id for outcome in replaced])
    answers = [(outcome, outcome.page) for outcome in kept if outcome.page]
    _insert_pages(db, answers, now)
    _touch_unchanged(db, [outcome for outcome in kept if outcome.verdict == "unchanged"], now)
    pages = [(outcome.task.id, reaches[outcome.task.id], page) for outcome, page in answers]
    found_twin = _note_twins(db, graph, pages)
    _insert_edges(db, graph, pages)
    graph.settle()
    if found_twin:
        graph.rejudge()
    return kept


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


def forget_pages(db: Database, ids: Collection[int], keep_answer: bool = False) -> None:
    parts = {"edges": "source_id", "anchors": "page_id", "extractions": "page_id"}
    for table, key in (parts if keep_answer else parts | {"pages": "id"}).items():
        sql = f"DELETE FROM {table} WHERE {key} IN (SELECT id FROM batch)"
        db.run_batch(sql, "id:int", singles(ids))


def _insert_pages(db: Database, answers: list[tuple[Outcome, Page]], now: float) -> None:
    pages: list[Row] = []
    anchors: list[Row] = []
    values: list[Row] = []
    for outcome, page in answers:
        id, parsed = outcome.task.id, page.parsed
        pages.append(
            (
                *(id, outcome.status, page.media_type, parsed.encoding, parsed.title, page.size),
                *(page.content_hash, parsed.canonical, int(parsed.noindex), int(parsed.nofollow)),
                *(page.location, int(page.in_scope), page.headers, page.etag, page.last_modified),
                *(now, round(outcome.elapsed * 1000)),
            )
        )
        if parsed.anchors is not None:
            anchors.append((id, json.dumps(parsed.anchors)))
        for name, found in parsed.values.items():
            values += [(id, name, position, value) for position, value in enumerate(found)]
    db.run_batch("INSERT INTO pages SELECT * FROM batch", _PAGE_COLUMNS, pages)
    db.run_batch("INSERT INTO anchors SELECT * FROM batch", "id:int names:text", anchors)
    columns = "id:int name:text position:int value:text"
    db.run_batch("INSERT INTO extractions SELECT * FROM batch", columns, values)
    db.run_batch(
        "INSERT INTO bodies SELECT * FROM batch WHERE true ON CONFLICT DO NOTHING",
        "content_hash:text data:blob",
        [(page.content_hash, page.compressed) for _, page in answers if page.compressed],
    )


def _touch_unchanged(db: Database, outcomes: list[Outcome], now: float) -> None:
    db.run_batch(
        """UPDATE pages SET fetched_at = :now, etag = batch.etag, last_modified = batch.modified
        FROM batch WHERE pages.id = batch.id""",
        "id:int etag:text modified:text",
        [(o.task.id, o.task.etag, o.task.last_modified) for o in outcomes],
        now=now,
    )


def _note_twins(db: Database, graph: Graph, pages: list[tuple[int, Reach, Page]]) -> bool:
    scope = graph.admission.scope
    targets = [p.location for _, reach, p in pages if p.location and reach.roles & Role.START]
    if found := [target for target in targets if scope.add_twin(host_of(target))]:
        record.update(db, twins=scope.twins)
    return bool(found)


def _insert_edges(db: Database, graph: Graph, pages: list[tuple[int, Reach, Page]]) -> None:
    graph.load(set(map(itemgetter(0), chain(*(page.parsed.links for _, _, page in pages)))))
    nodes, follow = graph.nodes, graph.admission.follow
    budgets = _TrapBudgets(db, graph, [page for _, _, page in pages])
    rows: list[Row] = []
    for source, source_reach, page in pages:
        vouched = budgets.allows(page)
        last_kind, last_nofollow = "", 0
        for position, (url, kind, text, fragment, nofollow) in enumerate(page.parsed.links):
            if kind != last_kind or nofollow != last_nofollow:
                last_kind, last_nofollow = kind, nofollow
                depth, roles, _ = reach = follow(source_reach, kind, nofollow, vouched)
            node = nodes[url]
            if depth < node.depth or roles & ~node.roles or node.redirects:
                graph.offer(url, node, reach)
            # Python's sqlite3 takes three times as long to bind None as a string.
            rows.append((source, position, node.id, kind, text or "", fragment or "", nofollow))
    db.run_batch(
        """INSERT INTO edges SELECT source, position, target, kind, nullif(text, ''),
            nullif(fragment, ''), nofollow FROM batch""",
        _EDGE_COLUMNS,
        rows,
    )
    budgets.save()


class _TrapBudgets:
    """Counts, for each signature, the pages that added new URLs."""

    def __init__(self, db: Database, graph: Graph, pages: list[Page]) -> None:
        self._db, self._graph = db, graph
        rows = db.packed_batch(
            "s.digest, s.pages",
            "FROM batch CROSS JOIN signatures s WHERE s.digest = batch.digest",
            "digest:text",
            singles({page.signature.digest for page in pages if page.signature}),
        )
        self._stored = {digest: count for digest, count in rows}
        self._changed: dict[str, int] = {}

    def allows(self, page: Page) -> bool:
        nodes = self._graph.nodes
        if not page.signature or all(nodes[k.url].roles & Role.VOUCHED for k in page.parsed.links):
            return True
        digest, limit = page.signature
        count = self._changed.get(digest) or self._stored.get(digest, 0)
        if count >= getattr(self._graph.admission.settings, limit):
            return False
        self._changed[digest] = count + 1
        return True

    def save(self) -> None:
        self._db.run_batch(
            """INSERT INTO signatures SELECT * FROM batch WHERE true
            ON CONFLICT (digest) DO UPDATE SET pages = excluded.pages""",
            "digest:text pages:int",
            list(self._changed.items()),
        )


def retry_cookie_loops(db: Database, outcomes: Collection[Outcome], longest: int) -> None:
    """A redirect loop on a site that sets cookies gets one more try: it may be a cookie check."""
    for outcome in outcomes:
        if not (outcome.page and outcome.page.location) or outcome.task.roles & Role.BOUNCED:
            continue
        hops = db.rows(
            """WITH RECURSIVE chain (id, hops) AS (
                SELECT CAST(:start AS BIGINT), 0 UNION ALL
                SELECT e.target_id, hops + 1 FROM chain JOIN edges e ON e.source_id = chain.id
                WHERE e.kind = 'redirect' AND hops < :longest AND (hops = 0 OR chain.id <> :start)
            ) SELECT id FROM chain WHERE hops > 0""",
            start=outcome.task.id,
            longest=longest,
        )
        if any(id == outcome.task.id for (id,) in hops):
            untried = f"state = 'done' AND roles & {Role.BOUNCED} = 0"
            requeue(db, [id for (id,) in hops], untried, Role.BOUNCED)


def requeue(db: Database, ids: Collection[int], condition: str = "true", role: int = 0) -> None:
    """Have URLs that were done or failed fetched again, whatever their last answer was."""
    rows = db.packed_batch(
        "f.id, f.host_id",
        f"""FROM batch CROSS JOIN frontier f
        WHERE f.id = batch.id AND state IN ('done', 'failed') AND {condition}""",
        "id:int",
        singles(ids),
    )
    chosen = "id IN (SELECT id FROM batch)"
    for sql in (
        f"""UPDATE frontier SET state = 'pending', attempts = 0, crashes = 0, error = NULL,
            serial = NULL, roles = roles | {role} WHERE {chosen}""",
        """UPDATE hosts SET has_work = 1, taken = taken - counts.urls
        FROM (SELECT host_id, count(*) AS urls FROM batch GROUP BY host_id) counts
        WHERE hosts.id = counts.host_id""",
    ):
        db.run_batch(sql, "id:int host_id:int", rows)
