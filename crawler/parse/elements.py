"""What one element other than <a> means to a crawler."""

from typing import NamedTuple

from crawler.parse.attributes import attribute_urls, is_nofollow
from crawler.parse.scan import Element, has_directives

LONGEST_LINK_TEXT = 200
_LONGEST_CACHED, _MOST_CACHED = 1000, 4000


class Meaning(NamedTuple):
    # Each href, with its kind of edge.
    hrefs: tuple[tuple[str, str], ...]
    text: str | None
    nofollow: int
    base: str | None
    canonical: str | None
    directives: str | None
    is_password: bool


def _read(element: Element) -> Meaning | None:
    tag, *pairs = element
    attributes = dict(pairs)
    rel, href = attributes.get("rel", ""), attributes.get("href")
    # A browser that runs scripts ignores a refresh in <noscript>, so that one is a mere link.
    hrefs = tuple(
        (span.href, "link" if tag == "noscript meta" else span.kind)
        for _, span in attribute_urls(tag.removeprefix("noscript "), attributes)
    )
    for_robots = tag == "meta" and has_directives(attributes)
    meaning = Meaning(
        hrefs,
        attributes.get("alt", "")[:LONGEST_LINK_TEXT] or None,
        is_nofollow(rel),
        href if tag == "base" else None,
        href if tag == "link" and "canonical" in rel.lower().split() else None,
        attributes.get("content") if for_robots else None,
        tag == "input" and attributes.get("type", "").lower() == "password",
    )
    return meaning if hrefs or meaning[3:] != (None, None, None, False) else None


_cache: dict[Element, Meaning | None] = {}


def meaning_of(element: Element) -> Meaning | None:
    """None if it means nothing. A site's pages share most of these elements, hence the cache."""
    try:
        return _cache[element]
    except KeyError:
        meaning = _read(element)
    if len(_cache) > _MOST_CACHED:
        _cache.clear()
    if len(repr(element)) < _LONGEST_CACHED:
        _cache[element] = meaning
    return meaning
