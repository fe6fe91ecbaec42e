"""Read queries about what a crawl found."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import zstandard

from crawler.model import Role
from crawler.store.database import Database, Row
from crawler.urls import origin_of

_BODIES_AT_ONCE = 50
URL_COLUMNS = (
    *("url", "state", "reason", "depth", "attempts", "status", "content_type", "title", "size"),
    *("content_hash", "canonical", "noindex", "nofollow", "inlinks", "fetched_at", "elapsed_ms"),
    "error",
)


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
    def is_content(self) -> bool:
        """Whether it answered with a document of its own."""
        ok = self.state != "skipped" and self.in_scope is not None and (self.status or 300) < 300
        return ok and not self.location


_ENTRIES = """SELECT f.id, f.url, f.state, f.reason, f.detail, f.depth, f.roles, f.attempts,
    f.status, f.error, p.content_type, p.encoding, p.title, p.size, p.content_hash, p.canonical,
    p.noindex, p.location, p.in_scope, p.last_modified, p.elapsed_ms, p.login_form
    FROM frontier f LEFT JOIN pages p ON p.id = f.id"""


def entries(db: Database) -> Iterator[Entry]:
    """Every URL that was seen, in order of URL."""
    return map(Entry._make, db.stream(f"{_ENTRIES} ORDER BY f.url {db.bytewise}"))


def entry_for(db: Database, url: str) -> Entry | None:
    return next(map(Entry._make, db.rows(f"{_ENTRIES} WHERE f.url = :url", url=url)), None)


def redirect_chain(db: Database, url: str) -> list[Entry]:
    """A URL and those that it redirects to, as far as they have answered. A loop is left open."""
    chain: dict[str, Entry] = {}
    while url not in chain and (entry := entry_for(db, url)):
        chain[url] = entry
        if entry.state == "done" and entry.location:
            url = entry.location
    return list(chain.values())


def _listed(ids: Iterable[int]) -> str:
    """For `IN (...)`, which must not be empty. No row has the id 0."""
    return ",".join(str(int(id)) for id in [0, *ids])


def entries_by_id(db: Database, ids: Collection[int]) -> dict[int, Entry]:
    return {
        row[0]: Entry._make(row) for row in db.rows(f"{_ENTRIES} WHERE f.id IN ({_listed(ids)})")
    }


def targets(db: Database, listed: bool) -> dict[int, set[int]]:
    """Where each page leads: by its links and redirects, or else as a sitemap."""
    kinds = "IN ('sitemap', 'index')" if listed else "NOT IN ('sitemap', 'index', 'asset')"
    rows = db.stream(
        f"""SELECT source_id, CAST({db.json_list("target_id", "position")} AS TEXT) FROM edges
        WHERE kind {kinds} GROUP BY source_id"""
    )
    return {source: set(json.loads(found)) for source, found in rows}


def broken(db: Database) -> dict[int, str]:
    """What is wrong with each URL that leads to no page."""
    rows = db.rows("SELECT id, status, error FROM broken_urls")
    return {id: describe_fault(status, error) or "failed" for id, status, error in rows}


def describe_fault(status: int | None, error: str | None) -> str | None:
    return str(status) if status and status >= 400 else error


def referrers(db: Database, ids: Collection[int]) -> list[Row]:
    """The distinct (source, target, kind) of the edges to these URLs, in one pass."""
    if not ids:
        return []
    sql = "SELECT DISTINCT source_id, target_id, kind FROM edges WHERE target_id IN"
    return db.rows(f"{sql} ({_listed(ids)})")


def broken_fragments(db: Database) -> list[Row]:
    return db.rows("SELECT source, target, fragment FROM broken_fragments")


def redirects(db: Database) -> list[Row]:
    sql = "SELECT source, target, status, final_url, final_status, hops FROM redirects"
    return db.rows(f"{sql} ORDER BY source {db.bytewise}")


def failures(db: Database, url_id: int) -> list[Row]:
    sql = "SELECT attempt, failed_at, error FROM failures WHERE url_id = :id ORDER BY failed_at"
    return db.rows(sql, id=url_id)


def bodies(db: Database, ids: Sequence[int]) -> Iterator[tuple[int, bytes]]:
    """The stored bodies of these pages, by id."""
    unpacker = zstandard.ZstdDecompressor()
    for start in range(0, len(ids), _BODIES_AT_ONCE):
        for id, data in db.rows(
            f"""SELECT p.id, b.data FROM pages p JOIN bodies b ON b.content_hash = p.content_hash
            WHERE p.id IN ({_listed(ids[start : start + _BODIES_AT_ONCE])})"""
        ):
            yield id, unpacker.decompressobj().decompress(data)


def html_pages(db: Database) -> list[Row]:
    """The id and encoding of each page that was parsed, and whether its body is stored."""
    return db.rows(
        """SELECT p.id, p.encoding,
            EXISTS (SELECT 1 FROM bodies b WHERE b.content_hash = p.content_hash)
        FROM anchors a JOIN pages p ON p.id = a.page_id"""
    )


def body(db: Database, content_hash: str | None) -> bytes | None:
    data = db.value("SELECT data FROM bodies WHERE content_hash = :hash", hash=content_hash)
    return None if data is None else zstandard.ZstdDecompressor().decompressobj().decompress(data)


def url_records(
    db: Database, inlinks: bool = True, ids: Collection[int] | None = None
) -> Iterator[dict[str, Any]]:
    """Rows of the `urls` view, in order of URL, with their extracted values."""
    columns = [name for name in URL_COLUMNS if inlinks or name != "inlinks"]
    selected = [db.utc_text.format(name) if name == "fetched_at" else name for name in columns]
    chosen = "" if ids is None else f"WHERE id IN ({_listed(ids)})"
    values = db.json_text(
        db.json_list("name", "name, position"), db.json_list("value", "name, position")
    )
    for *row, packed in db.stream(
        f"""SELECT {", ".join(selected)}, (SELECT {values} FROM extractions WHERE page_id = urls.id)
        FROM urls {chosen} ORDER BY url {db.bytewise}"""
    ):
        extracted: dict[str, list[str]] = {}
        if len(packed) > len("[[], []]"):
            for name, value in zip(*json.loads(packed), strict=True):
                extracted.setdefault(name, []).append(value)
        yield dict(zip(columns, row, strict=True), extracted=extracted)


def extracted_names(db: Database) -> list[str]:
    return sorted(name for (name,) in db.rows("SELECT DISTINCT name FROM extractions"))


def link_columns(db: Database, *columns: str) -> Iterator[tuple[str, list[list[Any]]]]:
    """For each URL in order, its links as one list a column. `url` is the target's."""
    lists = db.json_text(*(db.json_list(name, "position") for name in columns))
    joined = "CROSS JOIN frontier t WHERE t.id = e.target_id AND" if "url" in columns else "WHERE"
    for source, packed in db.stream(
        f"""SELECT s.url, (SELECT {lists} FROM edges e {joined} e.source_id = s.id)
        FROM frontier s ORDER BY s.url {db.bytewise}"""
    ):
        yield source, json.loads(packed)


