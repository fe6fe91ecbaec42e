"""`crawler search`: the best pages for some words, each with the passage that has them."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from crawler.errors import SettingsError
from crawler.store import derived
from crawler.store.database import Database
from crawler.text import printable
from crawler.words import composed, folded, pattern_for, phrases_of, searchable

PARTS = ("texts", "search_index")
_MOST_WORDS = 200
_SNIPPET_LENGTH = 200
_BEFORE_FIRST_MATCH = 50
_MOST_PLACES_TRIED = 200
# The index's best pages are ranked again by their titles, and some may be copies of others.
_CANDIDATES_A_HIT = 3
_LEAST_CANDIDATES = 200
_WORTH_OF_A_NAME = 2


class Hit(NamedTuple):
    """A page that has all the words. `highlights` are the start and end of each in `snippet`."""

    url: str
    title: str | None
    score: float
    snippet: str
    highlights: list[tuple[int, int]]
    # That of the URL, in the view `urls`.
    id: int


def search(db: Database, query: str, limit: int) -> list[Hit]:
    phrases = phrases_of(query)
    if not phrases:
        raise SettingsError("give a word to search for")
    if sum(len(phrase.split()) for phrase in phrases) > _MOST_WORDS:
        raise SettingsError(f"a search can have at most {_MOST_WORDS} words")
    return list(islice(_distinct_hits(db, phrases, limit), limit))


def _distinct_hits(db: Database, phrases: list[str], limit: int) -> Iterator[Hit]:
    pattern = pattern_for(phrases)
    seen = set()
    found = derived.search(db, phrases, max(_LEAST_CANDIDATES, _CANDIDATES_A_HIT * limit))
    scores = {page.id: page.score * _worth_of_title(page.title, phrases) for page in found}
    for page in sorted(found, key=lambda page: -scores[page.id]):
        text = derived.text_of(db, page.id)
        identity = hash((page.title, text))
        if identity not in seen:
            seen.add(identity)
            snippet = _snippet(composed(text), pattern)
            places = [found.span() for found in pattern.finditer(folded(snippet))]
            yield Hit(
                page.url, page.title, float(f"{scores[page.id]:.4g}"), snippet, places, page.id
            )


def _worth_of_title(title: str | None, phrases: list[str]) -> int:
    """A page whose title begins with the words is about them."""
    is_named_so = f"{searchable(title or '')} ".startswith(f"{' '.join(phrases)} ")
    return _WORTH_OF_A_NAME if is_named_so else 1


def _snippet(text: str, pattern: re.Pattern[str]) -> str:
    """The first passage with the most different words of the search."""
    matches = list(islice(pattern.finditer(folded(text)), _MOST_PLACES_TRIED))

    def variety(first: re.Match[str]) -> int:
        end = first.start() + _SNIPPET_LENGTH - _BEFORE_FIRST_MATCH
        return len({each[0] for each in matches if first.start() <= each.start() < end})

    place = max(matches, key=variety).start() if matches else 0
    start = max(place - _BEFORE_FIRST_MATCH, text.rfind("\n", 0, place) + 1)
    if start and not text[start - 1].isspace():
        start = text.find(" ", start, place) + 1 or start
    end = start + _SNIPPET_LENGTH
    if end < len(text):
        end = max(text.rfind(" ", start, end), end - _BEFORE_FIRST_MATCH)
    opening = "…" if start and text[start - 1] != "\n" else ""
    closing = "…" if end < len(text) else ""
    return opening + printable(text[start:end].replace("\n", " ")) + closing


def highlighted(hit: Hit, opening: str, closing: str) -> str:
    pieces = []
    position = 0
    for start, end in hit.highlights:
        pieces += [hit.snippet[position:start], opening, hit.snippet[start:end], closing]
        position = end
    return "".join([*pieces, hit.snippet[position:]])
