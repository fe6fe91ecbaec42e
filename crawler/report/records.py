"""The tables that come from the analysis: a crawl's `items`, its JSON-LD, and its audit."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from crawler.errors import SettingsError
from crawler.store import audits, derived, record
from crawler.store.database import Database
from crawler.text import counted, shorten

_COLUMNS = {
    "json_ld": ("url", "type", "data"),
    "audit": audits.PAGE_COLUMNS,
    "findings": audits.FINDING_COLUMNS,
}
_LONGEST_EXAMPLE = 70


def columns_of(db: Database, table: str) -> list[str]:
    if table in _COLUMNS:
        return list(_COLUMNS[table])
    tables = record.read(db).settings.get("items", {})
    if table not in tables:
        known = ", ".join(["pages", "links", *_COLUMNS, *tables])
        raise SettingsError(f"there is no table {table!r}; choose from {known}")
    return [
        "url",
        *("extracted_url" if name == "url" else name for name in tables[table]["fields"]),
    ]


def rows_of(db: Database, table: str) -> Iterator[dict[str, Any]]:
    columns = columns_of(db, table)
    if table == "audit":
        return audits.page_rows(db)
    if table == "findings":
        return ({name: getattr(each, name) for name in columns} for each in audits.findings(db))
    if table == "json_ld":
        rows = ((row.url, row.type, json.loads(row.data)) for row in derived.json_ld(db))
        return (dict(zip(columns, row, strict=True)) for row in rows)
    items = derived.items(db, table)
    return (dict(zip(columns, [url, *fields.values()], strict=True)) for url, fields in items)


def summary_lines(db: Database) -> Iterator[str]:
    """What each selector has found. `warnings` has those that found nothing."""
    settings = record.read(db).settings
    counts = derived.extracted_counts(db) if settings["extract"] else {}
    for name in settings["extract"]:
        if found := counts.get(name):
            amount = f"{counted(found.matches, 'value')} on {counted(found.pages, 'page')}"
            yield f"{name}: {amount}, such as {shorten(found.example, _LONGEST_EXAMPLE)}"
    for name, table in settings.get("items", {}).items():
        yield from _table_lines(db, name, table)


def _table_lines(db: Database, name: str, table: dict[str, Any]) -> Iterator[str]:
    rows: Counter[str] = Counter()
    filled: Counter[str] = Counter()
    examples: dict[str, str] = {}
    for url, fields in derived.items(db, name):
        rows[url] += 1
        for field, value in fields.items():
            if value is not None:
                filled[field] += 1
                examples.setdefault(field, value)
    if rows:
        yield f"{name}: {counted(rows.total(), 'row')} on {counted(len(rows), 'page')}"
    for field in table["fields"]:
        if filled[field]:
            example = shorten(examples[field], _LONGEST_EXAMPLE)
            yield f"  {field}: in {filled[field]:,}, such as {example}"


def warnings(db: Database, only: str | None = None) -> list[str]:
    """A line for each selector that matches nothing, of one table or of all."""
    settings = record.read(db).settings
    unmatched: dict[str, str] = {}
    if settings["extract"] and only in (None, "pages"):
        found = derived.extracted_counts(db)
        unmatched = {name: text for name, text in settings["extract"].items() if name not in found}
    for name, table in settings.get("items", {}).items():
        if only in (None, name):
            unmatched |= _unmatched_in_table(db, name, table)
    return [
        f"Warning: the selector of {name}, {selector}, matches nothing"
        for name, selector in unmatched.items()
    ]


def _unmatched_in_table(db: Database, name: str, table: dict[str, Any]) -> dict[str, str]:
    """It reads only until each field has had a value, which is mostly the first row."""
    empty = dict(table["fields"])
    has_rows = False
    for _, fields in derived.items(db, name, in_order=False):
        has_rows = True
        empty = {field: selector for field, selector in empty.items() if fields.get(field) is None}
        if not empty:
            break
    if not has_rows:
        return {name: table["each"]}
    return {f"{name}.{field}": selector for field, selector in empty.items()}
