"""What a parser is given, and what it must look like."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Protocol, TypeVar

from crawler.config.model import Settings
from crawler.errors import Refused
from crawler.model import Parsed

_Item = TypeVar("_Item")
_ITEMS_PER_CLOCK_READING = 64


@dataclass(slots=True)
class Document:
    """One answer's body, with what a parser needs to know about it."""

    url: str
    content_type: str
    # The body as it arrives, after decompression. It can be read once.
    chunks: Iterator[bytes]
    settings: Settings
    wants_text: bool = False

    def read(self) -> bytes:
        return b"".join(self.chunks)

    def read_head(self, size: int) -> bytes:
        """At least `size` bytes; fewer only if the body has ended."""
        head = []
        for chunk in self.chunks:
            head.append(chunk)
            size -= len(chunk)
            if size <= 0:
                break
        return b"".join(head)

    def check_count(self, links: int) -> None:
        if links > self.settings.max_links:
            raise Refused("max_links", f"more than {self.settings.max_links:,} links or anchors")


class Deadline:
    """The CPU time that the current thread may still spend on one page."""

    def __init__(self, seconds: float = Settings.model_fields["max_parse_time"].default) -> None:
        self.seconds = seconds
        self._end = time.thread_time() + seconds

    def spend(self, seconds: float) -> None:
        """Counts time that another process took."""
        self._end -= seconds

    def watch(self, items: Iterable[_Item]) -> Iterator[_Item]:
        """The same items, with a look at the clock after every few."""
        return chain.from_iterable(self._batches(iter(items)))

    def _batches(self, items: Iterator[_Item]) -> Iterator[list[_Item]]:
        while batch := list(islice(items, _ITEMS_PER_CLOCK_READING)):
            yield batch
            if len(batch) == _ITEMS_PER_CLOCK_READING:
                self.check()

    def check(self) -> None:
        if time.thread_time() > self._end:
            raise Refused("max_parse_time", f"over {self.seconds:g} s to parse")


class Parser(Protocol):
    """Reads the documents of one media type. It is called from several threads."""

    def __call__(self, document: Document, /) -> Parsed:
        """Find the links in a document. They may be relative to its URL."""
