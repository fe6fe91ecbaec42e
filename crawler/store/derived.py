"""Read queries on what the analysis has made: Markdown, records, and search."""

import json
from collections.abc import Iterator
from itertools import starmap
from typing import Any, NamedTuple

from sqlalchemy import Table, bindparam, func, select

from crawler.store import tables
from crawler.store.database import Database, Row
from crawler.store.expressions import bytewise, in_batch, select_fields
from crawler.store.tables import frontier, pages, previous

_PAGES_AT_ONCE = 100


class MarkdownPage(NamedTuple):
    """A page that has Markdown, without that."""

    id: int
    url: str
    title: str | None
    canonical: str | None
    hash: str
    identity: str


def _markdown_tables(is_previous: bool) -> tuple[Table, Table]:
    return (tables.previous_markdowns, previous) if is_previous else (tables.markdowns, pages)


def markdown_pages(db: Database, is_previous: bool = False) -> list[MarkdownPage]:
    """In order of URL. Of the earlier ones, only those whose body has since changed or gone."""
    markdowns, answers = _markdown_tables(is_previous)
    rows = db.rows(
        select_fields(MarkdownPage, frontier, answers, markdowns)
        .join_from(markdowns, frontier, frontier.c.id == markdowns.c.page_id)
        .join(answers, answers.c.id == frontier.c.id)
        .order_by(bytewise(frontier.c.url))
    )
    return list(starmap(MarkdownPage, rows))


def markdown_texts(db: Database, ids: list[int], is_previous: bool = False) -> Iterator[Row]:
    """The `markdown` and the `sections` of each of these pages, in their order."""
    markdowns, _ = _markdown_tables(is_previous)
    statement = select(markdowns).where(in_batch(markdowns.c.page_id))
    for start in range(0, len(ids), _PAGES_AT_ONCE):
        some = ids[start : start + _PAGES_AT_ONCE]
        by_id = {row.page_id: row for row in db.rows_for_batch(statement, some)}
        yield from (by_id[id] for id in some)


def ids_of_previous_pages(db: Database) -> set[int]:
    """Those that had a page before the last refresh."""
    had_page = (previous.c.status < 300) & previous.c.location.is_(None)
    return set(db.values(select(previous.c.id).where(had_page)))


def items(db: Database, name: str, in_order: bool = True) -> Iterator[tuple[str, dict[str, Any]]]:
    """The URL and the fields of each item of one table."""
    view = tables.items
    rows = select(view.c.url, view.c.fields).where(view.c.name == name)
    if in_order:
        rows = rows.order_by(bytewise(view.c.url), view.c.position)
    return ((url, json.loads(fields)) for url, fields in db.stream(rows))


def json_ld(db: Database) -> Iterator[Row]:
    view = tables.json_ld
    valid = select(view.c.url, view.c.type, view.c.data).where(view.c.data.is_not(None))
    return db.stream(valid.order_by(bytewise(view.c.url), view.c.position))


def extracted_counts(db: Database) -> dict[str, Row]:
    """For each name: its `matches`, its `pages`, and an `example`."""
    table = tables.extractions
    rows = db.rows(
        select(
            table.c.name,
            func.count().label("matches"),
            func.count(table.c.page_id.distinct()).label("pages"),
            func.min(table.c.value).label("example"),
        ).group_by(table.c.name)
    )
    return {row.name: row for row in rows}


def search(db: Database, phrases: list[str], most: int) -> list[Row]:
    """The id, URL, title and `score` of the best pages that have all of these."""
    hits = db.ranked_matches(phrases).subquery()
    return list(
        db.rows(
            select(frontier.c.id, frontier.c.url, pages.c.title, hits.c.score)
            .join_from(hits, frontier, frontier.c.id == hits.c.id)
            .join(pages, pages.c.id == frontier.c.id)
            .order_by(hits.c.score.desc(), func.length(frontier.c.url), bytewise(frontier.c.url))
            .limit(most)
        )
    )


def text_of(db: Database, page_id: int) -> str:
    by_id = select(tables.texts.c.text).where(tables.texts.c.page_id == bindparam("id"))
    return str(db.value(by_id, id=page_id) or "")
