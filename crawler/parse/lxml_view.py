"""Copies a page's tree into lxml, for XPath. The page is not parsed again."""

import re
from itertools import islice
from typing import TYPE_CHECKING, Any

from lxml import etree
from selectolax.lexbor import LexborNode

from crawler.parse.tree import Tree

if TYPE_CHECKING:
    from lxml.etree import _Element

# As in Chromium, deeper elements become siblings. This bounds the cost of a selector.
_DEEPEST = 512
# lxml takes quadratic time over one element's attributes, and cannot be interrupted.
_MOST_ATTRIBUTES = 1000
_TBODY = re.compile(rb"<tbody(?=[\s/>])", re.IGNORECASE)
# lxml refuses these characters.
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_NOT_IN_NAME = re.compile(r"""[\x00-\x20&<>/"'{}\ufffe\uffff]""")
# Written without a value, these have their own name as one, so that a selector can show them.
_FLAGS = re.compile(
    "checked|compact|declare|defer|disabled|ismap|multiple|nohref|noresize|noshade|nowrap"
    "|readonly|selected"
)


def lxml_view(tree: Tree, parser: "etree.HTMLParser[Any] | None" = None) -> "_Element":
    """The <html> element. `parser` reads nothing: it only decides the elements' classes.

    Selectors are mostly written from a page's source. So the view includes what templates hold,
    and leaves out the <tbody> that a browser adds to a table that has none.
    """
    implied = _implied_bodies(tree)
    root: _Element = (parser or etree.HTMLParser()).makeelement("html", _attributes(tree.root))
    # The elements that are open, and the one that ended last, if nothing has started since.
    path: list[_Element] = []
    ended: _Element | None = None
    text = ""
    for step, node in tree.deadline.watch(tree.walk(enter_templates=True)):
        if step == "text":
            text += node.text_content or ""
            continue
        if implied and node.mem_id in implied:
            continue
        if text:
            if ended is None:
                path[-1].text = _NOT_IN_XML.sub(" ", text)
            else:
                ended.tail = _NOT_IN_XML.sub(" ", text)
            text = ""
        if step == "end":
            ended = path.pop()
        elif path:
            parent = path[-1] if len(path) < _DEEPEST else path[_DEEPEST - 1]
            path.append(_add_child(parent, node))
            ended = None
        else:
            path.append(root)
    return root


def _implied_bodies(tree: Tree) -> set[int]:
    """The identity of each <tbody> that is not in the source."""
    bodies = tree.root.css("tbody")
    if not bodies or not _TBODY.search(tree.markup):
        return {body.mem_id for body in bodies}
    # The tree does not tell them apart, but the tree of a source with marks in it does.
    marked = Tree(_TBODY.sub(rb"\g<0> crawler-written ", tree.markup), "utf-8", tree.deadline)
    return {
        body.mem_id
        for body, twin in zip(bodies, marked.root.css("tbody"), strict=False)
        if "crawler-written" not in twin.attributes
    }


def _add_child(parent: "_Element", node: LexborNode) -> "_Element":
    # CSS selectors look for lower-case names, also for those of SVG.
    name = (node.tag or "").lower()
    if not name.isalnum():
        name = _NOT_IN_NAME.sub("_", name)
    return etree.SubElement(parent, name, _attributes(node))


def _attributes(node: LexborNode) -> dict[str, str]:
    attributes = {}
    for name, value in islice(node.attributes.items(), _MOST_ATTRIBUTES):
        if value is None:
            value = name if _FLAGS.fullmatch(name) else ""
        elif not value.isprintable():
            value = _NOT_IN_XML.sub(" ", value)
        if not name.isalnum():
            name = _NOT_IN_NAME.sub("_", name)
        attributes[name.lower()] = value
    return attributes
