"""Closes the elements that a page leaves open, when they nest too deep for a tree.

A long list whose rows each lack an end tag does that. Browsers cap the depth too.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from lxml import etree

_MOST_LEVELS = 512
# These stay open, so that what follows is still within the page's own frame, such as its <main>.
_OUTER_LEVELS = 64
# The cut is made this far above the innermost element, so that it falls between two rows.
_INNER_LEVELS = 32


class _OpenElement(NamedTuple):
    tag: str
    # Where end tags can go in ahead of it: outside any tag, comment or script.
    offset: int


class _Tracker:
    """Owns a parser that builds no tree, and follows which elements are open in it."""

    def __init__(self) -> None:
        self.open: list[_OpenElement] = []
        self._after_last_tag = 0
        self._has_seen_tag = False
        # lxml's types ask for methods that it does not need.
        untyped: Any = self
        self._parser = etree.HTMLParser(target=untyped, encoding="utf-8", huge_tree=True)

    def feed(self, piece: bytes, next_offset: int) -> None:
        self._has_seen_tag = False
        self._parser.feed(piece)
        if self._has_seen_tag:
            self._after_last_tag = next_offset

    def start(self, tag: str, _: Mapping[str, str]) -> None:
        self.open.append(_OpenElement(tag, self._after_last_tag))
        self._has_seen_tag = True

    def end(self, _: str) -> None:
        self.open.pop()
        self._has_seen_tag = True


def limit_depth(markup: bytes) -> bytes:
    """The same UTF-8 markup, with end tags added wherever it gets too deep."""
    tracker = _Tracker()
    parts = []
    copied = 0
    position = 0
    while (next_tag := markup.find(b"<", position + 1)) > 0:
        tracker.feed(markup[position:next_tag], next_tag)
        position = next_tag
        if len(tracker.open) <= _MOST_LEVELS:
            continue
        cut = tracker.open[-_INNER_LEVELS].offset
        # Nothing closes a <plaintext>, so the same cut can come up twice.
        if cut > copied:
            parts.append(markup[copied:cut])
            parts.append(_end_tags(tracker.open[_OUTER_LEVELS:-_INNER_LEVELS]))
            copied = cut
            # The tracker is past the cut, so it closes the inner levels too and reads them again.
            tracker.feed(_end_tags(tracker.open[_OUTER_LEVELS:]), cut)
            position = cut
    parts.append(markup[copied:])
    return b"".join(parts)


def _end_tags(elements: Sequence[_OpenElement]) -> bytes:
    return "".join(f"</{element.tag}>" for element in reversed(elements)).encode()
