"""The `extract` setting: values picked from pages by CSS or XPath selectors."""

import re
from collections.abc import Mapping

from cssselect import HTMLTranslator, SelectorError
from lxml import etree
from w3lib.encoding import html_encoding

from crawler.errors import SettingsError
from crawler.model import Parsed
from crawler.parse.document import Document
from crawler.parse.html import parse_tree
from crawler.parse.tree import Tree, text_of

_LOOKS_LIKE_XPATH = re.compile(r"\.?/|\(|[a-z-]+\(")
_CSS_SUFFIX = re.compile(r"::(?:text|attr\((?P<attribute>[\w-]+)\))$")


class ExtractingParser:
    """The HTML parser, and the selectors' values beside what it finds."""

    def __init__(self, selectors: Mapping[str, str]) -> None:
        self._paths = {name: _compile(name, selector) for name, selector in selectors.items()}

    def __call__(self, document: Document) -> Parsed:
        body = document.read()
        encoding = html_encoding(document.content_type, body, url=document.url)
        tree = Tree(body, encoding)
        parsed = parse_tree(document, tree)
        parsed.values = self._values(tree)
        return parsed

    def values_in(self, body: bytes, encoding: str | None) -> dict[str, list[str]]:
        """For a stored page."""
        return self._values(Tree(body, encoding)) if self._paths else {}

    def _values(self, tree: Tree) -> dict[str, list[str]]:
        values: dict[str, list[str]] = {}
        for name, path in self._paths.items():
            matches = path(tree.root)
            if not isinstance(matches, list):
                matches = [matches]
            texts = [_as_text(match) for match in matches]
            values[name] = [text for text in texts if text]
        return values


def _compile(name: str, selector: str) -> etree.XPath:
    selector = selector.strip()
    try:
        compiled = etree.XPath(_as_xpath(selector), smart_strings=False)
        # Some mistakes, such as an unknown function, show only when it runs.
        compiled(etree.Element("html"))
    except (SelectorError, etree.XPathError) as error:
        raise SettingsError(f"extract: {name}: bad selector {selector!r} ({error})") from None
    return compiled


def _as_xpath(selector: str) -> str:
    if _LOOKS_LIKE_XPATH.match(selector):
        return selector
    path = HTMLTranslator().css_to_xpath(_CSS_SUFFIX.sub("", selector))
    suffix = _CSS_SUFFIX.search(selector)
    if suffix and suffix["attribute"]:
        return f"({path})/@{suffix['attribute']}"
    return path


def _as_text(match: object) -> str:
    if etree.iselement(match):
        match = text_of(match)
    elif isinstance(match, float) and match.is_integer():
        match = int(match)
    return " ".join(str(match).split())
