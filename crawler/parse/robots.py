"""robots.txt by RFC 9309, and the robots directives of single pages."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import quote

from crawler.model import Parsed
from crawler.patterns import contains_in_order

PRODUCT_TOKEN = "crawler"
# RFC 9309 asks for at least 500 KiB.
LARGEST_FILE = 512 << 10
_LONGEST_CRAWL_DELAY = 86_400
_LONGEST_QUOTE = 200
_LINE = re.compile(
    r"\s*(user[- ]?agent|allow|disallow|crawl-delay|sitemap)(?:\s*:|\s)(.*)", re.IGNORECASE
)
_AGENT = re.compile(r"\*(?!\S)|[a-z\d_-]*")
_ESCAPE = re.compile("%([0-9a-fA-F]{2})")
_UNRESERVED = re.compile("[A-Za-z0-9._~-]")
_DIRECTIVES_WITH_VALUE = ("max-", "unavailable_after")


def _comparable(path: str) -> str:
    """One spelling for the escapes that mean the same, and for literal `*` and `$`."""

    def normal(escape: re.Match[str]) -> str:
        character = chr(int(escape[1], 16))
        return character if _UNRESERVED.match(character) else escape[0].upper()

    return _ESCAPE.sub(normal, quote(path, safe="%/?:@!&()+,;="))


class Rule(NamedTuple):
    """One Allow or Disallow line."""

    allow: bool
    # The parts of its pattern between the wildcards.
    pieces: list[str]
    # Whether the pattern ends with "$".
    anchored: bool
    # Of two rules that match, the longer one wins.
    length: int
    source: str

    def matches(self, target: str) -> bool:
        first, *rest = self.pieces
        if not target.startswith(first):
            return False
        if self.anchored:
            if not rest:
                return target == first
            last = rest.pop()
            if not target.endswith(last, len(first)):
                return False
            target = target[: len(target) - len(last)]
        return contains_in_order(target, rest, len(first))


def _rule(allow: bool, pattern: str, source: str) -> Rule:
    anchored = pattern.endswith("$")
    pieces = [_comparable(piece) for piece in pattern.removesuffix("$").split("*")]
    length = len("*".join(pieces))
    if anchored:
        length += len("$")
    return Rule(allow, pieces, anchored, length, source)


class _Line(NamedTuple):
    """A line that this crawler understands."""

    key: str
    value: str
    # How a report names it.
    source: str


def _lines(text: str) -> Iterator[_Line]:
    for number, line in enumerate(re.split("\r\n|\r|\n", text), 1):
        if found := _LINE.match(line.partition("#")[0]):
            source = f"robots.txt line {number}: {found[0].strip()[:_LONGEST_QUOTE]}"
            yield _Line(found[1].lower(), found[2].strip(), source)


class Robots:
    """The rules of one robots.txt that apply to one product token."""

    def __init__(self, text: str, token: str = PRODUCT_TOKEN) -> None:
        self.sitemaps: list[str] = []
        rules: dict[str, list[Rule]] = {}
        delays: dict[str, float] = {}
        # Whom the current group is for, as far as that is us or everyone.
        agents: set[str] = set()
        group_has_rules = False
        for line in _lines(text):
            if line.key == "sitemap":
                self.sitemaps.append(line.value)
            elif line.key.startswith("user"):
                if group_has_rules:
                    agents = set()
                    group_has_rules = False
                name = _AGENT.match(line.value.lower())
                if name and name[0] in (token, "*"):
                    agents.add(name[0])
                    rules.setdefault(name[0], [])
            elif line.key == "crawl-delay":
                delays |= dict.fromkeys(agents, _seconds(line.value))
            else:
                group_has_rules = True
                if line.value:
                    for agent in agents:
                        rules[agent].append(_rule(line.key == "allow", line.value, line.source))
        agent = token if token in rules else "*"
        self.crawl_delay = delays.get(agent, 0)
        # The longest first, and of equally long ones, those that allow.
        self._rules = sorted(rules.get(agent, []), key=lambda rule: (-rule.length, not rule.allow))

    def forbidding_line(self, target: str) -> str | None:
        """The line that disallows a path and query, if one does."""
        if not self._rules or target == "/robots.txt":
            return None
        target = _comparable(target)
        for rule in self._rules:
            if target.startswith(rule.pieces[0]) and rule.matches(target):
                return None if rule.allow else rule.source
        return None


def _seconds(value: str) -> float:
    try:
        seconds = float(value)
    except ValueError:
        return 0
    if math.isnan(seconds):
        return 0
    return min(max(seconds, 0), _LONGEST_CRAWL_DELAY)


def apply_directives(parsed: Parsed, directives: str) -> None:
    """Read a robots meta tag or an X-Robots-Tag header, which may address other agents."""
    for_us = True
    for directive in directives.lower().split(","):
        prefix, colon, rest = directive.partition(":")
        if colon:
            agent = prefix.strip()
            if agent.startswith(_DIRECTIVES_WITH_VALUE):
                continue
            # A prefix with a space in it is part of a date.
            if " " not in agent:
                for_us = agent == PRODUCT_TOKEN
            directive = rest
        if not for_us:
            continue
        words = directive.replace(";", " ").split()
        if "noindex" in words or "none" in words:
            parsed.noindex = True
        if "nofollow" in words or "none" in words:
            parsed.nofollow = True
