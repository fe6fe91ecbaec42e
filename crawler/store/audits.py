"""What an audit reads of a crawl, and what it stores."""

import json
from collections.abc import Iterator, Sequence
from itertools import starmap
from typing import Any, NamedTuple

from sqlalchemy import delete, func, select

from crawler.model import HTML_TYPES
from crawler.parse.headers import canonicals_in
from crawler.store import tables
from crawler.store.database import Database, Row, Values
from crawler.store.expressions import bytewise, select_fields
from crawler.store.tables import finding_rows, frontier, page_facts, pages, text_facts

FINDING_COLUMNS = ("url", "rule", "severity", "detail", "target")
PAGE_COLUMNS = tuple(tables.page_audit.c.keys())
_TEXT_TYPES = (*HTML_TYPES, "text/css", "text/javascript", "application/javascript")


class Finding(NamedTuple):
    """One fault on one page. `target` is the URL that it is about, if that is another one."""

    page_id: int
    url: str
    rule: str
    severity: str
    detail: str
    target: str | None


def facts(db: Database) -> Iterator[Row]:
    both = select(text_facts, page_facts.c.facts)
    return db.stream(both.join(page_facts, page_facts.c.page_id == text_facts.c.page_id))


def json_ld_errors(db: Database) -> Sequence[Row]:
    table = tables.json_ld_rows
    return db.rows(select(table.c.page_id, table.c.error).where(table.c.error.is_not(None)))


def canonical_headers(db: Database) -> dict[int, list[str]]:
    """For each page, the canonical URLs in its Link headers."""
    answers = select(frontier.c.id, frontier.c.url, pages.c.response_headers).join_from(
        pages, frontier, frontier.c.id == pages.c.id
    )
    found = {}
    for row in db.rows(answers.where(func.lower(pages.c.reading_headers).contains("canonical"))):
        lines = (line.partition(": ") for line in json.loads(row.response_headers or "[]"))
        values = (value for name, _, value in lines if name == "link")
        found[row.id] = [url for value in values for url in canonicals_in(row.url, value)]
    return found


def slower_than(db: Database, milliseconds: int) -> list[int]:
    return db.values(select(pages.c.id).where(pages.c.first_byte_ms > milliseconds))


def uncompressed_texts(db: Database, least_size: int) -> list[int]:
    is_text = pages.c.content_type.in_(_TEXT_TYPES) & (pages.c.size >= least_size)
    is_plain = ~pages.c.response_headers.contains('"content-encoding: ')
    is_own = (pages.c.status == 200) & (pages.c.in_scope == 1)
    return db.values(select(pages.c.id).where(is_own, is_text, is_plain))


def header_names(db: Database, page_id: int) -> set[str]:
    """Empty for a page whose headers were not stored."""
    lines = db.value(select(pages.c.response_headers).where(pages.c.id == page_id))
    return {line.partition(":")[0] for line in json.loads(lines or "[]")}


def save(db: Database, audited_pages: Sequence[Values], found: Sequence[Finding]) -> None:
    db.run(delete(tables.audited_pages))
    db.run(delete(finding_rows))
    db.insert(tables.audited_pages, audited_pages)
    if found:
        columns = {name: [getattr(f, name) for f in found] for name in finding_rows.c.keys()}  # noqa: SIM118
        db.insert_columns(finding_rows, columns)


def findings(db: Database) -> list[Finding]:
    rows = select_fields(Finding, finding_rows, frontier).join_from(
        finding_rows, frontier, frontier.c.id == finding_rows.c.page_id
    )
    order = (bytewise(frontier.c.url), finding_rows.c.rule, bytewise(finding_rows.c.detail))
    return list(starmap(Finding, db.rows(rows.order_by(*order))))


def count_pages(db: Database) -> int:
    return int(db.value(select(func.count()).select_from(tables.audited_pages)))


def page_rows(db: Database) -> Iterator[dict[str, Any]]:
    """The view `page_audit`, in order of URL, with its JSON read."""
    view = tables.page_audit
    for row in db.stream(select(view).order_by(bytewise(view.c.url))):
        lists = {name: json.loads(getattr(row, name) or "[]") for name in ("headings", "hreflang")}
        yield row._asdict() | lists
