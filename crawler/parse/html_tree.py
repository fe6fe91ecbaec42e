"""Scans a page as a tree, which lxml builds without calling back into Python."""

import re
import threading
from typing import Any

from lxml import etree
from w3lib.encoding import to_unicode

from crawler.parse.attributes import LINK_MODIFIERS
from crawler.parse.css import CSS_URL_HINT
from crawler.parse.scan import MOST_VISIBLE_TEXT, OTHER_TAGS, Scan, is_for_crawlers

_TAGS = ("template", *OTHER_TAGS)
_UNUSUAL = LINK_MODIFIERS | {"name"}
_MAY_HAVE_STYLE_URL = re.compile(CSS_URL_HINT.encode())
_IDS, _STYLES, _VISIBLE_TEXT = (
    etree.XPath(path, smart_strings=False, regexp=False)
    for path in (
        "/descendant::*/@id",
        "/descendant::*/@style",
        "//text()[not(parent::script or parent::style)]",
    )
)
# One tree at a time bounds memory, and threads would only take turns on the core anyway.
_lock = threading.Lock()
_parser = etree.HTMLParser(
    encoding="utf-8", huge_tree=True, remove_comments=True, collect_ids=False
)


def scan_tree(body: bytes, encoding: str, wants_text: bool) -> Scan | None:
    """None if a tree would be wrong: with a template, a link in a link, over 2,048 levels, or
    tags after </html>.
    """
    markup = to_unicode(body, encoding).encode()
    with _lock:
        return _scan(markup, Scan(encoding), wants_text)


def _scan(markup: bytes, scan: Scan, wants_text: bool) -> Scan | None:
    root: Any = etree.fromstring(markup, _parser)
    if root is None or root.getnext() is not None or _parser.error_log.filter_from_fatals():
        return None
    scan.ids = _IDS(root)
    if _MAY_HAVE_STYLE_URL.search(markup):
        scan.style_attributes = _STYLES(root)
    for element in root.iter(_TAGS):
        tag, inside = element.tag, ""
        if tag == "template":
            return None
        if tag == "meta" and not is_for_crawlers(element):
            continue
        if tag in ("meta", "title") and (parent := element.getparent()).tag != "head":
            inside = next(element.iterancestors("svg", "noscript"), parent).tag
        if tag in ("style", "title"):
            scan.add_text(tag, element.text or "", inside)
        else:
            scan.add_other(tag, element, inside)
    if not _add_links(scan, root):
        return None
    if wants_text:
        scan.text = " ".join(_VISIBLE_TEXT(root))[:MOST_VISIBLE_TEXT]
    return scan


def _add_links(scan: Scan, root: Any) -> bool:
    """False at a link that holds another, where a browser would have ended it."""
    links, text_at = scan.links, scan.links.get
    get: Any = etree._Element.get
    for element in root.iter("a"):
        href = get(element, b"href")
        if not _UNUSUAL.isdisjoint(element.keys()):
            if name := element.get("name"):
                scan.names.append(name)
            if href is not None:
                href = scan.key_for(element.attrib)
        if href is not None and not text_at(href):
            if (text := _text_of(element) if len(element) else element.text or "") is None:
                return False
            links[href] = text
    return True


def _text_of(element: Any) -> str | None:
    child = element[0]
    if len(element) == 1 and not len(child):
        return f"{element.text or ''}{child.text or ''}{child.tail or ''}"
    if next(element.iterdescendants("a"), None) is not None:
        return None
    return etree.tostring(element, method="text", encoding=str, with_tail=False)
