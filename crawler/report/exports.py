"""The `json`, `csv` and `graphml` exports, streamed in order of URL."""

import json
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import chain, repeat
from typing import Any
from xml.sax.saxutils import escape

from crawler.store import queries
from crawler.store.database import Database
from crawler.store.queries import URL_COLUMNS
from crawler.text import printable

_LINK_COLUMNS = ("url", "kind", "text", "fragment", "nofollow")
_LINK_NAMES = ("source", "target", *_LINK_COLUMNS[1:])
_CACHED = 1 << 16
_GRAPHML_KEYS = {
    **dict.fromkeys(("state", "reason", "content_type", "title", "error"), "string"),
    **dict.fromkeys(("depth", "status", "size", "inlinks"), "long"),
}


def _link_rows(db: Database, cell: Callable[[Any], str], joints: list[str]) -> Iterator[str]:
    """Each link's cells, with the joints before, between and after them."""
    cell = lru_cache(_CACHED)(cell)
    for source, columns in queries.link_columns(db, *_LINK_COLUMNS):
        # Built by iterators alone: there can be a hundred links for each page.
        parts: list[Any] = [repeat(joints[0] + cell(source) + joints[1])]
        for column, joint in zip(columns, joints[2:], strict=True):
            parts += [map(cell, column), repeat(joint)]
        yield "".join(chain.from_iterable(zip(*parts, strict=False)))


def json_pages(db: Database) -> Iterator[str]:
    records = queries.url_records(db)
    for record, (_, (targets,)) in zip(records, queries.link_columns(db, "url"), strict=True):
        yield json.dumps(record | {"links": list(dict.fromkeys(targets))}) + "\n"


def json_links(db: Database) -> Iterator[str]:
    keys = [f', "{name}": ' for name in _LINK_NAMES]
    return _link_rows(db, json.dumps, ["{" + keys[0][2:], *keys[1:], "}\n"])


def _cell(value: Any) -> str:
    if not isinstance(value, str):
        return "" if value is None else str(value)
    # A spreadsheet would run these as formulas.
    text = printable("'" + value if value.lstrip().startswith(("=", "+", "-", "@")) else value)
    # Some locales split at semicolons, where a formula could also start.
    needs_quotes = '"' in text or "," in text or ";" in text
    return '"' + text.replace('"', '""') + '"' if needs_quotes else text


def csv_pages(db: Database) -> Iterator[str]:
    names = queries.extracted_names(db)
    heads = [f"extracted_{name}" if name in URL_COLUMNS else name for name in names]
    yield ",".join(map(_cell, [*URL_COLUMNS, *heads])) + "\r\n"
    for record in queries.url_records(db):
        extracted = record.pop("extracted")
        values = [" | ".join(extracted.get(name, ())) for name in names]
        yield ",".join(map(_cell, [*record.values(), *values])) + "\r\n"


def csv_links(db: Database) -> Iterator[str]:
    yield ",".join(_LINK_NAMES) + "\r\n"
    yield from _link_rows(db, _cell, ["", *"," * len(_LINK_COLUMNS), "\r\n"])


@lru_cache(_CACHED)
def xml_text(text: str) -> str:
    return escape(printable(text), {'"': "&quot;", "'": "&apos;"})


def graphml(db: Database) -> Iterator[str]:
    """Nodes are URLs. There is one edge for each pair, of the kind of its first link."""
    yield '<?xml version="1.0" encoding="UTF-8"?>\n'
    yield '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n'
    for name, kind in _GRAPHML_KEYS.items():
        yield f'<key id="{name}" for="node" attr.name="{name}" attr.type="{kind}"/>\n'
    extracted = {name: f"x{number}" for number, name in enumerate(queries.extracted_names(db))}
    for name, key in extracted.items():
        title = xml_text(f"extracted_{name}")
        yield f'<key id="{key}" for="node" attr.name="{title}" attr.type="string"/>\n'
    yield '<key id="kind" for="edge" attr.name="kind" attr.type="string"/>\n'
    yield '<graph edgedefault="directed">\n'
    for record in queries.url_records(db):
        values = {key: record[key] for key in _GRAPHML_KEYS if record[key] is not None}
        values |= {
            extracted[name]: " | ".join(found) for name, found in record["extracted"].items()
        }
        data = "".join(f'<data key="{k}">{xml_text(str(v))}</data>' for k, v in values.items())
        yield f'<node id="{xml_text(record["url"])}">{data}</node>\n'
    for source, (targets, kinds) in queries.link_columns(db, "url", "kind"):
        start = f'<edge source="{xml_text(source)}" target="'
        first_kinds = dict(zip(reversed(targets), reversed(kinds), strict=True))
        yield "".join(
            [
                f'{start}{xml_text(target)}"><data key="kind">{xml_text(kind)}</data></edge>\n'
                for target, kind in reversed(first_kinds.items())
            ]
        )
    yield "</graph>\n</graphml>\n"
