"""Copies a page's tree into lxml, for XPath. The page is not parsed again."""

import re
from contextlib import suppress

from lxml import html
from selectolax.lexbor import LexborNode

from crawler.parse.tree import Step, Tree

# As in Chromium, deeper elements become siblings. This bounds the cost of a selector.
_DEEPEST = 512
_ELEMENTS_PER_CLOCK_READING = 128
_TBODY = re.compile(rb"<tbody", re.IGNORECASE)
# lxml refuses these characters.
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_NOT_IN_NAME = re.compile(r"""[\x00-\x20&<>/"'{}\ufffe\uffff]""")
# Written without a value, these have their own name as one, so that a selector can show them.
_FLAGS = re.compile(
    "checked|compact|declare|defer|disabled|ismap|multiple|nohref|noresize|noshade|nowrap"
    "|readonly|selected"
)


def lxml_view(tree: Tree) -> html.HtmlElement:
    """The <html> element.

    Selectors are mostly written from a page's source. So the view includes what templates hold,
    and has no <tbody> if the source has none, although a browser adds one to each table.
    """
    has_tbody = _TBODY.search(tree.markup) is not None
    root = html.Element("html")
    # The elements that are open, and the one that ended last, if nothing has started since.
    path: list[html.HtmlElement] = []
    ended: html.HtmlElement | None = None
    texts: list[str] = []
    for count, (step, node) in enumerate(tree.walk(enter_templates=True)):
        if count % _ELEMENTS_PER_CLOCK_READING == 0:
            tree.deadline.check()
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


def _add_child(parent: html.HtmlElement, node: LexborNode) -> html.HtmlElement:
    # CSS selectors look for lower-case names, also for those of SVG.
    name = _NOT_IN_NAME.sub("_", (node.tag or "").lower())
    child = parent.makeelement(name)
    parent.append(child)
    return child


def _copy_attributes(node: LexborNode, element: html.HtmlElement) -> None:
    for name, value in node.attributes.items():
        if value is None:
            value = name if _FLAGS.fullmatch(name) else ""
        # No selector could name an attribute that lxml refuses.
        with suppress(ValueError):
            element.set(name.lower(), _NOT_IN_XML.sub(" ", value))


def _put_text(text: str, parent: html.HtmlElement, ended: html.HtmlElement | None) -> None:
    text = _NOT_IN_XML.sub(" ", text)
    if ended is None:
        parent.text = text
    else:
        ended.tail = text
