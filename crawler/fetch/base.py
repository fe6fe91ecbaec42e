"""What a fetcher is given, and what it must give back."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Protocol


class Fields(dict[str, str]):
    """Headers whose names are in lower case already, and whose values hold no NUL."""


def _nothing() -> None:
    pass


@dataclass(slots=True)
class Request:
    url: str
    # Complete: credentials and cookies are here if this URL may have them.
    headers: dict[str, str]
    method: str = "GET"
    # Sends a further request that this page needs, under the crawl's scope, robots.txt and
    # pacing. It raises Refused for a URL that must not be fetched.
    subrequest: "Callable[[str], Response] | None" = None
    # Takes Set-Cookie headers that those requests should already see.
    receive_cookies: Callable[[list[str]], None] | None = None
    body: bytes | None = None


@dataclass(slots=True)
class Response:
    status: int
    headers: Mapping[str, str] = field(default_factory=dict)
    # Decompressed. An iterable is read only as far as the crawl needs it.
    body: bytes | Iterable[bytes] = b""
    # Each Set-Cookie header.
    cookies: list[str] = field(default_factory=list)
    close: Callable[[], None] = _nothing

    def __post_init__(self) -> None:
        if not isinstance(self.headers, Fields):
            self.headers = {k.lower(): v.replace("\0", " ") for k, v in self.headers.items()}

    @property
    def media_type(self) -> str | None:
        declared = self.headers.get("content-type", "").partition(";")[0].partition(",")[0]
        return declared.strip().lower()[:100] or None

    @property
    def chunks(self) -> Iterable[bytes]:
        return [self.body] if isinstance(self.body, bytes) else self.body

    def buffer(self, most: int) -> int | None:
        """Read ahead. Returns the size of the body if it has ended within `most` bytes."""
        rest, read, size = iter(self.chunks), [], 0
        for chunk in rest:
            read.append(chunk)
            if (size := size + len(chunk)) >= most:
                self.body = chain(read, rest)
                return None
        self.body = read
        return size

    @property
    def length(self) -> int | None:
        """The size of the body, if the headers tell it."""
        declared = self.headers.get("content-length", "")
        is_number = declared.isascii() and declared.isdigit() and len(declared) < 18
        return int(declared) if is_number and "content-encoding" not in self.headers else None


class Fetcher(Protocol):
    def __call__(self, request: Request, /) -> Response:
        """Send one request, and follow no redirect. Called from many threads at once."""
