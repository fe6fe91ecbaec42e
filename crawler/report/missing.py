"""The end of a mirror's summary: where to start browsing, and what the copy lacks."""

from collections.abc import Iterator
from pathlib import Path

from crawler.model import Role
from crawler.store import files, queries
from crawler.store.database import Database
from crawler.store.queries import Entry
from crawler.text import counted

_MOST_SHOWN = 15
_IN_THE_VIEW = "; the `urls` view has them all"
_NOT_WANTED = ("scope", "depth", "excluded", "nofollow", "unlinked", "unsafe")


def _why_missing(entry: Entry, fault: str | None) -> str | None:
    if entry.reason == "scope" and entry.roles & Role.ASSET:
        return "on another host; --external-assets saves it"
    if entry.reason:
        return None if entry.reason in _NOT_WANTED else f"skipped: {entry.reason}"
    return None if entry.location else fault


def _listed(heading: str, lines: list[str], where_else: str = "") -> Iterator[str]:
    if lines:
        yield f"{heading} ({len(lines):,}):"
        yield from (f"  {line}" for line in lines[:_MOST_SHOWN])
        if len(lines) > _MOST_SHOWN:
            yield f"  … and {len(lines) - _MOST_SHOWN:,} more{where_else}"


def mirror_lines(
    db: Database, left_alone: list[str], stale: list[str], deleted: list[str]
) -> Iterator[str]:
    faults, entries = queries.broken(db), list(queries.entries(db))
    not_current = set(stale)
    written = {f.page_id: f.path for f in files.written(db) if f.path not in not_current}
    by_hash = {entry.content_hash: written[entry.id] for entry in entries if entry.id in written}
    starts = (by_hash.get(e.content_hash) for e in entries if e.roles & Role.START and e.is_content)
    start = next(filter(None, starts), "")
    saved = counted(len(set(written.values())), "file")
    yield f"Saved {saved}. Open {Path(db.name).parent / start}"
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
