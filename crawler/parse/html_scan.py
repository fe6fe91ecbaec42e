"""Finds the elements of an HTML page that matter to a crawler.

A page of ordinary size is parsed into a tree, which lxml builds without calling back into
Python. A tree needs ten times the page's size and stops at 2,048 levels, so any other page is
scanned as a stream. Both ways give the same `Scan`.
"""

import codecs
import re
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, repeat
from typing import Any

from lxml import etree
from w3lib.encoding import html_encoding, to_unicode

from crawler.errors import Refused
from crawler.parse.attributes import URL_TAGS
from crawler.parse.css import CSS_URL_HINT
from crawler.parse.document import Document

TREE_LIMIT = 1 << 20
LONGEST_TEXT = 1000
OTHER_TAGS = URL_TAGS - {"a"} | {"base", "meta", "style", "title"}
_PIECE = 16 << 10
_MOST_VISIBLE_TEXT = 200_000
# libxml2 ignores </template> while a <div> inside it is open, so the scan renames it.
_TEMPLATE_END = re.compile("</template(?=[\t\n\f\r />])", re.IGNORECASE)
_VISIBLE_TEXT = etree.XPath("//text()[not(parent::script or parent::style)]", smart_strings=False)
_TREE_TAGS = ("template", *OTHER_TAGS)
_MAY_HAVE_STYLE_URL = re.compile(CSS_URL_HINT.encode())
_STREAM_TAGS = {*_TREE_TAGS, "a", "end-template", "svg", "noscript"}
_get: Any = etree._Element.get
_IDS = etree.XPath("/descendant::*/@id", smart_strings=False)
_STYLES = etree.XPath("/descendant::*/@style", smart_strings=False)
# One tree at a time bounds memory, and threads would only take turns on the core anyway.
_tree_lock = threading.Lock()
_large_page_lock = threading.Lock()
_tree_parser = etree.HTMLParser(
    encoding="utf-8", huge_tree=True, remove_comments=True, collect_ids=False
)
Attributes = tuple[tuple[str, str], ...]


@dataclass(slots=True)
class Scan:
    encoding: str
    # (href, rel) of each <a>, with the text of the first such link that has any.
    links: dict[tuple[str | None, str | None], str] = field(default_factory=dict)
    # Tag, attributes and content of the rest.
    others: list[tuple[str, Attributes, str]] = field(default_factory=list)
    anchors: list[str] = field(default_factory=list)
    styles: list[str] = field(default_factory=list)
    text: str = ""

    def add_other(self, tag: str, attributes: Attributes, text: str, inside: str) -> None:
        if tag == "meta" and inside == "noscript":
            tag = "noscript meta"
        if tag != "title" or inside != "svg":
            self.others.append((tag, attributes, text))


def scan_html(document: Document) -> Scan:
    head = document.read_head(TREE_LIMIT)
    encoding = html_encoding(document.content_type, head, url=document.url)
    if len(head) < TREE_LIMIT:
        with _tree_lock:
            scan = _scan_tree(to_unicode(head, encoding).encode(), encoding, document)
        if scan:
            return scan
    # Large pages take turns to bound memory, but none waits long for one that arrives slowly.
    has_turn = len(head) >= TREE_LIMIT and _large_page_lock.acquire(timeout=1)
    try:
        return _scan_stream(chain([head], document.chunks), encoding, document)
    finally:
        if has_turn:
            _large_page_lock.release()


def _scan_tree(markup: bytes, encoding: str, document: Document) -> Scan | None:
    root: Any = etree.fromstring(markup, _tree_parser)
    if root is None or root.getnext() is not None or _tree_parser.error_log.filter_from_fatals():
        return None
    scan = Scan(encoding, anchors=_IDS(root))
    head = next(root.iterchildren("head"), None)
    for element in root.iter(_TREE_TAGS):
        tag, inside = element.tag, ""
        if tag == "template":
            return None
        if tag in ("meta", "title") and element.getparent() is not head:
            inside = next(element.iterancestors("svg", "noscript"), root).tag
        scan.add_other(tag, tuple(element.items()), element.text or "", inside)
    # A page has a hundred links for each other element, so `map` walks them, and not Python.
    elements = list(root.iter("a"))
    hrefs, rels, names = (map(_get, elements, repeat(name)) for name in (b"href", b"rel", b"name"))
    scan.anchors += filter(None, names)
    links, text_at = scan.links, scan.links.get
    for key, element in zip(zip(hrefs, rels, strict=True), elements, strict=True):
        if not text_at(key):
            links[key] = _text_of(element) if len(element) else element.text or ""
    if _MAY_HAVE_STYLE_URL.search(markup):
        scan.styles = _STYLES(root)
    if document.wants_text:
        scan.text = " ".join(_VISIBLE_TEXT(root))[:_MOST_VISIBLE_TEXT]
    return scan


