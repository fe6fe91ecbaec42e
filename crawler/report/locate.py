"""Finds the line and the spelling of links in a page's stored body."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from w3lib.encoding import to_unicode

from crawler.model import HTML_TYPES
from crawler.parse.markup import Replacer, base_hrefs, rewrite_css, rewrite_html
from crawler.parse.resolver import Resolver, base_url
from crawler.store.queries import Entry
from crawler.urls import drop_parameters, without_password

# A URL, and a fragment unless any will do.
Wanted = tuple[str, str | None]
_MOST_SEARCHES = 100
# Between these, what looks like a tag is none.
_INERT = (("<!--", "-->"), ("<script", "</script"), ("<textarea", "</textarea"))


class Place(NamedTuple):
    """Where a link stands in its page, and how it is spelled there."""

    line: int
    href: str


class _Hit(NamedTuple):
    """A wanted link at a position in the text."""

    position: int
    wanted: Wanted
    href: str


def locate(
    page: Entry, body: bytes, wanted: Collection[Wanted], ignored_params: list[str]
) -> dict[Wanted, list[Place]]:
    is_html = page.content_type in HTML_TYPES
    if not is_html and page.content_type != "text/css":
        return {}
    encoding = page.encoding or "utf-8"
    text = to_unicode(body, encoding)
    if is_html:
        rewrite: Callable[[str, Replacer, int], str] = rewrite_html
        resolver = Resolver(base_url(page.url, base_hrefs(text)), encoding)
    else:
        rewrite = rewrite_css
        resolver = Resolver(page.url)
    hits: list[_Hit] = []

    def note(href: str, position: int) -> None:
        url, fragment = resolver(href)
        if not url:
            return
        if ignored_params:
            url = drop_parameters(url, ignored_params)
        for key in ((url, None), (url, fragment)):
            if key in wanted:
                hits.append(_Hit(position, key, href))

    # A link nearly always spells out its target's name, so only those tags need be read.
    if is_html:
        for start, end in _tags_that_mention(text, wanted):
            rewrite(text[start:end], note, start)
    if len({hit.wanted for hit in hits}) < len(wanted):
        hits.clear()
        rewrite(text, note, 0)
    return _places(text, hits)


def _places(text: str, hits: list[_Hit]) -> dict[Wanted, list[Place]]:
    found: dict[Wanted, dict[Place, None]] = {}
    line = 1
    counted_to = 0
    for hit in sorted(hits, key=lambda hit: hit.position):
        line += text.count("\n", counted_to, hit.position)
        counted_to = hit.position
        found.setdefault(hit.wanted, {})[Place(line, without_password(hit.href))] = None
    return {key: list(places) for key, places in found.items()}


def _tags_that_mention(text: str, wanted: Collection[Wanted]) -> set[tuple[int, int]]:
    """The start and end of each. Empty if reading the whole page is quicker."""
    if len(wanted) > _MOST_SEARCHES:
        return set()
    tags: set[tuple[int, int]] = set()
    searches = len(wanted)
    for url, fragment in wanted:
        last_segment = url.partition("?")[0].rstrip("/").rpartition("/")[2]
        name = fragment or last_segment
        position = text.find(name)
        while position >= 0:
            searches += 1
            if searches > _MOST_SEARCHES:
                return set()
            start = max(0, text.rfind("<", 0, position))
            if not _is_inert(text, start):
                tags.add((start, text.find(">", position) + 1))
            position = text.find(name, position + 1)
    return tags


def _is_inert(text: str, tag_start: int) -> bool:
    if text.startswith("<!--", tag_start):
        return True
    for opening, closing in _INERT:
        opened = text.rfind(opening, 0, tag_start)
        if opened >= 0 and text.find(closing, opened, tag_start) < 0:
            return True
    return False
