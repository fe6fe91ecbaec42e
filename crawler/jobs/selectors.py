"""Applies selectors to the pages that a crawl has stored."""

from collections.abc import Iterator, Mapping
from typing import Any

from crawler.analyze.records import Items
from crawler.config.load import build_settings
from crawler.errors import CrawlerError, SettingsError
from crawler.helpers import in_helpers
from crawler.parse.extract import ExtractingParser
from crawler.store import pages, queries, record
from crawler.store.connect import exclusive_use, open_crawl
from crawler.store.database import Database

_PAGES_AT_ONCE = 50
# A page's id, encoding and body.
_Page = tuple[int, str | None, bytes]


class _ValueFinder:
    """Runs in the helpers."""

    def __init__(self, selectors: Mapping[str, str]) -> None:
        self._selectors = selectors

    def __call__(self, batch: list[_Page]) -> dict[int, dict[str, list[str]]]:
        parser = ExtractingParser(self._selectors)
        return {id: parser.values_in(body, encoding) for id, encoding, body in batch}


def extract_again(db: Database, selectors: Mapping[str, str], processes: int = 1) -> bool:
    """For `extract`, in a write transaction. False if some page has no body to read."""
    found = queries.html_pages(db)
    if not all(page.has_body for page in found):
        return False
    encodings = {page.id: page.encoding for page in found}
    ids = list(encodings)

    def batches() -> Iterator[list[_Page]]:
        for start in range(0, len(ids), _PAGES_AT_ONCE):
            bodies = queries.bodies(db, ids[start : start + _PAGES_AT_ONCE])
            yield [(id, encodings[id], body) for id, body in bodies]

    processes = processes if len(ids) > _PAGES_AT_ONCE else 1
    with in_helpers(_ValueFinder(selectors), batches(), processes) as results:
        for values in results:
            pages.replace_values(db, values)
    return True


def set_selectors(database: str, values: Mapping[str, Any], processes: int) -> None:
    """Replace a stored crawl's `extract` and `items` with those among these settings."""
    given = {name: values[name] for name in ("extract", "items") if name in values}
    settings = build_settings(given)
    # Both refuse a bad selector.
    ExtractingParser(settings.extract)
    Items(settings.items)
    with open_crawl(database) as db, exclusive_use(database), db.write():
        stored = record.read(db).settings
        new = stored | settings.model_dump(include=set(given))
        if not (new["extract"] or new.get("items") or given):
            raise SettingsError("give selectors: --extract NAME=SELECTOR, or --config with `items`")
        is_changed = new["extract"] != stored["extract"]
        if is_changed and not extract_again(db, settings.extract, processes):
            raise CrawlerError("the crawl kept no bodies; give the selectors to `crawler refresh`")
        record.update(db, settings=new)
