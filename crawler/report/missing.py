"""The end of a mirror's summary: where to start browsing, and what the copy lacks."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from crawler.model import Role
from crawler.store import files, queries, record
from crawler.store.database import Database
from crawler.store.queries import Entry
from crawler.text import counted

_MOST_SHOWN = 15
_PAGES_SAMPLED = 50
_NOT_FROM_A_FILE = re.compile(
    rb"""<(?:script[^<>]+type=["']?(?:module|importmap)|use[^<>]+href=["']?[^"'#])""", re.IGNORECASE
)
_IN_THE_VIEW = "; the `urls` view has them all"
_NOT_WANTED = ("scope", "depth", "excluded", "nofollow", "unlinked", "unsafe")


def _why_missing(entry: Entry, fault: str | None) -> str | None:
    if entry.reason == "scope" and entry.roles & Role.ASSET:
        return "on another host; --external-assets saves it"
    if entry.state == "pending" and entry.roles & Role.ASSET:
        return "not fetched yet"
    if entry.reason:
        is_needed = entry.roles & Role.ASSET and entry.reason != "unlinked"
        return None if entry.reason in _NOT_WANTED and not is_needed else f"skipped: {entry.reason}"
    return None if entry.location else fault


def _notes_on_scripts(db: Database, folder: Path, entries: list[Entry]) -> Iterator[str]:
    settings = record.read(db).settings
    is_rendered = settings["render"] or settings.get("auto_render")
    sample = [entry.id for entry in queries.sample_of_pages(db, _PAGES_SAMPLED)]
    if is_rendered or any(_NOT_FROM_A_FILE.search(body) for _, body in queries.bodies(db, sample)):
        yield "It has modules, data or SVG sprites, which browsers do not load from a file."
        yield f"To see it whole, it needs a server: crawler browse {shlex.quote(str(folder))}"
    if not is_rendered and any("javascript" in (entry.content_type or "") for entry in entries):
        database = shlex.quote(db.name)
        yield "Its scripts were not run, so it lacks any file whose name they compute, such as a"
        yield f"search index. To save those too: crawler refresh --render --db {database}"


def _listed(heading: str, lines: list[str], where_else: str = "") -> Iterator[str]:
    if lines:
        yield f"{heading} ({len(lines):,}):"
        yield from (f"  {line}" for line in lines[:_MOST_SHOWN])
        if len(lines) > _MOST_SHOWN:
            yield f"  … and {len(lines) - _MOST_SHOWN:,} more{where_else}"


def mirror_lines(
    db: Database, left_alone: list[str], stale: list[str], deleted: list[str]
) -> Iterator[str]:
    faults = queries.broken(db)
    entries = list(queries.entries(db))
    not_current = set(stale)
    written = {f.page_id: f.path for f in files.written(db) if f.path not in not_current}
    by_hash = {entry.content_hash: written[entry.id] for entry in entries if entry.id in written}
    starts = (by_hash.get(e.content_hash) for e in entries if e.roles & Role.START and e.is_content)
    start = next(filter(None, starts), "")
    saved = counted(len(set(written.values())), "file")
    folder = Path(db.name).parent
    yield f"Saved {saved}. Open {folder / start}"
    yield from _notes_on_scripts(db, folder, entries)
    missing: list[str] = []
    kept: list[str] = []
    for entry in entries:
        if why := _why_missing(entry, faults.get(entry.id)):
            (kept if entry.id in written else missing).append(f"{entry.url}  [{why}]")
    yield from _listed("Missing", missing, _IN_THE_VIEW)
    yield from _listed("Kept from before, since they could not be fetched", kept, _IN_THE_VIEW)
    yield from _listed("Not written, since files of yours are in the way", left_alone)
    yield from _listed("Stale, since their pages are gone; --prune deletes them", stale)
    yield from _listed("Deleted, since their pages are gone", deleted)
