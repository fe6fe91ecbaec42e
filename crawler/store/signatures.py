"""The stored evidence of traps."""

from collections.abc import Iterable

from crawler.model import Page, Role
from crawler.store.database import Database, singles
from crawler.store.graph import Graph
from crawler.store.nodes import Node


class TrapBudgets:
    """Counts, for each signature, the pages that added new URLs."""

    def __init__(self, db: Database, graph: Graph, pages: Iterable[Page]) -> None:
        self._db, self._graph = db, graph
        rows = db.packed_batch(
            "s.digest, s.pages",
            "FROM batch CROSS JOIN signatures s WHERE s.digest = batch.digest",
            "digest:text",
            singles({page.signature.digest for page in pages if page.signature}),
        )
        self._stored = {digest: count for digest, count in rows}
        self._changed: dict[str, int] = {}

    def allows(self, page: Page, targets: list[Node]) -> bool:
        if not page.signature or all(node.roles & Role.VOUCHED for node in targets):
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
