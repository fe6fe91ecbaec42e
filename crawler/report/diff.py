"""Which pages were added, removed, moved, broken or mended between two crawls of a site."""

from dataclasses import dataclass, field

from crawler.errors import CrawlerError
from crawler.report.diff_content import Item, find_changes
from crawler.report.diff_side import Side
from crawler.store import queries, record
from crawler.store.database import Database
from crawler.store.queries import Entry


@dataclass
class Diff:
    added: list[Item] = field(default_factory=list)
    removed: list[Item] = field(default_factory=list)
    moved: list[Item] = field(default_factory=list)
    newly_broken: list[Item] = field(default_factory=list)
    fixed: list[Item] = field(default_factory=list)
    changed: list[Item] = field(default_factory=list)
    # Text that changed on most pages. It is left out of `changed`.
    site_wide: list[Item] = field(default_factory=list)
    regressions: int = 0


def _current(db: Database) -> Side:
    if record.read(db).phase != "finished":
        raise CrawlerError(f"the crawl in {db.name} is unfinished; `crawler resume` finishes it")
    return Side(db, queries.entries(db), queries.broken(db))


def since_refresh(db: Database) -> Diff:
    if record.read(db).refreshed_at is None:
        raise CrawlerError("nothing to compare: run `crawler refresh` first, or name two databases")
    entries = list(queries.previous_entries(db))
    faults = {entry.id: entry.error for entry in entries if entry.error}
    return _compare(Side(db, entries, faults), _current(db))


def between(old: Database, new: Database) -> Diff:
    return _compare(_current(old), _current(new))


def _compare(old: Side, new: Side) -> Diff:
    diff = Diff()
    gone: list[str] = []
    arrived: dict[str, Entry] = {}
    kept: list[str] = []
    for key in sorted(old.pages.keys() | new.pages.keys()):
        before, after, answer = old.linked(key), new.linked(key), new.pages.get(key)
        was, fault = before and old.fault(key), new.fault(key)
        if after and fault:
            if not was:
                diff.newly_broken.append({"path": key, "problem": fault})
        elif was:
            diff.fixed.append({"path": key, "was": was, "still_linked": bool(after)})
        elif before and answer and answer.location and not fault:
            if old.end_of(key) != new.end_of(key):
                diff.moved.append({"path": key, "to": new.end_of(key), "redirected": True})
        elif before and after:
            kept.append(key)
        elif before and not before.location:
            gone.append(key)
        elif after and not after.location:
            arrived[key] = after
    _match_moves(diff, old, new, gone, arrived)
    diff.changed, diff.site_wide = find_changes(old, new, kept)
    unredirected = [move for move in diff.moved if not move["redirected"]]
    hidden = [
        change for change in diff.changed if change.get("noindex") == {"old": False, "new": True}
    ]
    diff.regressions = sum(map(len, (diff.newly_broken, diff.removed, unredirected, hidden)))
    return diff


def _match_moves(
    diff: Diff, old: Side, new: Side, gone: list[str], arrived: dict[str, Entry]
) -> None:
    by_hash = {entry.content_hash: key for key, entry in arrived.items() if entry.content_hash}
    for key in gone:
        if destination := by_hash.pop(old.pages[key].content_hash or "", None):
            diff.moved.append({"path": key, "to": destination, "redirected": False})
        else:
            answer = new.pages.get(key)
            skipped = answer and answer.reason != "unlinked" and f"skipped: {answer.reason}"
            diff.removed.append(
                {"path": key, "why": new.fault(key) or skipped or "no longer linked"}
            )
    destinations = {move["to"] for move in diff.moved}
    diff.added = [
        {"path": k, "title": e.title} for k, e in arrived.items() if k not in destinations
    ]
