"""The `json`, `csv` and `graphml` exports, streamed in order of URL."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import repeat
from typing import Any
from xml.sax.saxutils import escape

from crawler.report import records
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


def json_lines(db: Database, table: str) -> Iterator[str]:
    if table == "pages":
        return _json_pages(db)
    if table == "links":
        return _json_links(db)
    return (json.dumps(row) + "\n" for row in records.rows_of(db, table))


def csv_table(db: Database, table: str) -> Iterator[str]:
    if table == "pages":
        return _csv_pages(db)
    if table == "links":
        return _csv_links(db)
    return csv_lines(records.columns_of(db, table), records.rows_of(db, table))


def csv_lines(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    """A value that has parts is written as JSON."""
    yield _csv([columns])
    for row in rows:
        cells = (row[name] for name in columns)
        yield _csv([[_as_json(c) if isinstance(c, dict | list) else c for c in cells]])


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _json_pages(db: Database) -> Iterator[str]:
    urls = queries.url_records(db)
    for record, (_, (targets,)) in zip(urls, queries.link_columns(db, "url"), strict=True):
        yield json.dumps(record | {"links": list(dict.fromkeys(targets))}) + "\n"


def _json_links(db: Database) -> Iterator[str]:
    for source, columns in queries.link_columns(db, *_LINK_COLUMNS):
        links = zip(repeat(source), *columns)
        yield "".join(f"{json.dumps(dict(zip(_LINK_NAMES, link)))}\n" for link in links)  # noqa: B905


@lru_cache(_CACHED, typed=True)
def _cell(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    # A spreadsheet would run it as a formula.
    is_formula = value.lstrip().startswith(("=", "+", "-", "@"))
    return printable(f"'{value}" if is_formula else value)


def _csv(rows: Iterable[Sequence[Any]]) -> str:
    safe = [list(map(_cell, row)) for row in rows]
    text = io.StringIO()
    csv.writer(text).writerows(safe)
    # Some locales split at semicolons, where a formula could also start, but not inside quotes.
    if ";" in text.getvalue():
        text = io.StringIO()
        csv.writer(text, quoting=csv.QUOTE_ALL).writerows(safe)
    return text.getvalue()


def _csv_pages(db: Database) -> Iterator[str]:
    names = queries.extracted_names(db)
    heads = [f"extracted_{name}" if name in URL_COLUMNS else name for name in names]
    yield _csv([[*URL_COLUMNS, *heads]])
    for record in queries.url_records(db):
        extracted = record.pop("extracted")
        values = [" | ".join(extracted.get(name, ())) for name in names]
        yield _csv([[*record.values(), *values]])


def _csv_links(db: Database) -> Iterator[str]:
    yield _csv([_LINK_NAMES])
    for source, columns in queries.link_columns(db, *_LINK_COLUMNS):
        yield _csv(zip(repeat(source), *columns))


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
