"""The `extract` setting: values picked from pages by CSS or XPath selectors."""

import re
from collections.abc import Iterator, Mapping

from cssselect import HTMLTranslator, SelectorError
from lxml import etree
from w3lib.encoding import html_encoding

from crawler.errors import SettingsError
from crawler.model import Parsed
from crawler.parse.document import Document
from crawler.parse.html import parse_tree
from crawler.parse.tree import Element, Tree
from crawler.parse.visible import line_of

_LOOKS_LIKE_XPATH = re.compile(r"\.{0,2}/|\.$|@|\(|[a-z-]+\(")
_CSS_SUFFIX = re.compile(r"::(?:text|attr\((?P<attribute>[\w-]+)\))$")


class ExtractingParser:
    """The HTML parser, and the selectors' values beside what it finds."""

    def __init__(self, selectors: Mapping[str, str]) -> None:
        self._selectors = {name: Selector(f"extract: {name}", s) for name, s in selectors.items()}

    def __call__(self, document: Document) -> Parsed:
        body = document.read()
        encoding = html_encoding(document.content_type, body, url=document.url)
        tree = Tree(body, encoding)
        parsed = parse_tree(document, tree)
        parsed.values = self._values(tree)
        return parsed

    def values_in(self, body: bytes, encoding: str | None) -> dict[str, list[str]]:
        """For a stored page."""
        return self._values(Tree(body, encoding)) if self._selectors else {}

    def _values(self, tree: Tree) -> dict[str, list[str]]:
        return {
            name: [text for text, _ in selector.matches(tree.root)]
            for name, selector in self._selectors.items()
        }


class Selector:
    """CSS or XPath. `place` names it in the error for a bad one."""

    def __init__(self, place: str, written: str, within_item: bool = False) -> None:
        written = written.strip()
        try:
            self._path = etree.XPath(_as_xpath(written, within_item))
            # Some mistakes, such as an unknown function, show only when it runs.
            self._path(etree.Element("html"))
        except (SelectorError, etree.XPathError) as error:
            raise SettingsError(f"{place}: bad selector {written!r} ({error})") from None

    def _results(self, element: Element) -> list[object]:
        found = self._path(element)
        return found if isinstance(found, list) else [found]

    def elements(self, element: Element) -> list[Element]:
        return [found for found in self._results(element) if etree.iselement(found)]

    def matches(self, element: Element) -> Iterator[tuple[str, str | None]]:
        """Each text that is not empty, with the name of its attribute if it is one."""
        for found in self._results(element):
            if text := _as_text(found):
                yield text, getattr(found, "attrname", None)


def _as_xpath(selector: str, within_item: bool) -> str:
    if _LOOKS_LIKE_XPATH.match(selector):
        # From the root, it would give every item the first one's value.
        return f".{selector}" if within_item and selector.startswith("//") else selector
    css = _CSS_SUFFIX.sub("", selector)
    path = "." if within_item and selector and not css else HTMLTranslator().css_to_xpath(css)
    suffix = _CSS_SUFFIX.search(selector)
    if suffix and suffix["attribute"]:
        return f"({path})/@{suffix['attribute']}"
    return path


def _as_text(match: object) -> str:
    if etree.iselement(match):
        return line_of(match)
    if isinstance(match, float) and match.is_integer():
        match = int(match)
    return " ".join(str(match).split())
