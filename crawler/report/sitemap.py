"""The `sitemap` export, by the rules of sitemaps.org."""

import re
from collections.abc import Iterable, Iterator
from email.utils import parsedate
from itertools import chain
from pathlib import Path
from urllib.parse import quote

from crawler.config.start import base_on
from crawler.errors import CrawlerError
from crawler.files import write_atomically
from crawler.model import HTML_TYPES
from crawler.report.exports import xml_text
from crawler.store import queries, record
from crawler.store.database import Database
from crawler.store.queries import Entry
from crawler.urls import origin_of, target_of

MOST_URLS = 50_000
_MOST_BYTES = 50_000_000
_LONGEST_URL = 2047


def _document(root: str, items: Iterable[str]) -> Iterator[str]:
    yield '<?xml version="1.0" encoding="UTF-8"?>\n'
    yield f'<{root} xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">\n'
    yield from items
    yield f"</{root}>\n"


def _is_indexable(entry: Entry) -> bool:
    # The first may be the error page, or a draft. To a search engine, a route is no page.
    if entry.is_from_folder or "#" in entry.url:
        return False
    own_page = entry.is_content and entry.in_scope and entry.content_type in HTML_TYPES
    return bool(own_page and not entry.noindex and entry.canonical in (None, entry.url))


def _item(entry: Entry) -> str | None:
    # Browsers send some characters as they are that RFC 3986 does not allow.
    target = quote(
        re.sub("%(?![0-9a-fA-F]{2})", "%25", target_of(entry.url)), safe="%/?:@!$&'()*+,;="
    )
    if len(url := origin_of(entry.url) + target) > _LONGEST_URL:
        return None
    date = parsedate(entry.last_modified)
    known = date and 1970 < date[0] < 9999 and 1 <= date[2] <= 31
    modified = f"<lastmod>{date[0]}-{date[1]:02}-{date[2]:02}</lastmod>" if date and known else ""
    return f"<url><loc>{xml_text(url)}</loc>{modified}</url>\n"


def _parts(db: Database) -> tuple[str, Iterator[list[str]]]:
    """A sitemap may list only one origin: it is the one with the most pages."""
    origin = queries.main_origin(db)

    def parts() -> Iterator[list[str]]:
        part: list[str] = []
        size = 0
        for entry in queries.entries(db):
            if _is_indexable(entry) and origin_of(entry.url) == origin and (item := _item(entry)):
                if len(part) == MOST_URLS or size + len(item) > _MOST_BYTES:
                    yield part
                    part, size = [], 0
                part.append(item)
                size += len(item)
        if not part:
            raise CrawlerError("this crawl has no indexable page to put in a sitemap")
        yield part

    return origin, parts()


def sitemap(db: Database, output: Path | None) -> Iterator[str]:
    """The sitemap; or for a large site its index, with the parts written beside `output`."""
    origin, parts = _parts(db)
    first, second = next(parts), next(parts, None)
    if second is None:
        return _document("urlset", first)
    if output is None:
        raise CrawlerError(f"over {MOST_URLS:,} pages need several sitemap files; give --output")
    base = base_on(origin, record.read(db).settings["folder_origin"])
    items = []
    for number, part in enumerate(chain([first, second], parts), 1):
        path = output.with_stem(f"{output.stem}-{number}")
        write_atomically(path, _document("urlset", part))
        items.append(f"<sitemap><loc>{xml_text(f'{base}/{quote(path.name)}')}</loc></sitemap>\n")
    return _document("sitemapindex", items)
