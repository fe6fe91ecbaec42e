"""Read queries about what a crawl found."""

import json
from collections.abc import Collection, Iterator, Sequence
from itertools import starmap
from typing import Any, NamedTuple

import zstandard
from sqlalchemy import ColumnElement, Text, bindparam, case, cast, func, null, select, true, tuple_

from crawler.model import Loss, Role
from crawler.store import record, tables
from crawler.store.database import Database, Row
from crawler.store.expressions import (
    bytewise,
    in_batch,
    iso_time,
    json_array,
    json_list,
    select_fields,
)
from crawler.store.tables import constant, edges, extractions, frontier, hosts, pages, previous
from crawler.urls import origin_of

_BODIES_AT_ONCE = 50
_MOST_START_ENTRIES = 100
_LISTING_KINDS = ("sitemap", "index")
# The columns of the `urls` view that the exports and the Python API give.
URL_COLUMNS = (
    "url", "state", "reason", "depth", "attempts", "status", "content_type", "title", "size",
    "content_hash", "canonical", "noindex", "nofollow", "inlinks", "fetched_at", "elapsed_ms",
    "error",
)  # fmt: skip


class Entry(NamedTuple):
    """A URL and its answer."""

    id: int
    url: str
    state: str
    reason: str | None
    detail: str | None
    depth: int
    roles: int
    attempts: int
    status: int | None
    error: str | None
    content_type: str | None
    encoding: str | None
    title: str | None
    size: int | None
    content_hash: str | None
    canonical: str | None
    noindex: int | None
    location: str | None
    in_scope: int | None
    last_modified: str | None
    elapsed_ms: int | None
    login_form: str | None

    @property
    def is_start(self) -> bool:
        return self.roles & (Role.SEED | Role.START) == Role.SEED | Role.START

    @property
    def is_from_folder(self) -> bool:
        """Whether it was queued as a folder's file that no link had led to."""
        return self.roles & (Role.SEED | Role.START | Role.SITEMAP) == Role.SEED

    @property
    def is_content(self) -> bool:
        """Whether it answered with a document of its own."""
        if self.state == "skipped" or self.in_scope is None or self.status is None:
            return False
        return self.status < 300 and not self.location


_ENTRIES = select_fields(Entry, frontier, pages).outerjoin_from(
    frontier, pages, pages.c.id == frontier.c.id
)
_ENTRY_BY_URL = _ENTRIES.where(frontier.c.url == bindparam("url"))
_BODY = select(tables.bodies.c.data).where(tables.bodies.c.content_hash == bindparam("hash"))
_BODIES = (
    select(pages.c.id, tables.bodies.c.data)
    .join(tables.bodies, tables.bodies.c.content_hash == pages.c.content_hash)
    .where(in_batch(pages.c.id))
)


def entries(db: Database) -> Iterator[Entry]:
    """Every URL that was seen, in order of URL."""
    return map(Entry._make, db.stream(_ENTRIES.order_by(bytewise(frontier.c.url))))


def all_urls(db: Database) -> Iterator[str]:
    return (row.url for row in db.stream(select(frontier.c.url)))


def entry_for(db: Database, url: str) -> Entry | None:
    return next(map(Entry._make, db.rows(_ENTRY_BY_URL, url=url)), None)


def entries_by_id(db: Database, ids: Collection[int]) -> dict[int, Entry]:
    rows = db.rows_for_batch(_ENTRIES.where(in_batch(frontier.c.id)), list(ids))
    return {entry.id: entry for entry in starmap(Entry, rows)}


def start_entries(db: Database) -> list[Entry]:
    """The first start URLs, and where they redirect."""
    starts = _ENTRIES.where(tables.has_role(Role.START)).order_by(frontier.c.id)
    return list(starmap(Entry, db.rows(starts.limit(_MOST_START_ENTRIES))))


def previous_entries(db: Database) -> Iterator[Entry]:
    """The URLs as they were before the last refresh. `error` says why one was broken."""
    unknown = dict.fromkeys(
        ["reason", "detail", "last_modified", "elapsed_ms", "login_form"], null()
    )
    fields = select_fields(
        Entry, previous, frontier, state=constant("done"), in_scope=constant(1), **unknown
    )
    rows = db.stream(fields.join_from(previous, frontier, frontier.c.id == previous.c.id))
    return map(Entry._make, rows)


