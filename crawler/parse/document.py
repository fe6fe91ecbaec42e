"""What a parser is given, and what it must look like."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from crawler.config.model import Settings
from crawler.errors import Refused
from crawler.model import Parsed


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


class Parser(Protocol):
    """Reads the documents of one media type. It is called from several threads."""

    def __call__(self, document: Document, /) -> Parsed:
        """Find the links in a document. They may be relative to its URL."""
