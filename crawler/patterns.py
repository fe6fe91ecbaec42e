"""The URL patterns of `include`, `exclude` and `check --ignore`."""

import re
from collections.abc import Iterable
from urllib.parse import unquote

from crawler.urls import target_of

_LOOKS_LIKE_REGEX = re.compile(r"[\\^$(|]|\.[*+]|\[(?!\])")


def contains_in_order(text: str, pieces: list[str], start: int = 0) -> bool:
    """Wildcard matching in linear time, which a regular expression would not promise."""
    for piece in pieces:
        start = text.find(piece, start)
        if start < 0:
            return False
        start += len(piece)
    return True


class Pattern:
    """Text to find in a URL, where `*` is any run; or a regular expression."""

    def __init__(self, source: str) -> None:
        if not source.strip():
            raise ValueError("an empty pattern would match every URL")
        self.source = source
        self._pieces = source.split("*")
        try:
            self._regex = re.compile(source) if _LOOKS_LIKE_REGEX.search(source) else None
        except re.error as error:
            raise ValueError(f"{source!r} is not a valid regular expression ({error})") from None

    def matches(self, url: str) -> bool:
        return self._found_in(url) or ("%" in url and self._found_in(unquote(url)))

    def _found_in(self, url: str) -> bool:
        if contains_in_order(url, self._pieces):
            return True
        return bool(self._regex and (self._regex.search(url) or self._regex.search(target_of(url))))


class Patterns:
    def __init__(self, sources: Iterable[str]) -> None:
        self._patterns = [Pattern(source) for source in sources]

    def first_match(self, url: str) -> str | None:
        return next((pattern.source for pattern in self._patterns if pattern.matches(url)), None)