def redirect_chain(db: Database, url: str) -> list[Entry]:
    """A URL and those that it redirects to, as far as they have answered. A loop is left open."""
    chain: dict[str, Entry] = {}
    while url not in chain and (entry := entry_for(db, url)):
        chain[url] = entry
        if entry.state == "done" and entry.location:
            url = entry.location
    return list(chain.values())


def targets(db: Database, listed: bool) -> dict[int, set[int]]:
    """Where each page leads: by its links and redirects, or else as a sitemap."""
    kind = edges.c.kind
    is_wanted = kind.in_(_LISTING_KINDS) if listed else kind.not_in([*_LISTING_KINDS, "asset"])
    return _targets_where(db, is_wanted)


def targets_of_kind(db: Database, kind: str | None) -> dict[int, set[int]]:
    """With None, of all kinds."""
    return _targets_where(db, edges.c.kind == kind if kind else true())


def _targets_where(db: Database, is_wanted: ColumnElement[bool]) -> dict[int, set[int]]:
    # One list for each page is far quicker to read than a row for each link.
    ids = cast(json_list(edges.c.target_id, edges.c.position), Text).label("ids")
    rows = db.stream(select(edges.c.source_id, ids).where(is_wanted).group_by(edges.c.source_id))
    return {row.source_id: set(json.loads(row.ids)) for row in rows}


def link_columns(db: Database, *names: str) -> Iterator[tuple[str, list[list[Any]]]]:
    """For each URL in order, its links as one list for each column. `url` is the target's."""
    target = frontier.alias("target")
    columns = [target.c.url if name == "url" else edges.c[name] for name in names]
    lists = (
        select(json_array(*(json_list(column, edges.c.position) for column in columns)))
        .join_from(edges, target, target.c.id == edges.c.target_id)
        .where(edges.c.source_id == frontier.c.id)
        .scalar_subquery()
    )
    statement = select(frontier.c.url, cast(lists, Text).label("lists")).order_by(
        bytewise(frontier.c.url)
    )
    return ((row.url, json.loads(row.lists)) for row in db.stream(statement))


def broken(db: Database) -> dict[int, str]:
    """What is wrong with each URL that leads to no page."""
    rows = db.rows(select(tables.broken_urls))
    return {row.id: describe_fault(row.status, row.error) or "failed" for row in rows}


def html_assets(db: Database) -> dict[int, str]:
    """The URLs that are broken only for the pages that use them as assets."""
    return {row.id: row.error for row in db.rows(select(tables.html_assets))}


def describe_fault(status: int | None, error: str | None) -> str | None:
    return str(status) if status and status >= 400 else error


def referrers(db: Database, ids: Collection[int]) -> Sequence[Row]:
    """The distinct source_id, target_id and kind of the edges to these URLs, in one pass."""
    statement = select(edges.c.source_id, edges.c.target_id, edges.c.kind).distinct()
    return db.rows_for_batch(statement.where(in_batch(edges.c.target_id)), list(ids))


def broken_links(db: Database) -> Sequence[Row]:
    view = tables.broken_links
    return db.rows(select(view).order_by(bytewise(view.c.target), bytewise(view.c.source)))


def broken_fragments(db: Database) -> Sequence[Row]:
    return db.rows(select(tables.broken_fragments))


def redirects(db: Database) -> Sequence[Row]:
    return db.rows(select(tables.redirects).order_by(bytewise(tables.redirects.c.source)))


def failures(db: Database, url_id: int) -> Sequence[Row]:
    table = tables.failures
    return db.rows(select(table).where(table.c.url_id == url_id).order_by(table.c.failed_at))


def unpacked(data: bytes, unpacker: zstandard.ZstdDecompressor | None = None) -> bytes:
    # A body that was compressed as it streamed in does not say how large it is.
    return (unpacker or zstandard.ZstdDecompressor()).decompressobj().decompress(data)


def bodies(db: Database, ids: Sequence[int]) -> Iterator[tuple[int, bytes]]:
    """The stored bodies of these pages, by id."""
    unpacker = zstandard.ZstdDecompressor()
    for start in range(0, len(ids), _BODIES_AT_ONCE):
        for row in db.rows_for_batch(_BODIES, ids[start : start + _BODIES_AT_ONCE]):
            yield row.id, unpacked(row.data, unpacker)


