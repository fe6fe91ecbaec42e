"""What a fetcher is given, and what it must give back."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Protocol


def _join_repeats(header_lines: Iterable[tuple[str, str]]) -> dict[str, str]:
    """One value for each name."""
    headers: dict[str, str] = {}
    for name, value in header_lines:
        if name not in headers:
            headers[name] = value
        elif name == "set-cookie":
            # A cookie may hold a comma itself.
            headers[name] += "\n" + value
        elif name != "location":
            headers[name] += ", " + value
    return headers


def _tidy(header_lines: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """Names in lower case, and no NUL, which PostgreSQL cannot store."""
    return [
        (name.lower().replace("\0", " "), value.replace("\0", " ").strip(" \t"))
        for name, value in header_lines
    ]


def _nothing() -> None:
    pass


@dataclass(slots=True)
class Request:
    """One request, ready to be sent."""

    url: str
    # Complete: credentials and cookies are here if this URL may have them.
    headers: dict[str, str]
    method: str = "GET"
    body: bytes | None = None


@dataclass(slots=True)
class Response:
    """One answer. It may hold a connection until its body is read or `close` is called."""

    status: int
    # By lower-case name, with repeats joined. Made from `header_lines` if it is not given.
    headers: Mapping[str, str] = field(default_factory=dict)
    # Decompressed. An iterable is read only as far as the crawl needs it.
    body: bytes | Iterable[bytes] = b""
    # Each Set-Cookie header.
    cookies: list[str] = field(default_factory=list)
    close: Callable[[], None] = _nothing
    # Every header in order, with repeats apart. Made from `headers` and `cookies` if not given.
    header_lines: list[tuple[str, str]] = field(default_factory=list)
    # From the start of the request to the first byte of the answer, if that is known.
    first_byte_seconds: float | None = None

    def __post_init__(self) -> None:
        self.header_lines = _tidy(self.header_lines)
        if not self.headers and self.header_lines:
            self.headers = _join_repeats(self.header_lines)
            return
        given = _tidy(self.headers.items())
        self.headers = _join_repeats(given)
        if not self.header_lines:
            self.header_lines = given
            if "set-cookie" not in self.headers:
                self.header_lines += _tidy(("set-cookie", cookie) for cookie in self.cookies)

    @property
    def media_type(self) -> str | None:
        declared = self.headers.get("content-type", "").partition(";")[0].partition(",")[0]
        return declared.strip().lower()[:100] or None

    @property
    def chunks(self) -> Iterable[bytes]:
        return [self.body] if isinstance(self.body, bytes) else self.body

    def buffer(self, most: int) -> int | None:
        """Read ahead. Returns the size of the body if it has ended within `most` bytes."""
        rest = iter(self.chunks)
        read = []
        size = 0
        for chunk in rest:
            read.append(chunk)
            size += len(chunk)
            if size >= most:
                self.body = chain(read, rest)
                return None
        self.body = read
        return size

    def peek(self, size: int) -> bytes:
        """The first so many bytes. They stay in the body."""
        rest = iter(self.chunks)
        start = b""
        while len(start) < size and (chunk := next(rest, None)) is not None:
            start += chunk
        self.body = chain([start], rest)
        return start[:size]

    @property
    def length(self) -> int | None:
        """The size of the body, if the headers tell it."""
        declared = self.headers.get("content-length", "")
        is_number = declared.isascii() and declared.isdigit() and len(declared) < 18
        return int(declared) if is_number and "content-encoding" not in self.headers else None


class Fetcher(Protocol):
    """Anything that can answer a request: HTTP, a folder, a browser or a plugin."""

    def __call__(self, request: Request, /) -> Response:
        """Send one request, and follow no redirect. Called from many threads at once."""
