"""Cuts a page's Markdown at its headings into pieces for a search index or a language model."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

Chunk = dict[str, Any]
# The offset, level, title and anchor of each heading.
Sections = list[tuple[int, int, str, str | None]]

_FENCE = re.compile(r"\s*(`{3,})")
_TABLE_RULE = re.compile(r"\s*\|(?: :?-+:? \|)+\s*")


def chunks_of(
    url: str, title: str | None, markdown: str, sections: Sections, size: int
) -> Iterator[Chunk]:
    seen: Counter[tuple[str, ...]] = Counter()
    for headings, anchor, text in _sections(markdown, sections):
        for piece in _pieces(text, size):
            seen[headings] += 1
            # It stays the same when the text does not, and when other sections come and go.
            place = "\n".join([url, *headings, str(seen[headings])])
            yield {
                "id": hashlib.sha256(place.encode()).hexdigest()[:24],
                "url": url,
                "anchor": anchor,
                "link": f"{url}#{quote(anchor)}" if anchor and "#" not in url else url,
                "title": title,
                "headings": list(headings),
                "text": piece,
                "hash": hashlib.sha256(piece.encode()).hexdigest(),
            }


def _sections(
    markdown: str, sections: Sections
) -> Iterator[tuple[tuple[str, ...], str | None, str]]:
    """The heading path, the anchor and the text of each that has more than its heading."""
    starts = [offset for offset, *_ in sections]
    ends = [*starts, len(markdown)]
    if opening := markdown[: ends[0]].strip():
        yield (), None, opening
    path: list[tuple[int, str, str | None]] = []
    for place, (start, level, title, anchor) in enumerate(sections):
        path = [each for each in path if each[0] < level] + [(level, title, anchor)]
        text = markdown[start : ends[place + 1]].strip()
        has_subsection = place + 1 < len(sections) and sections[place + 1][1] > level
        if "\n" in text or not has_subsection:
            nearest_anchor = next((each[2] for each in reversed(path) if each[2]), None)
            yield tuple(each[1] for each in path), nearest_anchor, text


def _pieces(text: str, size: int) -> Iterator[str]:
    if len(text) <= size:
        yield text
        return
    parts = [part for block in _blocks(text) for part in _within_size(block, size)]
    yield from _packed(parts, "\n\n", size)


def _packed(parts: list[str], joint: str, size: int) -> Iterator[str]:
    """As many together as fit."""
    together: list[str] = []
    length = 0
    for part in parts:
        if together and length + len(part) > size:
            yield joint.join(together)
            together = []
            length = 0
        together.append(part)
        length += len(part) + len(joint)
    if together:
        yield joint.join(together)


def _blocks(text: str) -> Iterator[list[str]]:
    """The lines of each paragraph, table or code block."""
    block: list[str] = []
    fence = None
    for line in text.split("\n"):
        if fence or line.strip():
            block.append(line)
        elif block:
            yield block
            block = []
        if fence:
            fence = None if line.strip() == fence else fence
        elif opening := _FENCE.match(line):
            fence = opening[1]
    if block:
        yield block


def _within_size(lines: list[str], size: int) -> list[str]:
    """Each part of a code block gets its fences, and each part of a table its head."""
    whole = "\n".join(lines)
    if len(whole) <= size:
        return [whole]
    head: list[str] = []
    foot: list[str] = []
    if len(lines) > 2 and _FENCE.match(lines[0]) and _FENCE.match(lines[-1]):
        head = lines[:1]
        foot = lines[-1:]
    elif len(lines) > 2 and _TABLE_RULE.fullmatch(lines[1]):
        head = lines[:2]
    room = size - sum(len(line) + 1 for line in head + foot)
    if 2 * room < size:
        head = foot = []
        room = size
    inner = lines[len(head) : len(lines) - len(foot)]
    short_lines = [part for line in inner for part in _split_line(line, room)]
    return ["\n".join([*head, part, *foot]) for part in _packed(short_lines, "\n", room)]


def _split_line(line: str, size: int) -> Iterator[str]:
    start = 0
    while len(line) - start > size:
        end = line.rfind(" ", start + size // 2, start + size) + 1 or start + size
        yield line[start:end]
        start = end
    yield line[start:]
