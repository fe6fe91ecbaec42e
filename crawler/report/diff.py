"""What differs between two crawls of a site. URLs on the site itself are matched by path."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from crawler.errors import CrawlerError
from crawler.links import from_the_end
from crawler.model import HTML_TYPES
from crawler.parse.visible import visible_blocks
from crawler.policy.traps import DATE_WORD
from crawler.store import queries, record
from crawler.store.database import Database
from crawler.store.queries import Entry, describe_fault
from crawler.urls import host_of, target_of

_HAS_DATE = re.compile(r"\b(?:19|20)\d\d\b|\d:\d\d\b|\b\d\d?([./-])\d\d?\1\d\d\b")
Item = dict[str, Any]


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


class _Side:
    def __init__(self, db: Database, entries: Iterable[Entry], faults: dict[int, str]) -> None:
        self.db, self._faults = db, faults
        self._host = host_of(queries.main_origin(db) + "/")
        self.pages = {self.key(entry.url): entry for entry in entries}

    def key(self, url: str) -> str:
        return target_of(url) if "://" in url and host_of(url) == self._host else url

    def linked(self, key: str) -> Entry | None:
        entry = self.pages.get(key)
        return entry if entry and entry.state in ("done", "failed") else None

    @cached_property
    def _ends(self) -> dict[str, str | None]:
        hops = {key: self.key(page.location) for key, page in self.pages.items() if page.location}
        ends: dict[str, str | None] = dict.fromkeys(hops)
        for key in from_the_end(hops):
            ends[key] = ends.get(hops[key], hops[key])
        return ends

    def end_of(self, key: str) -> str | None:
        """Where its redirects lead; None for a loop."""
        return self._ends.get(key, key)

    def fault(self, key: str) -> str | None:
        page = self.pages.get(key)
        if not (page and page.reason == "unlinked"):
            return self._faults.get(page.id) if page else None
        # It is no longer judged as a link's target, but its last answer tells what became of it.
        if (end := self.end_of(key)) is None:
            return "redirect loop"
        last = self.pages.get(end, page)
        return self._faults.get(last.id) or describe_fault(last.status, last.error)

    def blocks(self, entry: Entry) -> Counter[str] | None:
        body = (
            queries.body(self.db, entry.content_hash) if entry.content_type in HTML_TYPES else None
        )
        return None if body is None else Counter(visible_blocks(body, entry.encoding))


def _current(db: Database) -> _Side:
    if record.read(db).phase != "finished":
        raise CrawlerError(f"the crawl in {db.name} is unfinished; `crawler resume` finishes it")
    return _Side(db, queries.entries(db), queries.broken(db))


def since_refresh(db: Database) -> Diff:
    if record.read(db).refreshed_at is None:
        raise CrawlerError("nothing to compare: run `crawler refresh` first, or name two databases")
    entries = list(queries.previous_entries(db))
    faults = {entry.id: entry.error for entry in entries if entry.error}
    return _compare(_Side(db, entries, faults), _current(db))


def between(old: Database, new: Database) -> Diff:
    return _compare(_current(old), _current(new))


def _compare(old: _Side, new: _Side) -> Diff:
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
    _find_changes(diff, old, new, kept)
    unredirected = [move for move in diff.moved if not move["redirected"]]
    hidden = [
        change for change in diff.changed if change.get("noindex") == {"old": False, "new": True}
    ]
    diff.regressions = sum(map(len, (diff.newly_broken, diff.removed, unredirected, hidden)))
    return diff


def _match_moves(
    diff: Diff, old: _Side, new: _Side, gone: list[str], arrived: dict[str, Entry]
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


def _pattern(block: str) -> str:
    """One spelling for blocks that differ only in a date or a time."""
    if not _HAS_DATE.search(block):
        return block
    words = re.findall(r"[^\W\d]+", block.lower())
    return "date " + " ".join(word for word in words if not DATE_WORD.fullmatch(word))


def _find_changes(diff: Diff, old: _Side, new: _Side, keys: list[str]) -> None:
    edits: dict[str, dict[str, list[str]]] = {}
    opaque: set[str] = set()
    pages_with: dict[str, dict[str, set[str]]] = {
        "removed": defaultdict(set),
        "added": defaultdict(set),
    }
    for key in keys:
        before, after = old.pages[key], new.pages[key]
        hashed = before.content_hash and after.content_hash
        if hashed and before.content_hash == after.content_hash:
            continue
        old_text, new_text = old.blocks(before), new.blocks(after)
        if old_text is not None and new_text is not None:
            edits[key] = {"removed": list(old_text - new_text), "added": list(new_text - old_text)}
            for side, blocks in edits[key].items():
                for block in blocks:
                    pages_with[side][_pattern(block)].add(key)
        elif (
            hashed or before.location or (before.size and after.size and before.size != after.size)
        ):
            opaque.add(key)
    least = max(2, sum(new.pages[key].content_type in HTML_TYPES for key in keys) // 2 + 1)
    reported: set[tuple[str, str]] = set()
    for key in keys:
        change = _changed_fields(old, new, key)
        own: dict[str, list[str]] = {"removed": [], "added": []}
        for side, blocks in edits.get(key, {}).items():
            for block in blocks:
                if (pages := len(pages_with[side][pattern := _pattern(block)])) < least:
                    own[side].append(block)
                elif (side, pattern) not in reported:
                    reported.add((side, pattern))
                    diff.site_wide.append({"change": side, "text": block, "pages": pages})
        if own["removed"] or own["added"]:
            change["text"] = own
        elif key in opaque:
            change["content"] = {"old": old.pages[key].size, "new": new.pages[key].size}
        if change:
            diff.changed.append({"path": key} | change)


def _changed_fields(old: _Side, new: _Side, key: str) -> Item:
    def fields(side: _Side) -> Item:
        page = side.pages[key]
        canonical = page.canonical and side.key(page.canonical)
        return {"title": page.title, "noindex": bool(page.noindex), "canonical": canonical}

    before, after = fields(old), fields(new)
    # A staging site's canonical often names production, so equal URLs are equal too.
    if old.pages[key].canonical == new.pages[key].canonical:
        del before["canonical"]
    return {name: {"old": v, "new": after[name]} for name, v in before.items() if v != after[name]}
