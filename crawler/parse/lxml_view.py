"""Copies a page's tree into lxml, for XPath. The page is not parsed again."""

import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from lxml import etree
from selectolax.lexbor import LexborNode

from crawler.parse.tree import Step, Tree

if TYPE_CHECKING:
    from lxml.etree import _Element

# As in Chromium, deeper elements become siblings. This bounds the cost of a selector.
_DEEPEST = 512
_TBODY = re.compile(rb"<tbody", re.IGNORECASE)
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
    and has no <tbody> if the source has none, although a browser adds one to each table.
    """
    has_tbody = _TBODY.search(tree.markup) is not None
    root = (parser or etree.HTMLParser()).makeelement("html")
    # The elements that are open, and the one that ended last, if nothing has started since.
    path: list[_Element] = []
    ended: _Element | None = None
    texts: list[str] = []
    for step, node in tree.deadline.watch(tree.walk(enter_templates=True)):
        if step is Step.TEXT:
            texts.append(node.text_content or "")
            continue
        if node.tag == "tbody" and not has_tbody:
            continue
        if texts:
            _put_text("".join(texts), path[-1], ended)
            texts.clear()
        if step is Step.END:
            ended = path.pop()
            continue
        element = root
        if path:
            element = _add_child(path[min(len(path), _DEEPEST) - 1], node)
        _copy_attributes(node, element)
        path.append(element)
        ended = None
    return root


def _add_child(parent: "_Element", node: LexborNode) -> "_Element":
    # CSS selectors look for lower-case names, also for those of SVG.
    name = _NOT_IN_NAME.sub("_", (node.tag or "").lower())
    return etree.SubElement(parent, name)


def _copy_attributes(node: LexborNode, element: "_Element") -> None:
    for name, value in node.attributes.items():
        if value is None:
            value = name if _FLAGS.fullmatch(name) else ""
        # No selector could name an attribute that lxml refuses.
        with suppress(ValueError):
            element.set(name.lower(), _NOT_IN_XML.sub(" ", value))


def _put_text(text: str, parent: "_Element", ended: "_Element | None") -> None:
    text = _NOT_IN_XML.sub(" ", text)
    if ended is None:
        parent.text = text
    else:
        ended.tail = text
