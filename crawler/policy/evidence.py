"""Boils a suspect's answer down to marks: small hashes of what it shows.

A mark leaves out what a trap varies from page to page, so an endless space has only so many.
"""

import re
import zlib
from collections.abc import Iterable
from urllib.parse import unquote_plus

from crawler.links import Links
from crawler.model import Evidence
from crawler.policy.traps import is_dated
from crawler.urls import host_of, path_of, target_of

# How much of a file is looked at.
FILE_SAMPLE = 16 << 10
_MOST_RUNS = 2000
# A number with the ASCII letters around it, as in an id. Or else a word, in any script.
_WORD = re.compile(r"[a-z]*+\d[a-z\d]*+|[^\W\d_]+")
_LINE_END = re.compile("[\n<{]")
_DIGIT = re.compile(r"\d")

_Words = tuple[str, ...]


def page_evidence(url: str, text: str, links: Links, is_item: bool) -> Evidence:
    """`text` has a line for each run of text."""
    mark = _Marker(url)
    own_words = set(_words(unquote_plus(target_of(url))))
    link_texts = set(map(_words, links.texts))
    # A heading that lists the chosen filters is made of these.
    echoed = own_words.union(*link_texts)
    counts_figures = not is_dated(url)
    evidence = Evidence()
    for line in list(dict.fromkeys(text.split("\n")))[:_MOST_RUNS]:
        run = _words(line)
        numbers = set(filter(_DIGIT.search, run)) if _DIGIT.search(line) else set()
        words = [word for word in run if word not in numbers]
        left_out = own_words if run in link_texts else echoed
        if rest := [word for word in words if word not in left_out]:
            evidence.runs.append((mark(words), mark(rest)))
        # Two numbers in a run are more often a date, a time or a range.
        has_own_figure = words and len(numbers) == 1 and numbers.isdisjoint(own_words)
        if is_item and numbers & own_words:
            named = mark([*words, *sorted(numbers & own_words)])
            evidence.runs.append((named, named))
        elif has_own_figure and counts_figures and run not in link_texts:
            evidence.figures.append(mark(run))
    # In a gallery, only the pictures tell the pages apart.
    assets = (link for link, kind in zip(links.urls, links.kinds, strict=True) if kind == "asset")
    names = (mark([path_of(asset).rpartition("/")[2]]) for asset in assets)
    evidence.runs += [(name, name) for name in names][:_MOST_RUNS]
    return evidence


def file_evidence(url: str, start: bytes) -> Evidence:
    """A mark for each of a file's first lines, so that an export in another order is not new."""
    mark = _Marker(url)
    # A feed or an export may hold the time, and its own URL.
    own_words = set(_words(unquote_plus(target_of(url))))
    lines = _LINE_END.split(start[:FILE_SAMPLE].decode("latin-1"))
    if len(start) >= FILE_SAMPLE and len(lines) > 1:
        del lines[-1]
    marks = {
        mark(word for word in _words(line) if word not in own_words and not _DIGIT.search(word))
        for line in lines[:_MOST_RUNS]
    }
    return Evidence([(each, each) for each in marks])


def _words(text: str) -> _Words:
    return tuple(_WORD.findall(text.lower()))


class _Marker:
    """Makes the marks of one host, which mean nothing on another."""

    def __init__(self, url: str) -> None:
        self._seed = zlib.crc32(host_of(url).encode())

    def __call__(self, words: Iterable[str]) -> int:
        return zlib.crc32(" ".join(words).encode(errors="replace"), self._seed)
