"""Finds the line and the spelling of links in a page's stored body."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from w3lib.encoding import to_unicode

from crawler.model import HTML_TYPES
from crawler.parse.markup import base_hrefs, rewrite_css, rewrite_html
from crawler.parse.resolver import Resolver, base_url
from crawler.store.queries import Entry
from crawler.urls import drop_parameters, without_password

# A URL, and a fragment unless any will do.
Wanted = tuple[str, str | None]
_MOST_MENTIONS = 100
_INERT = (("<!--", "-->"), ("<script", "</script"), ("<textarea", "</textarea"))


class Place(NamedTuple):
    line: int
    href: str


def locate(
    page: Entry, body: bytes, wanted: Collection[Wanted], ignored_params: list[str]
) -> dict[Wanted, list[Place]]:
    encoding = page.encoding or "utf-8"
    if page.content_type == "text/css":
        rewrite, resolver = rewrite_css, Resolver(page.url)
        text = to_unicode(body, encoding)
    elif page.content_type in HTML_TYPES:
        text = to_unicode(body, encoding)
        rewrite, resolver = rewrite_html, Resolver(base_url(page.url, base_hrefs(text)), encoding)
    else:
        return {}

    def search(stretches: Iterable[tuple[int, int]]) -> list[tuple[int, Wanted, str]]:
        hits: list[tuple[int, Wanted, str]] = []

        def note(href: str, position: int) -> None:
            url, fragment = resolver(href)
            if url:
                url = drop_parameters(url, ignored_params) if ignored_params else url
                keys = {(url, None), (url, fragment)}
                hits.extend((position, key, href) for key in keys if key in wanted)

        for start, end in stretches:
            rewrite(text[start:end], note, start)
        return sorted(hits, key=lambda hit: hit[0])

    # A link nearly always spells out its target's name, so only those tags need be read.
    hits = search(_tags_that_mention(text, wanted)) if rewrite is rewrite_html else []
    if len({key for _, key, _ in hits}) < len(wanted):
        hits = search([(0, len(text))])
    found: dict[Wanted, dict[Place, None]] = {}
    line, counted_to = 1, 0
    for position, key, href in hits:
        line += text.count("\n", counted_to, position)
        counted_to = position
        found.setdefault(key, {})[Place(line, without_password(href))] = None
    return {key: list(places) for key, places in found.items()}


def _tags_that_mention(text: str, wanted: Collection[Wanted]) -> set[tuple[int, int]]:
    """Empty if there are so many that reading the whole page is quicker."""
    tags: set[tuple[int, int]] = set()
    mentions = len(wanted)
    for url, fragment in wanted:
        name, position = fragment or url.partition("?")[0].rstrip("/").rpartition("/")[2], -1
        while mentions <= _MOST_MENTIONS and (position := text.find(name, position + 1)) >= 0:
            mentions += 1
            start = max(0, text.rfind("<", 0, position))
            if not any(_is_open(text, opening, closing, start) for opening, closing in _INERT):
                tags.add((start, text.find(">", position) + 1))
    return tags if mentions <= _MOST_MENTIONS else set()


def _is_open(text: str, opening: str, closing: str, position: int) -> bool:
    opened = text.rfind(opening, 0, position + len(opening) * (opening == "<!--"))
    return opened >= 0 and text.find(closing, opened, position) < 0
