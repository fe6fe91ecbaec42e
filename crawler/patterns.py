"""The URL patterns of `include`, `exclude` and the like, and the shapes that they can name."""

import re
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import unquote

from crawler.text import printable
from crawler.urls import host_of, path_of, target_of

_LOOKS_LIKE_REGEX = re.compile(r"[\\^$(|]|\.[*+]|\[(?!\])")
SHAPE_PREFIX = "shape:"
NUMBER_MARK = "{n}"
_NUMBER = re.compile(r"\d+")
_PARAMETER_END = re.compile("[&;]")
_LONGEST_SHAPE = 500


def parameters_of(url: str) -> list[tuple[str, str]]:
    """Each name and value in the query, decoded."""
    written = filter(None, _PARAMETER_END.split(url.partition("?")[2]))
    pairs = (parameter.partition("=") for parameter in written)
    return [(unquote(name), unquote(value)) for name, _, value in pairs]


@lru_cache(maxsize=4096)
def shape_of(url: str) -> str:
    """What URLs of one kind share: /list/2/?sort=a&page=3 has the shape /list/{n}/?page&sort."""
    segments = path_of(url).split("/")
    path = "/".join(NUMBER_MARK if _NUMBER.search(unquote(each)) else each for each in segments)
    names = sorted({_NUMBER.sub(NUMBER_MARK, name) for name, _ in parameters_of(url)})
    return printable(f"{path}?{'&'.join(names)}" if names else path)[:_LONGEST_SHAPE]


def _has_shape(url: str, wanted: str) -> bool:
    """`wanted` may begin with a host, and have `*` for any one segment or for any query."""
    place, _, names = wanted.partition("?")
    host, *segments = place.split("/")
    own_path, _, own_names = shape_of(url).partition("?")
    own_segments = own_path.split("/")[1:]
    if host not in ("", host_of(url)) or len(segments) != len(own_segments):
        return False
    same_path = all(each in ("*", own) for each, own in zip(segments, own_segments, strict=True))
    if names == "*":
        return same_path and bool(own_names)
    return same_path and set(names.split("&")) == set(own_names.split("&"))


def contains_in_order(text: str, pieces: list[str], start: int = 0) -> bool:
    """Wildcard matching in linear time, which a regular expression would not promise."""
    for piece in pieces:
        start = text.find(piece, start)
        if start < 0:
            return False
        start += len(piece)
    return True


class Pattern:
    """Text to find in a URL, where `*` is any run; a regular expression; or a shape."""

    def __init__(self, source: str) -> None:
        if not source.strip():
            raise ValueError("an empty pattern would match every URL")
        self.source = source
        self._pieces = source.split("*")
        self._is_shape = source.startswith(SHAPE_PREFIX)
        may_be_regex = _LOOKS_LIKE_REGEX.search(source) and not self._is_shape
        try:
            self._regex = re.compile(source) if may_be_regex else None
        except re.error as error:
            raise ValueError(f"{source!r} is not a valid regular expression ({error})") from None

    def matches(self, url: str) -> bool:
        if self._is_shape:
            return _has_shape(url, self.source.removeprefix(SHAPE_PREFIX))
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
