"""What the analysis reads and writes: its sources, its results, and the stamps that date them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import starmap
from typing import NamedTuple

from sqlalchemy import Column, Select, Table, bindparam, delete, func, select

from crawler.model import HTML_TYPES
from crawler.store import record, tables
from crawler.store.database import Database, Values
from crawler.store.expressions import in_batch, select_fields
from crawler.store.tables import analysed, analysis_state, bodies, frontier, pages, previous

# The part that reads the answers from before the last refresh.
OF_PREVIOUS = "previous_markdowns"
# For each part, the column of its table that names the page.
_PAGE_COLUMNS: dict[str, Column[int]] = {
    **{table.name: table.c.page_id for table in tables.ANALYSIS_RESULTS},
    tables.search_index.name: tables.search_index.c.rowid,
}


class Source(NamedTuple):
    """A stored HTML page of the site."""

    id: int
    url: str
    host_id: int
    title: str | None
    encoding: str | None
    content_hash: str
    size: int | None


def _select_sources(answers: Table) -> Select[tuple[object, ...]]:
    return (
        select_fields(Source, answers, frontier)
        .join_from(answers, frontier, frontier.c.id == answers.c.id)
        .where(answers.c.status < 300, answers.c.location.is_(None))
        .where(answers.c.content_type.in_(HTML_TYPES))
        .where(select(bodies).where(bodies.c.content_hash == answers.c.content_hash).exists())
    )


_SOURCES = _select_sources(pages).where(frontier.c.state != "skipped")
_SAME_ANSWER = select(pages).where(
    pages.c.id == previous.c.id, pages.c.content_hash == previous.c.content_hash
)
_PREVIOUS_SOURCES = _select_sources(previous).where(
    ~_SAME_ANSWER.exists() | (frontier.c.state == "skipped")
)
_PACKED_BODIES = select(bodies).where(in_batch(bodies.c.content_hash))
_IS_OF_PART = analysed.c.part == bindparam("name")


def sources(db: Database, part: str) -> Iterator[Source]:
    """Of the earlier answers, only those that have since changed or gone."""
    statement = _PREVIOUS_SOURCES if part == OF_PREVIOUS else _SOURCES
    return starmap(Source, db.stream(statement))


def sources_by_id(db: Database, part: str, ids: Collection[int]) -> list[Source]:
    statement = _PREVIOUS_SOURCES if part == OF_PREVIOUS else _SOURCES
    rows = db.rows_for_batch(statement.where(in_batch(frontier.c.id)), list(ids))
    return list(starmap(Source, rows))


def packed_bodies(db: Database, hashes: Collection[str]) -> dict[str, bytes]:
    return {row.content_hash: row.data for row in db.rows_for_batch(_PACKED_BODIES, list(hashes))}


def stamps(db: Database, part: str) -> dict[int, int]:
    """For each page that the part has analysed, a hash of what went into that."""
    rows = db.rows(select(analysed.c.page_id, analysed.c.stamp).where(_IS_OF_PART), name=part)
    return {row.page_id: row.stamp for row in rows}


def forget(db: Database, part: str, ids: Collection[int]) -> None:
    column = _PAGE_COLUMNS[part]
    db.run_batch(delete(column.table).where(in_batch(column)), list(ids))
    unstamp = delete(analysed).where(_IS_OF_PART, in_batch(analysed.c.page_id))
    db.run_batch(unstamp, list(ids), name=part)


def save(
    db: Database, part: str, new_stamps: Mapping[int, int], rows: Mapping[int, Sequence[Values]]
) -> None:
    """Replace these pages' rows."""
    forget(db, part, new_stamps)
    column = _PAGE_COLUMNS[part]
    db.insert(column.table, [{column.name: id, **row} for id in rows for row in rows[id]])
    db.insert(analysed, [{"part": part, "page_id": i, "stamp": s} for i, s in new_stamps.items()])


def moment(db: Database) -> str:
    """It differs after any change to the crawl's pages."""
    stored = record.read(db)
    return f"{stored.started_at} {stored.serial} {stored.phase} {stored.refreshed_at}"


def read_state(db: Database) -> dict[str, str]:
    """For each part, what it was last complete for."""
    return {row.part: row.state for row in db.rows(select(analysis_state))}


def write_state(db: Database, states: Mapping[str, str]) -> None:
    db.upsert(analysis_state, [{"part": part, "state": state} for part, state in states.items()])


def drop_search_index(db: Database) -> None:
    """For a copy, which has the other results but not this one."""
    name = tables.search_index.name
    db.run(delete(analysed).where(_IS_OF_PART), name=name)
    db.run(delete(analysis_state).where(analysis_state.c.part == name))


def read_templates(db: Database) -> dict[int, tuple[str, str]]:
    """For each host, its template and the pages that it was learnt from, both as JSON."""
    return {row.host_id: (row.template, row.sample) for row in db.rows(select(tables.templates))}


def save_template(db: Database, host_id: int, template: str, sample: str) -> None:
    db.upsert(tables.templates, [{"host_id": host_id, "template": template, "sample": sample}])


def pages_without_bodies(db: Database) -> int:
    parsed = select(func.count()).select_from(pages).where(pages.c.content_type.in_(HTML_TYPES))
    return int(db.value(parsed.where(pages.c.content_hash.is_not(None), ~tables.HAS_BODY)))
