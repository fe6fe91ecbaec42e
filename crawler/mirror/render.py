"""Makes the files for stored pages, on all cores."""

import hashlib
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from crawler.files import staged_file
from crawler.helpers import in_helpers
from crawler.mirror.convert import Converter
from crawler.mirror.plan import Order
from crawler.store import queries
from crawler.store.connect import connect

_CHUNK = 100


@dataclass
class Renderer:
    database: str
    staging: Path
    converter: Converter | None

    def __call__(self, orders: list[Order]) -> list[tuple[Order, str]]:
        """Stage each file that would differ from the one in place. Returns their digests."""
        done = []
        with connect(self.database) as db:
            by_id = {order.page_id: order for order in orders}
            pages = queries.entries_by_id(db, by_id)
            for id, content in queries.bodies(db, list(by_id)):
                order, page = by_id[id], pages[id]
                if self.converter:
                    content = self.converter.convert(page, content, order.path)
                digest = hashlib.sha256(content).hexdigest()
                staged = staged_file(self.staging, id, digest)
                if digest == order.in_place:
                    # A kill may have left half of it here.
                    staged.unlink(missing_ok=True)
                else:
                    staged.write_bytes(content)
                done.append((order, digest))
        return done


def rendering(
    renderer: Renderer, orders: list[Order], processes: int
) -> AbstractContextManager[Iterator[list[tuple[Order, str]]]]:
    """Gives the results in batches. It forks on entry, so no database may be open then."""
    chunks = [orders[start : start + _CHUNK] for start in range(0, len(orders), _CHUNK)]
    return in_helpers(renderer, chunks, processes if len(chunks) > 1 else 1)
