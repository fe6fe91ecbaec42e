"""The `extract` setting: values picked from pages by CSS or XPath selectors."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cssselect import HTMLTranslator, SelectorError
from lxml import etree

from crawler.errors import SettingsError
from crawler.model import Parsed
from crawler.parse.document import Document
from crawler.parse.html import parse_html
from crawler.parse.visible import parse_tree

_LOOKS_LIKE_XPATH = re.compile(r"\.?/|\(|[a-z-]+\(")
_CSS_SUFFIX = re.compile(r"::(?:text|attr\(([\w-]+)\))$")


def _compile(name: str, selector: str) -> etree.XPath:
    path = selector = selector.strip()
    try:
        if not _LOOKS_LIKE_XPATH.match(selector):
            path = HTMLTranslator().css_to_xpath(_CSS_SUFFIX.sub("", selector))
            if (suffix := _CSS_SUFFIX.search(selector)) and suffix[1]:
                path = f"({path})/@{suffix[1]}"
        compiled = etree.XPath(path, smart_strings=False)
        compiled(etree.Element("html"))
    except (SelectorError, etree.XPathError) as error:
        raise SettingsError(f"extract: {name}: bad selector {selector!r} ({error})") from None
    return compiled


def _as_text(match: Any) -> str:
    if isinstance(match, etree._Element):
        match = etree.tostring(match, method="text", encoding=str, with_tail=False)
    elif isinstance(match, float) and match.is_integer():
        match = int(match)
    return " ".join(str(match).split())


class ExtractingParser:
    """The HTML parser, and the selectors' values beside what it finds."""

    def __init__(self, selectors: Mapping[str, str]) -> None:
        self._paths = {name: _compile(name, selector) for name, selector in selectors.items()}

    def __call__(self, document: Document) -> Parsed:
        body = document.read()
        parsed = parse_html(replace(document, chunks=iter([body])))
        parsed.values = self.values_in(body, parsed.encoding)
        return parsed

    def values_in(self, body: bytes, encoding: str | None) -> dict[str, list[str]]:
        if not self._paths or (root := parse_tree(body, encoding)) is None:
            return {}
        values = {}
        for name, path in self._paths.items():
            result = path(root)
            matches = result if isinstance(result, list) else [result]
            values[name] = [text for text in map(_as_text, matches) if text]
        return values
