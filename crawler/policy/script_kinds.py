"""For `auto_render`: which pages are of one kind, which to try in the browser, and what counts.

Pages are of one kind if they have the same scripts, and the same empty places for those to fill.
"""

import re
import threading
import zlib
from collections import Counter
from collections.abc import Iterable

from crawler.links import Link
from crawler.model import Parsed
from crawler.policy.routes import route_in
from crawler.urls import host_of

_SCRIPT = re.compile(rb"<script\b([^<>]*+)>((?:[^<]++|<(?!/?script))*+)", re.IGNORECASE)
_SOURCE = re.compile(rb"""\bsrc\s*=\s*["']?(?:[^"'\s?]*/)?([^"'\s?]*)""", re.IGNORECASE)
_HOLDS_DATA = re.compile(rb"""\btype\s*=\s*["']?[\w/+]*(?:json|template)""", re.IGNORECASE)
# Only names that are called: the data in a script differs from page to page.
_CALL = re.compile(rb"\b([a-zA-Z_]\w*+)\(|\.(innerHTML|location|href)\b")
_STRING = re.compile(rb""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'""")
_EMPTY_PLACE = re.compile(rb"<(div|main|section|ul|tbody|\w+-[\w-]+)\b([^<>]*+)>\s*+</")
_ID = re.compile(rb"""\bid=["']?([a-zA-Z_-]*)""")
_WORD = re.compile(r"[^\W\d_]+")
# Fewer are a button or a tooltip.
_LEAST_NEW_LETTERS = 40
# Of one kind, the pages with these numbers are tried: 1, 20, 400, and then every 2,000th.
_SAMPLE_GROWTH = 20
_LONGEST_GAP = 2000
_MOST_KINDS = 100_000


def script_kind(url: str, body: bytes) -> int | None:
    """None for a page without scripts."""
    traits = set()
    for attributes, code in _SCRIPT.findall(body):
        if source := _SOURCE.search(attributes):
            traits.add(source[1])
        elif not _HOLDS_DATA.search(attributes):
            traits.add(b"inline")
            traits.update(map(b"".join, _CALL.findall(_STRING.sub(b"", code))))
    if not traits:
        return None
    for tag, attributes in _EMPTY_PLACE.findall(body):
        named = _ID.search(attributes)
        if named or b"-" in tag or tag == b"main":
            traits.add(b"<" + tag + (named[1] if named else b""))
    return zlib.crc32(b" ".join([host_of(url).encode(), *sorted(traits)]))


def has_gained(url: str, before: Parsed, after: Parsed, more_links: Iterable[Link]) -> bool:
    """Whether rendering has added a link within the host, or some text."""
    host = host_of(url)

    def targets(links: Iterable[Link]) -> set[tuple[str, str | None]]:
        pages = (link for link in links if link.kind != "asset" and host_of(link.url) == host)
        return {(link.url, route_in(link.fragment)) for link in pages}

    if targets([*after.links, *more_links]) - targets(before.links) - {(url, None)}:
        return True
    old_words = set(_WORD.findall(before.text))
    new_letters = sum(len(word) for word in set(_WORD.findall(after.text)) - old_words)
    # On a page that is nearly empty, a few words are all its content.
    return new_letters > min(_LEAST_NEW_LETTERS, sum(map(len, old_words)) // 2)


class Sampler:
    """Owns what one worker knows of each kind. Many threads may call it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._seen: Counter[int] = Counter()
        self._next_sample: dict[int, int] = {}
        self._gaining: set[int] = set()

    def has_gained(self, kind: int | None) -> bool:
        return kind in self._gaining

    def note_gain(self, kind: int | None) -> None:
        if kind is not None:
            self._gaining.add(kind)

    def takes(self, kind: int | None) -> bool:
        """Whether to try the next page of this kind."""
        if kind is None:
            return False
        with self._lock:
            if len(self._seen) > _MOST_KINDS:
                self._seen.clear()
                self._next_sample.clear()
            self._seen[kind] += 1
            number = self._seen[kind]
            if number < self._next_sample.get(kind, 1):
                return False
            self._next_sample[kind] = min(number * _SAMPLE_GROWTH, number + _LONGEST_GAP)
            return True