def body(db: Database, content_hash: str | None) -> bytes | None:
    data = db.value(_BODY, hash=content_hash)
    return None if data is None else unpacked(data)


def html_pages(db: Database) -> Sequence[Row]:
    """The id and encoding of each page that was parsed, and whether it `has_body`."""
    fields = select(pages.c.id, pages.c.encoding, tables.HAS_BODY.label("has_body"))
    return db.rows(fields.join(tables.anchors, tables.anchors.c.page_id == pages.c.id))


def url_records(
    db: Database, inlinks: bool = True, ids: Collection[int] | None = None
) -> Iterator[dict[str, Any]]:
    """Rows of the `urls` view, in order of URL, with their extracted values."""
    urls = tables.urls
    columns = {name: urls.c[name] for name in URL_COLUMNS if inlinks or name != "inlinks"}
    selected = columns | {"fetched_at": iso_time(urls.c.fetched_at)}
    pair = json_array(extractions.c.name, extractions.c.value)
    in_order = tuple_(extractions.c.name, extractions.c.position)
    pairs = select(cast(json_list(pair, in_order), Text)).where(extractions.c.page_id == urls.c.id)
    statement = select(*selected.values(), pairs.scalar_subquery()).order_by(bytewise(urls.c.url))
    if ids is None:
        rows = db.stream(statement)
    else:
        rows = iter(db.rows_for_batch(statement.where(in_batch(urls.c.id)), list(ids)))
    for *cells, packed in rows:
        extracted: dict[str, list[str]] = {}
        for name, value in json.loads(packed) if packed != "[]" else ():
            extracted.setdefault(name, []).append(value)
        yield dict(zip(columns, cells, strict=True), extracted=extracted)


def extracted_names(db: Database) -> list[str]:
    """A selector that matches nothing is among them too."""
    found = db.values(select(extractions.c.name).distinct())
    return sorted({*found, *record.read(db).settings["extract"]})


def main_origin(db: Database) -> str:
    """The origin with the most pages, or else that of the first start URL."""
    scheme = case((frontier.c.url.startswith("https"), "https://"), else_="http://")
    origin = (scheme + hosts.c.name).label("origin")
    found = db.value(
        select(origin)
        .join_from(pages, frontier, frontier.c.id == pages.c.id)
        .join(hosts, hosts.c.id == frontier.c.host_id)
        .where(pages.c.in_scope == 1, pages.c.status < 300)
        .group_by("origin")
        .order_by(func.count().desc(), "origin")
        .limit(1)
    )
    return str(found or origin_of(db.value(select(frontier.c.url).where(frontier.c.id == 1))))


def sample_of_pages(db: Database, most: int) -> list[Entry]:
    """HTML pages of the site, spread over the crawl, beginning with the first."""
    last_id = db.value(select(func.coalesce(func.max(pages.c.id), 0)))
    first_after = _ENTRIES.where(
        pages.c.id > bindparam("after"), pages.c.in_scope == 1, pages.c.status == 200
    )
    first_after = first_after.where(pages.c.content_type == "text/html", pages.c.location.is_(None))
    sample: list[Entry] = []
    for step in range(most):
        after = max(step * last_id // most, sample[-1].id if sample else 0)
        rows = db.rows(first_after.order_by(pages.c.id).limit(1), after=after)
        if not rows:
            break
        sample.append(Entry(*rows[0]))
    return sample


def most_common_losses(db: Database, most: int) -> Sequence[Row]:
    """For each problem and remedy: its `pages`, its distinct `requests`, and one `request`."""
    view = tables.render_losses
    pages_with_it = func.count(view.c.url.distinct()).label("pages")
    requests = func.count(view.c.request.distinct()).label("requests")
    return db.rows(
        select(view.c.problem, view.c.remedy, pages_with_it, requests)
        .add_columns(func.min(view.c.request).label("request"))
        .group_by(view.c.problem, view.c.remedy)
        .order_by(view.c.remedy.is_(None), pages_with_it.desc(), view.c.problem)
        .limit(most)
    )


def losses_of(db: Database, page_id: int) -> list[Loss]:
    stored = db.value(select(pages.c.losses).where(pages.c.id == page_id))
    return list(starmap(Loss, json.loads(stored or "[]")))
