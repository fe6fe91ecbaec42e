"""Links: one, a page's as columns, and chains of redirects."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any, NamedTuple


class Link(NamedTuple):
    """One edge from a document to a URL."""

    url: str
    kind: str = "link"
    text: str | None = None
    fragment: str | None = None
    nofollow: int = 0


class Span(NamedTuple):
    """A URL at `text[start:end]`; `href` is that text with its escapes undone."""

    start: int
    end: int
    href: str
    kind: str


def from_the_end(hops: Mapping[str, str]) -> list[str]:
    """The sources of redirects, each after the one that it leads to. Loops are left out."""
    sources = defaultdict(list)
    for source, target in hops.items():
        sources[target].append(source)
    ordered = [source for source, target in hops.items() if target not in hops]
    # The list grows as it is read, until each chain has been followed back to its start.
    for source in ordered:
        ordered += sources[source]
    return ordered


class Links:
    """The links of one document, as a list for each field of `Link`.

    A crawl meets links by the million, and columns pass from parser to database with no object
    made for each. In a column, empty text stands for None.
    """

    __slots__ = ("fragments", "kinds", "nofollows", "texts", "urls")

    def __init__(self, links: Iterable[Link] = ()) -> None:
        self.urls: list[str] = []
        self.kinds: list[str] = []
        self.texts: list[str] = []
        self.fragments: list[str] = []
        self.nofollows: list[int] = []
        for link in links:
            self.add(*link)

    def add(
        self, url: str, kind: str, text: str | None, fragment: str | None, nofollow: int
    ) -> None:
        self.urls.append(url)
        self.kinds.append(kind)
        self.texts.append(text or "")
        self.fragments.append(fragment or "")
        self.nofollows.append(nofollow)

    @property
    def columns(self) -> tuple[list[Any], ...]:
        return self.urls, self.kinds, self.texts, self.fragments, self.nofollows

    def extend(self, other: "Links") -> None:
        for column, more in zip(self.columns, other.columns, strict=True):
            column.extend(more)

    def drop_repeats(self) -> None:
        """Keep the first of the links that differ only in their text."""
        keys = list(zip(self.urls, self.kinds, self.fragments, self.nofollows, strict=True))
        if len(set(keys)) == len(keys):
            return
        first_places: dict[tuple[str, str, str, int], int] = {}
        for place, key in enumerate(keys):
            first_places.setdefault(key, place)
        for column in self.columns:
            column[:] = [column[place] for place in first_places.values()]

    def runs(self) -> Iterator[tuple[str, int, int]]:
        """The kind, nofollow and length of each stretch of links that agree in the first two."""
        start = 0
        for kind, run in groupby(self.kinds):
            end = start + len(list(run))
            for nofollow, part in groupby(self.nofollows[start:end]):
                yield kind, nofollow, len(list(part))
            start = end

    def __len__(self) -> int:
        return len(self.urls)

    def __iter__(self) -> Iterator[Link]:
        for url, kind, text, fragment, nofollow in zip(*self.columns, strict=True):
            yield Link(url, kind, text or None, fragment or None, nofollow)
