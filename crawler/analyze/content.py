"""The main content of a page: its tree without the template, the controls and the unseen."""

from lxml import etree

from crawler.analyze import single_page
from crawler.analyze.template import Template
from crawler.parse.tree import Element, Tree, remove, text_of

_NOT_TEXT = (
    "script", "style", "title", "noscript", "svg", "iframe", "button", "select", "textarea",
    "input", "canvas", "video", "audio", "object",
)  # fmt: skip
_MAIN = etree.XPath("descendant::main | descendant::*/@role[. = 'main']/..")
_INERT_TEMPLATES = etree.XPath("descendant::template[not(@shadowrootmode)]")
# The sign beside a heading that links to it, such as ¶ or #.
_SHORT_INNER_LINKS = etree.XPath(
    "descendant::a[starts-with(@href, '#')][string-length(normalize-space()) < 2]"
)
# A part that the page calls its main one is taken, if it has this share of the text.
_SHARE_OF_MAIN = 0.5


def readable_body(tree: Tree) -> Element:
    """It changes the tree."""
    body = tree.whole_body()
    # A button in a heading opens that section, and holds its title.
    for button in body.iter("button"):
        if str(button.getparent().tag) in ("h2", "h3", "h4", "dt"):  # type: ignore[union-attr]
            button.tag = "span"
    etree.strip_elements(body, *_NOT_TEXT, with_tail=False)
    if next(body.iter("template"), None) is not None:
        for inert in _INERT_TEMPLATES(body):
            remove(inert)
        etree.strip_tags(body, "template")
    return body


def main_content(tree: Tree, template: Template | None) -> Element:
    """It changes the tree."""
    body = readable_body(tree)
    if template and template.remove_from(body):
        return _main_part(body)
    return single_page.find_content(body)


def _main_part(body: Element) -> Element:
    marked = _MAIN(body)
    if marked and len(text_of(marked[0]).split()) >= _SHARE_OF_MAIN * len(text_of(body).split()):
        main: Element = marked[0]
        return main
    return body


def remove_permalinks(content: Element) -> None:
    for link in _SHORT_INNER_LINKS(content):
        if not text_of(link).strip().isalnum() and link.find(".//img") is None:
            remove(link)
