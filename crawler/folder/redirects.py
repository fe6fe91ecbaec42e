"""The rules of a `_redirects` file, as static hosts read them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from heapq import merge
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

from crawler.urls import host_of, normalize, path_of

_STATUS = re.compile(r"([1-5]\d\d)(!?)")
_PLACEHOLDER = re.compile(r":[a-zA-Z]\w*")
_COMMENT = re.compile(r"(?:^|\s)#.*")
_USUAL_STATUS = 301


class Rule(NamedTuple):
    """One line: `/from/:name/* [key=:value] /to/:name/:splat [status[!]]`."""

    line: int
    # The path's segments. One may be a placeholder, and the last may end with `*`.
    segments: tuple[str, ...]
    parameters: dict[str, str]
    target: str
    status: int
    # It holds even where a file answers.
    is_forced: bool


class Match(NamedTuple):
    """A rule that holds for a URL, with its placeholders filled in."""

    rule: Rule
    target: str


def _segments(path: str) -> tuple[str, ...]:
    """A closing slash makes no difference."""
    return tuple(path.strip("/").split("/"))


class Redirects:
    """Owns the rules for one host, and the numbers of the lines that are no rules."""

    def __init__(self, text: str, host: str) -> None:
        self.bad_lines: list[int] = []
        # A file may have thousands of rules, but few with placeholders.
        self._by_path: dict[tuple[str, ...], list[Rule]] = defaultdict(list)
        self._with_placeholders: list[Rule] = []
        for number, line in enumerate(text.splitlines(), 1):
            try:
                rule = _read_rule(number, _COMMENT.sub("", line).split(), host)
            except ValueError:
                self.bad_lines.append(number)
                continue
            if rule is None:
                continue
            if any(each.startswith(":") or each.endswith("*") for each in rule.segments):
                self._with_placeholders.append(rule)
            else:
                self._by_path[rule.segments].append(rule)

    def matches(self, path: str, query: str) -> Iterator[Match]:
        """In the order of the file."""
        written = _segments(path)
        exact = self._by_path.get(tuple(map(unquote, written)), [])
        for rule in merge(exact, self._with_placeholders):
            values = _path_values(rule.segments, written)
            parameters = None if values is None else _query_values(rule.parameters, query)
            if values is not None and parameters is not None:
                yield Match(rule, _filled(rule.target, values | parameters))


def _read_rule(number: int, words: list[str], host: str) -> Rule | None:
    """None for an empty line, and for a rule that is for other hosts or for some visitors."""
    if not words:
        return None
    source, *rest = words
    parameters = {}
    while rest and "=" in rest[0] and not rest[0].startswith(("/", "http:", "https:")):
        name, _, value = rest.pop(0).partition("=")
        parameters[name] = value
    target, *rest = rest
    status = _STATUS.fullmatch(rest[0]) if rest else None
    conditions = rest[1:] if status else rest
    if not all("=" in condition for condition in conditions):
        raise ValueError("not a condition")
    if not source.startswith("/"):
        url = normalize(source)
        if not url:
            raise ValueError("neither a path nor a URL")
        # A rule that leads from http to https would loop, since a folder answers for both.
        if host_of(url) != host or url.startswith("http:"):
            return None
        source = path_of(url)
    if conditions:
        return None
    return Rule(
        number,
        tuple(map(unquote, _segments(source))),
        parameters,
        target,
        status=int(status[1]) if status else _USUAL_STATUS,
        is_forced=bool(status and status[2]),
    )


def _path_values(wanted: tuple[str, ...], given: tuple[str, ...]) -> dict[str, str] | None:
    """What each placeholder stands for. None if the path does not match."""
    values = {}
    if wanted[-1].endswith("*"):
        *before, last = wanted
        rest = "/".join(given[len(before) :])
        if not rest.startswith(last[:-1]):
            return None
        values[":splat"] = rest.removeprefix(last[:-1])
        wanted = tuple(before)
        given = given[: len(before)]
    if len(wanted) != len(given):
        return None
    for pattern, segment in zip(wanted, given, strict=True):
        if pattern.startswith(":") and segment:
            values[pattern] = segment
        elif pattern != unquote(segment):
            return None
    return values


def _query_values(wanted: dict[str, str], query: str) -> dict[str, str] | None:
    given = dict(parse_qsl(query, keep_blank_values=True))
    values = {}
    for name, pattern in wanted.items():
        if name in given and pattern.startswith(":"):
            values[pattern] = given[name]
        elif given.get(name) != pattern:
            return None
    return values


def _filled(target: str, values: dict[str, str]) -> str:
    return _PLACEHOLDER.sub(lambda name: values.get(name[0], name[0]), target)
