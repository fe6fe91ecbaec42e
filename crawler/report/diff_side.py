"""One of the two crawls in a diff. URLs on the site itself go by their paths."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from crawler.links import from_the_end
from crawler.model import HTML_TYPES
from crawler.parse.visible import visible_blocks
from crawler.store import queries
from crawler.store.database import Database
from crawler.store.queries import Entry, describe_fault
from crawler.urls import host_of, target_of


class Side:
    def __init__(self, db: Database, entries: Iterable[Entry], faults: dict[int, str]) -> None:
        self.db, self._faults = db, faults
        self._host = host_of(queries.main_origin(db) + "/")
        self.pages = {self.key(entry.url): entry for entry in entries}

    def key(self, url: str) -> str:
        return target_of(url) if "://" in url and host_of(url) == self._host else url

    def linked(self, key: str) -> Entry | None:
        entry = self.pages.get(key)
        return entry if entry and entry.state in ("done", "failed") else None

    @cached_property
    def _ends(self) -> dict[str, str | None]:
        hops = {key: self.key(page.location) for key, page in self.pages.items() if page.location}
        ends: dict[str, str | None] = dict.fromkeys(hops)
        for key in from_the_end(hops):
            ends[key] = ends.get(hops[key], hops[key])
        return ends

    def end_of(self, key: str) -> str | None:
        """Where its redirects lead; None for a loop."""
        return self._ends.get(key, key)

    def fault(self, key: str) -> str | None:
        page = self.pages.get(key)
        if not (page and page.reason == "unlinked"):
            return self._faults.get(page.id) if page else None
        # It is no longer judged as a link's target, but its last answer tells what became of it.
        if (end := self.end_of(key)) is None:
            return "redirect loop"
        last = self.pages.get(end, page)
        return self._faults.get(last.id) or describe_fault(last.status, last.error)

    def blocks(self, entry: Entry) -> Counter[str] | None:
        body = (
            queries.body(self.db, entry.content_hash) if entry.content_type in HTML_TYPES else None
        )
        return None if body is None else Counter(visible_blocks(body, entry.encoding))
