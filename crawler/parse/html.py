"""Reads an HTML page as a browser does: its links, title, anchors and robots directives."""

import threading
from itertools import chain

from selectolax.lexbor import LexborNode
from w3lib.encoding import html_encoding

from crawler.errors import Refused
from crawler.model import Parsed
from crawler.parse.document import Deadline, Document
from crawler.parse.rules import ANY_TAG_ATTRIBUTES, MEANINGFUL_TAGS
from crawler.parse.scan import LONGEST_TEXT, Scan
from crawler.parse.syntax import FOREIGN_ROOTS
from crawler.parse.tree import Tree, ancestors, texts_in

# A tree is faster than the stream, but needs ten times the page's size.
TREE_LIMIT = 2 << 20
# One tree at a time bounds memory, and threads would only take turns on the core anyway.
_tree_lock = threading.Lock()
_large_page_lock = threading.Lock()
_READ_TAGS = MEANINGFUL_TAGS | {"style", "title"}
# Each name in a selector costs time, so ruling out a few common tags beats naming all wanted ones.
_COMMON_TAGS = [tag for tag in ("div", "span", "code", "li", "p", "td") if tag not in _READ_TAGS]
_UNCOMMON_SELECTOR = f":not(a, {', '.join(_COMMON_TAGS)})"
_ANY_TAG_SELECTOR = ", ".join(f"[{name}]" for name in ANY_TAG_ATTRIBUTES)
# A login page has room for "forgot your password?", "sign up", and a word on why it is there.
_MOST_LOGIN_LINKS = 5
_MOST_LOGIN_WORDS = 150


def parse_html(document: Document) -> Parsed:
    head = document.read_head(TREE_LIMIT)
    encoding = html_encoding(document.content_type, head, url=document.url)
    deadline = Deadline(document.settings.max_parse_time)
    if len(head) < TREE_LIMIT:
        with _tree_lock:
            try:
                tree = Tree(head, encoding, deadline)
            except Refused:
                # The stream can often read what is too costly as a tree.
                pass
            else:
                return parse_tree(document, tree)

    # Most crawls never get here, and so never load lxml.
    from crawler.parse.stream import parse_stream

    # Large pages take turns to bound memory, but none waits long for one that arrives slowly.
    has_turn = _large_page_lock.acquire(timeout=1)
    try:
        return parse_stream(document, chain([head], document.chunks), encoding, deadline)
    finally:
        if has_turn:
            _large_page_lock.release()


def parse_tree(document: Document, tree: Tree) -> Parsed:
    """`parse_html` for a caller that has the tree already."""
    scan = _scan(document, tree)
    if scan.redirect is not None and tree.root.css_first("noscript"):
        # Whatever falls out of a <noscript> in the head is still unseen where scripts run.
        scan.redirect = _scan(document, tree.with_scripting()).redirect
    if document.wants_text:
        scan.visible_text = " ".join(texts_in(tree.root, leave_out=("script", "style")))
    parsed = scan.finish()
    if parsed.login_form and _login_form_stands_alone(tree):
        parsed.login_form = "page"
    return parsed


def _scan(document: Document, tree: Tree) -> Scan:
    """Lets lexbor pick out the elements: a look at each in Python would take twice as long."""
    scan = Scan(document, tree.encoding)
    scan.add_ids(filter(None, [node.id for node in tree.root.css("[id]")]))

    link_texts = scan.link_texts
    for node in tree.deadline.watch(tree.root.parser.tags("a")):
        link = scan.add_link(node.attributes)
        if link is not None and not link_texts.get(link):
            link_texts[link] = node.text_lexbor()[:LONGEST_TEXT]

    others = [node for node in tree.root.css(_UNCOMMON_SELECTOR) if node.tag in _READ_TAGS]
    others += [node for node in tree.root.css(_ANY_TAG_SELECTOR) if node.tag not in _READ_TAGS]
    for node in tree.deadline.watch(others):
        tag = node.tag or ""
        scan.add(tag, node.attributes)
        if tag == "style":
            scan.add_stylesheet(node.text(deep=False))
        elif tag == "title" and scan.title is None and not _is_in_drawing(node):
            scan.title = node.text()
    return scan


def _is_in_drawing(node: LexborNode) -> bool:
    return any(ancestor.tag in FOREIGN_ROOTS for ancestor in ancestors(node))


def _login_form_stands_alone(tree: Tree) -> bool:
    """Tells a login page from a page that has a login box somewhere."""
    field = tree.root.css_first("input[type=password i]")
    if field is None:
        return False
    # The main part is the smallest one that holds both the field and a main heading.
    for part in tree.deadline.watch(ancestors(field)):
        if part.css_first("h1"):
            break
    if len(part.css("a[href]")) > _MOST_LOGIN_LINKS:
        return False
    texts = texts_in(part, leave_out=("script", "style", "option"))
    return sum(len(text.split()) for text in texts) <= _MOST_LOGIN_WORDS
