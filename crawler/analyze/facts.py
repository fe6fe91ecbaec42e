"""The parts that an audit reads: what a page's markup declares, and how its text measures."""

import hashlib
import heapq
import json
import zlib
from collections.abc import Iterable, Iterator

from lxml import etree

from crawler.analyze.page import Part, Row, StoredPage
from crawler.model import SKETCH_SIZE, PageFacts
from crawler.parse.tree import Element, is_in_drawing
from crawler.parse.visible import line_of
from crawler.urls import without_password

_MOST_LISTED = 20
_MOST_HEADINGS = 100
_LONGEST_TEXT = 1000
_HEADINGS = ("h1", "h2", "h3")
_NAME_ATTRIBUTES = ("aria-label", "aria-labelledby", "title")
_GIVES_A_NAME = etree.XPath("boolean(.//*[normalize-space(@alt) or @aria-label or @title])")
# The sketch of a text is made from this many of its shingles: those with the lowest hashes.
_SHINGLES_KEPT = 8 * SKETCH_SIZE
_LEAST_WORDS_FOR_A_SKETCH = 20


class Facts(Part):
    """What the whole page says about itself."""

    name = "page_facts"

    def rows(self, page: StoredPage) -> Iterator[Row]:
        root = page.tree.root
        facts = PageFacts(language=root.get("lang") or root.get("xml:lang") or None)
        facts.titles = sum(not is_in_drawing(title) for title in root.iter("title"))
        for meta in root.iter("meta"):
            _read_meta(facts, meta)
        for link in root.iter("link"):
            _read_link(facts, page, link)
        headings = zip(range(_MOST_HEADINGS), root.iter(_HEADINGS), strict=False)
        facts.headings = [(int(str(h.tag)[1]), line_of(h)[:_LONGEST_TEXT]) for _, h in headings]
        facts.has_h1 = next(root.iter("h1"), None) is not None
        unnamed = (image for image in root.iter("img") if _lacks_alt(image))
        facts.images_without_alt = _urls(page, (image.get("src", "") for image in unnamed))
        empty = (link for link in root.iter("a") if not (link.text or "").strip())
        facts.empty_links = _urls(page, (a.get("href", "") for a in empty if _is_empty(a)))
        yield {
            "description": next(filter(None, facts.descriptions), None),
            "language": facts.language,
            "headings": json.dumps(facts.headings),
            "hreflang": json.dumps(facts.hreflang),
            "facts": json.dumps(vars(facts)),
        }


def _read_meta(facts: PageFacts, meta: Element) -> None:
    name = meta.get("name", "").strip().lower()
    if name == "description" and len(facts.descriptions) < _MOST_LISTED:
        facts.descriptions.append(" ".join(meta.get("content", "").split())[:_LONGEST_TEXT])
    elif name == "viewport":
        facts.has_viewport = True


def _read_link(facts: PageFacts, page: StoredPage, link: Element) -> None:
    rels = link.get("rel", "").lower().split()
    language = link.get("hreflang") if "alternate" in rels else None
    if "canonical" not in rels and language is None:
        return
    url, _ = page.resolver(link.get("href", ""))
    if url and language is not None:
        facts.hreflang.append((language.strip()[:_LONGEST_TEXT], url))
    elif url and url not in facts.canonicals[:_MOST_LISTED]:
        facts.canonicals.append(url)


def _is_decoration(element: Element) -> bool:
    return element.get("aria-hidden") == "true" or element.get("role") in ("presentation", "none")


def _has_name(element: Element) -> bool:
    return any(element.get(name, "").strip() for name in _NAME_ATTRIBUTES)


def _lacks_alt(image: Element) -> bool:
    """An empty alt is right for a picture that only decorates."""
    return image.get("alt") is None and not (_is_decoration(image) or _has_name(image))


def _is_empty(link: Element) -> bool:
    if not link.get("href") or any(text.strip() for text in link.itertext()):
        return False
    return not (_has_name(link) or _is_decoration(link) or _GIVES_A_NAME(link))


def _urls(page: StoredPage, hrefs: Iterable[str]) -> list[str]:
    """A link within the page stays as it is written, so that it is the same on every page."""
    found = (href if href.startswith("#") else page.resolver(href)[0] for href in hrefs if href)
    return list(map(without_password, dict.fromkeys(filter(None, found))))[:_MOST_LISTED]


class TextFacts(Part):
    """The length of the main text, and what finds its copies."""

    name = "text_facts"
    reads_content = True

    def rows(self, page: StoredPage) -> Iterator[Row]:
        words = page.words.encode().split()
        yield {
            "words": len(words),
            "text_hash": hashlib.sha256(page.text.encode()).hexdigest(),
            "sketch": json.dumps(_sketch(words)),
        }


def _sketch(words: list[bytes]) -> list[int]:
    """MinHash with one permutation: two texts agree as far as they share word triples."""
    if len(words) < _LEAST_WORDS_FOR_A_SKETCH:
        return []
    codes = list(map(zlib.crc32, words))
    # Unlike that of text, Python's hash of numbers is the same in every process.
    shingles = set(map(hash, zip(codes, codes[1:], codes[2:], strict=False)))
    sketch = [0] * SKETCH_SIZE
    for shingle in reversed(heapq.nsmallest(_SHINGLES_KEPT, shingles)):
        rest, place = divmod(shingle, SKETCH_SIZE)
        sketch[place] = rest % 0xFFFFF + 1
    return sketch
