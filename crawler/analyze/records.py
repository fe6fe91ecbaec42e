"""The parts that pick data from a whole page: items by selectors, and JSON-LD."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from crawler.analyze.page import Part, Row, StoredPage
from crawler.config.model import ItemSelectors
from crawler.parse.extract import Selector
from crawler.parse.tree import Element
from crawler.text import printable

_URL_ATTRIBUTES = ("href", "src", "data-src", "poster", "action")
_LONGEST_ERROR = 200


class Items(Part):
    """A row for each match of a table's `each`, with the first match of each field in it."""

    name = "item_rows"

    def __init__(self, tables: Mapping[str, ItemSelectors]) -> None:
        self.version = json.dumps({name: table.model_dump() for name, table in tables.items()})
        self._tables = tables
        self._selectors = [
            (
                name,
                Selector(f"items: {name}: each", table.each),
                {
                    field: Selector(f"items: {name}: {field}", selector, within_item=True)
                    for field, selector in table.fields.items()
                },
            )
            for name, table in tables.items()
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        """A spawned helper compiles its own selectors."""
        return Items, (self._tables,)

    def rows(self, page: StoredPage) -> Iterator[Row]:
        for name, each, fields in self._selectors:
            for position, item in enumerate(each.elements(page.tree.root)):
                values = {field: _value(page, item, selector) for field, selector in fields.items()}
                data = json.dumps(values, ensure_ascii=False)
                yield {"name": name, "position": position, "fields": data}


def _value(page: StoredPage, item: Element, selector: Selector) -> str | None:
    for text, attribute in selector.matches(item):
        if attribute in _URL_ATTRIBUTES:
            address, mark, fragment = text.partition("#")
            url = page.resolver.page(address)
            return url + mark + fragment if url else text
        return text
    return None


class JsonLd(Part):
    """A row for each object, also of a list or a `@graph`, and for each script that is no JSON."""

    name = "json_ld_rows"

    def rows(self, page: StoredPage) -> Iterator[Row]:
        if b"ld+json" not in page.body.lower() and b"\0" not in page.body:
            return
        scripts = page.tree.root.iter("script")
        texts = [each.text or "" for each in scripts if "ld+json" in each.get("type", "").lower()]
        rows = (row for text in texts for row in _json_ld_rows(text))
        for position, row in enumerate(rows):
            yield row | {"position": position}


def _json_ld_rows(text: str) -> Iterator[Row]:
    try:
        # Sites often leave a line break in a string, and search engines accept that.
        content = json.loads(text, strict=False, parse_constant=_refuse)
    except (ValueError, RecursionError) as error:
        yield {"type": None, "data": None, "error": str(error)[:_LONGEST_ERROR]}
        return
    for outer in _as_list(content):
        inner = outer.get("@graph", outer) if isinstance(outer, dict) else []
        for item in _as_list(inner):
            if isinstance(item, dict):
                types = ", ".join(map(str, _as_list(item.get("@type", []))))
                data = json.dumps(item).replace("\\u0000", "\\ufffd")
                yield {"type": printable(types) or None, "data": data, "error": None}


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