def _text_of(element: Any) -> str:
    child = element[0]
    if len(element) == 1 and not len(child):
        return f"{element.text or ''}{child.text or ''}{child.tail or ''}"
    return etree.tostring(element, method="text", encoding=str, with_tail=False)


class _StreamTarget:
    """Receives lxml's parser events."""

    def __init__(self, scan: Scan, wants_text: bool) -> None:
        self._scan = scan
        self._templates = 0
        self._containers = [""]
        self._link: tuple[str, str | None] | None = None
        self._link_text = ""
        self._element: tuple[str, Attributes] | None = None
        self._content: list[str] = []
        self._visible: list[str] = []
        self._room_for_text = _MOST_VISIBLE_TEXT if wants_text else 0

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        if tag not in _STREAM_TAGS and "id" not in attributes and "style" not in attributes:
            return
        if tag == "template":
            # A declarative shadow root is part of the page.
            self._templates += bool(self._templates or "shadowrootmode" not in attributes)
        elif tag == "end-template":
            self._templates = max(0, self._templates - 1)
        if not self._templates:
            self._start_live_element(tag, attributes)

    def _start_live_element(self, tag: str, attributes: Mapping[str, str]) -> None:
        scan = self._scan
        if "id" in attributes:
            scan.anchors.append(attributes["id"])
        if "(" in attributes.get("style", ""):
            scan.styles.append(attributes["style"])
        if tag == "a":
            self._end_link()
            if attributes.get("name"):
                scan.anchors.append(attributes["name"])
            if "href" in attributes:
                self._link = (attributes["href"], attributes.get("rel"))
        elif tag in ("svg", "noscript"):
            self._containers.append(tag)
        elif tag in ("script", "style", "title"):
            self._element = (tag, tuple(attributes.items()))
        elif tag in OTHER_TAGS:
            scan.add_other(tag, tuple(attributes.items()), "", self._containers[-1])

    def data(self, text: str) -> None:
        if self._templates or not (self._link or self._element or self._room_for_text):
            return
        tag = self._element[0] if self._element else None
        if tag in ("style", "title"):
            self._content.append(text)
        if self._link and len(self._link_text) < LONGEST_TEXT:
            self._link_text += text
        if self._room_for_text > 0 and tag not in ("script", "style"):
            self._room_for_text -= len(text)
            self._visible.append(text)

    def end(self, tag: str) -> None:
        if tag not in _STREAM_TAGS:
            return
        if tag == "a":
            self._end_link()
        elif tag == self._containers[-1]:
            self._containers.pop()
        elif self._element:
            self._scan.add_other(*self._element, "".join(self._content), self._containers[-1])
            self._element, self._content = None, []

    def _end_link(self) -> None:
        if self._link and not self._scan.links.get(self._link):
            self._scan.links[self._link] = self._link_text
        self._link, self._link_text = None, ""

    def close(self) -> None:
        self._end_link()
        self._scan.text = " ".join(self._visible)


def _scan_stream(chunks: Iterator[bytes], encoding: str, document: Document) -> Scan:
    scan = Scan(encoding)
    target: Any = _StreamTarget(scan, document.wants_text)
    parser = etree.HTMLParser(target=target, encoding="utf-8", huge_tree=True)
    # Unbalanced tags take quadratic time, so the clock is read between small pieces.
    deadline = time.thread_time() + document.settings.max_parse_time
    for piece in _pieces(codecs.iterdecode(chunks, encoding, "replace")):
        parser.feed(_TEMPLATE_END.sub("<end-template", piece).encode())
        document.check_count(max(len(scan.links) + len(scan.others), len(scan.anchors)))
        if time.thread_time() > deadline:
            raise Refused("max_parse_time", f"over {document.settings.max_parse_time:g} s to parse")
    parser.close()
    return scan


def _pieces(texts: Iterator[str]) -> Iterator[str]:
    """Small pieces that never cut a tag's name."""
    carried = ""
    for text in texts:
        for start in range(0, len(text), _PIECE):
            piece = carried + text[start : start + _PIECE]
            cut = piece.rfind("<", -len("</template"))
            piece, carried = (piece, "") if cut < 0 else (piece[:cut], piece[cut:])
            yield piece
    yield carried + "\n"