def previous_entries(db: Database) -> Iterator[Entry]:
    """The URLs as they were before the last refresh. `error` says why one was broken."""
    rows = db.stream(
        """SELECT o.id, f.url, 'done', NULL, NULL,
            0, f.roles, 0, o.status, o.error, o.content_type, o.encoding, o.title, o.size,
            o.content_hash, o.canonical, o.noindex, o.location, 1, NULL, NULL, NULL
        FROM previous o JOIN frontier f ON f.id = o.id"""
    )
    return map(Entry._make, rows)


def broken_links(db: Database) -> list[Row]:
    sql = "SELECT source, target, text, status, error FROM broken_links"
    return db.rows(f"{sql} ORDER BY target {db.bytewise}, source {db.bytewise}")


def main_origin(db: Database) -> str:
    """The origin with the most pages, or else that of the first start URL."""
    rows = db.rows(
        """SELECT CASE WHEN f.url LIKE 'https%' THEN 'https://' ELSE 'http://' END || h.name
        FROM pages p JOIN frontier f ON f.id = p.id JOIN hosts h ON h.id = f.host_id
        WHERE p.in_scope = 1 AND p.status < 300 GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT 1"""
    )
    return str(rows[0][0]) if rows else origin_of(db.value("SELECT url FROM frontier WHERE id = 1"))
