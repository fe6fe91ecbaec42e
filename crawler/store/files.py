"""What a mirror has saved, and which files it has written."""

from collections.abc import Collection
from typing import NamedTuple

from crawler.store.database import Database, Row

# A page that a refresh had no budget left for is still there.
_SAVED = """(f.state <> 'skipped' OR f.reason IN ('max_pages', 'max_pages_per_host'))
    AND p.status < 300 AND p.status <> 204 AND p.content_hash IS NOT NULL"""


class Written(NamedTuple):
    path: str
    digest: str
    page_id: int
    recipe: str


def saved(db: Database, after_serial: int | None = None, most: int = -1) -> list[Row]:
    """Each document's id, URL, type and hash, and whether the database has its body."""
    recent = (
        "" if after_serial is None else "AND f.serial > :serial AND f.serial <= :serial + :most"
    )
    return db.rows(
        f"""SELECT f.id, f.url, p.content_type, p.content_hash,
            EXISTS (SELECT 1 FROM bodies b WHERE b.content_hash = p.content_hash)
        FROM frontier f CROSS JOIN pages p WHERE p.id = f.id AND {_SAVED} {recent}""",
        serial=after_serial,
        most=most,
    )


def redirect_hops(db: Database) -> dict[str, tuple[str, str | None]]:
    """The next URL and fragment of each HTTP redirect."""
    rows = db.rows(
        """SELECT f.url, p.location, e.fragment FROM edges e
        JOIN frontier f ON f.id = e.source_id JOIN pages p ON p.id = f.id
        WHERE e.kind = 'redirect' AND p.status >= 300"""
    )
    return {url: (location, fragment) for url, location, fragment in rows}


def written(db: Database) -> list[Written]:
    return [Written(*row) for row in db.rows("SELECT path, digest, page_id, recipe FROM files")]


def add(db: Database, files: Collection[Written]) -> None:
    db.run_batch(
        """INSERT INTO files SELECT * FROM batch WHERE true ON CONFLICT (path, digest)
        DO UPDATE SET page_id = excluded.page_id, recipe = excluded.recipe""",
        "path:text digest:text page_id:int recipe:text",
        list(files),
    )


def forget(db: Database, files: Collection[Written]) -> None:
    sql = "DELETE FROM files WHERE (path, digest) IN (SELECT path, digest FROM batch)"
    db.run_batch(sql, "path:text digest:text", [file[:2] for file in files])
