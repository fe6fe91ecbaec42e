"""Reads an HTML page as a browser does: its links, title, anchors and robots directives."""

import threading
from collections.abc import Iterator
from itertools import chain

from lxml import etree
from w3lib.encoding import html_encoding

from crawler.model import Parsed
from crawler.parse.document import Document
from crawler.parse.rules import ANY_TAG_ATTRIBUTES, LINK_MODIFIERS, MEANINGFUL_TAGS
from crawler.parse.scan import LONGEST_TEXT, Scan
from crawler.parse.stream import parse_stream
from crawler.parse.syntax import html_name
from crawler.parse.tree import Element, Tree, is_in_drawing, text_of

# A tree is faster than the stream, but needs ten times the page's size.
TREE_LIMIT = 2 << 20
# One tree at a time bounds memory, and threads would only take turns on the core anyway.
_tree_lock = threading.Lock()
_OTHER_TAGS = (*(MEANINGFUL_TAGS - {"a"}), "style", "title")
# A login page has room for "forgot your password?", "sign up", and a word on why it is there.
_MOST_LOGIN_LINKS = 5
_MOST_LOGIN_WORDS = 150


def _xpath(path: str) -> etree.XPath:
    return etree.XPath(path, smart_strings=False, regexp=False)


_IDS = _xpath("/descendant::*/@id")
_WITH_ANY_TAG_ATTRIBUTE = _xpath(
    "|".join(f"/descendant::*/@{name}/.." for name in ANY_TAG_ATTRIBUTES)
)
_VISIBLE_TEXTS = _xpath("//text()[not(parent::script or parent::style)]")
_READABLE_TEXTS = _xpath(".//text()[not(parent::script or parent::style or parent::option)]")


def parse_html(document: Document) -> Parsed:
    head = document.read_head(TREE_LIMIT)
    encoding = html_encoding(document.content_type, head, url=document.url)
    if len(head) < TREE_LIMIT:
        with _tree_lock:
            return parse_tree(document, Tree(head, encoding))
    return parse_stream(document, chain([head], document.chunks), encoding)


def parse_tree(document: Document, tree: Tree) -> Parsed:
    """`parse_html` for a caller that has the tree already."""
    if tree.is_exact:
        parsed = _scan(document, tree).finish()
    else:
        parsed = parse_stream(document, iter([tree.body]), tree.encoding)
    if parsed.login_form and _login_form_stands_alone(tree.root):
        parsed.login_form = "page"
    return parsed


def _scan(document: Document, tree: Tree) -> Scan:
    """Lets lxml pick out the elements: a look at each in Python would take twice as long."""
    root = tree.root
    scan = Scan(document, tree.encoding)
    scan.add_ids(filter(None, _IDS(root)))

    link_texts = scan.link_texts
    for element in root.iter("a"):
        if LINK_MODIFIERS.isdisjoint(element.keys()):
            link = element.get("href")
        else:
            link = scan.add_link(dict(element.items()))
        if link is not None and not link_texts.get(link):
            text = _link_text(element) if len(element) else element.text or ""
            link_texts[link] = text[:LONGEST_TEXT]

    for element in root.iter(_OTHER_TAGS):
        _add_element(scan, element)
    for element in _WITH_ANY_TAG_ATTRIBUTE(root):
        if element.tag not in MEANINGFUL_TAGS:
            scan.add(element.tag, element.attrib)
    if document.wants_text:
        scan.visible_text = "\n".join(_VISIBLE_TEXTS(root))
    return scan


def _add_element(scan: Scan, element: Element) -> None:
    tag = str(element.tag)
    if tag == "style":
        scan.add_stylesheet(element.text or "")
    elif tag == "title":
        if scan.title is None and not is_in_drawing(element):
            scan.title = element.text or ""
    else:
        if tag == "image" and not is_in_drawing(element):
            tag = html_name(tag)
        attributes = dict(element.items())
        if "http-equiv" in attributes:
            scan.in_noscript = next(element.iterancestors("noscript"), None) is not None
        scan.add(tag, attributes)
        if tag == "script" and element.text:
            scan.add_script(attributes.get("type", ""), element.text)


def _link_text(link: Element) -> str:
    first = link[0]
    # The usual case, such as <a><code>name</code></a>, is spared the walk.
    if len(link) == 1 and not len(first) and first.tag != "a":
        return f"{link.text or ''}{first.text or ''}{first.tail or ''}"
    if next(link.iterdescendants("a"), None) is None:
        return text_of(link)
    return "".join(_texts_before_next_link(link))


def _texts_before_next_link(link: Element) -> Iterator[str]:
    """A browser ends a link where another starts, but libxml2 may nest them."""
    for event, element in etree.iterwalk(link, events=("start", "end")):
        if element.tag == "a" and element is not link:
            return
        yield (element.text if event == "start" else element.tail) or ""


def _login_form_stands_alone(root: Element) -> bool:
    """Tells a login page from a page that has a login box somewhere."""
    fields = (field for field in root.iter("input") if field.get("type", "").lower() == "password")
    field = next(fields, None)
    if field is None:
        return False
    # The main part is the smallest one that holds both the field and a main heading.
    headed_parts = (part for part in field.iterancestors() if part.find(".//h1") is not None)
    part = next(headed_parts, root)
    if len(part.findall(".//a[@href]")) > _MOST_LOGIN_LINKS:
        return False
    return sum(len(text.split()) for text in _READABLE_TEXTS(part)) <= _MOST_LOGIN_WORDS
