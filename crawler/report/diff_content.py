"""What changed in the pages that both crawls have: text, title, noindex and canonical."""

import re
from collections import Counter
from typing import Any

from crawler.model import HTML_TYPES
from crawler.report.diff_side import Side

_DATE_WORD = re.compile(
    r"\d{1,2}(?:st|nd|rd|th)?|\d{4}|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
    r"|mon|tue|wed|thu|fri|sat|sun)(?:r?uary|ch|il|e|y|ust|t|t?ember|ober|[a-z]*day)?"
)
_HAS_DATE = re.compile(r"\b(?:19|20)\d\d\b|\d:\d\d\b|\b\d\d?([./-])\d\d?\1\d\d\b")
Item = dict[str, Any]


def _pattern(block: str) -> str:
    """One spelling for blocks that differ only in a date or a time."""
    if not _HAS_DATE.search(block):
        return block
    words = re.findall(r"[^\W\d]+", block.lower())
    return "date " + " ".join(word for word in words if not _DATE_WORD.fullmatch(word))


def find_changes(old: Side, new: Side, keys: list[str]) -> tuple[list[Item], list[Item]]:
    """The changes to single pages, and the text that changed on most."""
    edits, opaque = _edits(old, new, keys)
    pages_with = Counter(
        kind for blocks in edits.values() for kind in {(sign, _pattern(b)) for sign, b in blocks}
    )
    least = max(2, sum(new.pages[key].content_type in HTML_TYPES for key in keys) // 2 + 1)
    changed: list[Item] = []
    site_wide: dict[tuple[str, str], Item] = {}
    for key in keys:
        change = _changed_fields(old, new, key)
        own: dict[str, list[str]] = {"removed": [], "added": []}
        for sign, block in edits.get(key, ()):
            if (pages := pages_with[kind := (sign, _pattern(block))]) < least:
                own[sign].append(block)
            else:
                site_wide.setdefault(kind, {"change": sign, "text": block, "pages": pages})
        if own["removed"] or own["added"]:
            change["text"] = own
        elif key in opaque:
            change["content"] = {"old": old.pages[key].size, "new": new.pages[key].size}
        if change:
            changed.append({"path": key} | change)
    return changed, list(site_wide.values())


def _edits(
    old: Side, new: Side, keys: list[str]
) -> tuple[dict[str, list[tuple[str, str]]], set[str]]:
    """The blocks that each page lost or gained, and what differs but has no text to compare."""
    edits, opaque = {}, set()
    for key in keys:
        before, after = old.pages[key], new.pages[key]
        hashed = before.content_hash and after.content_hash
        if hashed and before.content_hash == after.content_hash:
            continue
        resized = before.size and after.size and before.size != after.size
        old_text, new_text = old.blocks(before), new.blocks(after)
        if old_text is not None and new_text is not None:
            edits[key] = [("removed", block) for block in old_text - new_text]
            edits[key] += [("added", block) for block in new_text - old_text]
        elif hashed or before.location or resized:
            opaque.add(key)
    return edits, opaque


def _changed_fields(old: Side, new: Side, key: str) -> Item:
    def fields(side: Side) -> Item:
        page = side.pages[key]
        canonical = page.canonical and side.key(page.canonical)
        return {"title": page.title, "noindex": bool(page.noindex), "canonical": canonical}

    before, after = fields(old), fields(new)
    # A staging site's canonical often names production, so equal URLs are equal too.
    if old.pages[key].canonical == new.pages[key].canonical:
        del before["canonical"]
    return {name: {"old": v, "new": after[name]} for name, v in before.items() if v != after[name]}
