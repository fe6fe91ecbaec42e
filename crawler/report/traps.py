"""The patterns of URLs that were cut as traps or are still growing, each with its flags."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from crawler.patterns import SHAPE_PREFIX
from crawler.store import families, queries
from crawler.store.database import Database, Row
from crawler.urls import host_of

# A smaller family is not worth a word while the crawl goes on.
_LEAST_GROWING = 100
# So many families that differ only in parts of their paths are shown as one.
_LEAST_MERGED = 4
# With more families than this cut at one path, as a shop's filters give, they are shown as one.
_MOST_AT_ONE_PATH = 20


@dataclass
class TrapPattern:
    """URLs of one shape. `pattern` is for `follow_traps` or `exclude`."""

    pattern: str
    fetched: int
    # How many of those showed something new.
    paid: int
    cut: int
    to_come: int


def read_trap_patterns(db: Database) -> list[TrapPattern]:
    """The largest first."""
    left = families.with_urls_left(db)
    cut_at = Counter((each.host, each.shape.partition("?")[0]) for each in left if each.cut)
    alike: dict[tuple[object, ...], list[Row]] = defaultdict(list)
    for family in left:
        path, _, names = family.shape.partition("?")
        directories = path.split("/")[1:-1]
        if family.cut and names and cut_at[family.host, path] > _MOST_AT_ONE_PATH:
            alike[family.host, path].append(family)
        else:
            alike[family.host, names, len(directories), *directories[:1]].append(family)
    main_host = host_of(queries.main_origin(db) + "/") if alike else ""
    patterns = []
    for group in alike.values():
        parts = [group] if len(group) >= _LEAST_MERGED else [[family] for family in group]
        patterns += [_pattern(part, main_host) for part in parts]
    notable = [
        p for p in patterns if p.cut or (p.to_come and p.to_come + p.fetched >= _LEAST_GROWING)
    ]
    return sorted(notable, key=lambda p: (-p.cut - p.to_come - p.fetched, p.pattern))


def _pattern(group: list[Row], main_host: str) -> TrapPattern:
    paths = [family.shape.partition("?")[0].split("/") for family in group]
    segments = [same[0] if len(set(same)) == 1 else "*" for same in zip(*paths, strict=True)]
    _, mark, names = group[0].shape.partition("?")
    if any(family.shape.partition("?")[2] != names for family in group):
        names = "*"
    host = "" if group[0].host == main_host else group[0].host
    return TrapPattern(
        f"{SHAPE_PREFIX}{host}{'/'.join(segments)}{mark}{names}",
        fetched=sum(family.fetched for family in group),
        paid=sum(family.paid for family in group),
        cut=sum(family.cut for family in group),
        to_come=sum(family.to_come for family in group),
    )


def trap_lines(patterns: list[TrapPattern], most: int | None) -> Iterator[str]:
    for each in patterns[:most]:
        quoted = shlex.quote(each.pattern)
        fetched = f"{each.fetched:,} fetched, {each.paid:,} with something new"
        if each.cut:
            yield f"{each.cut:,} cut after {fetched}; to crawl them: --follow-traps {quoted}"
        else:
            yield f"growing, {each.to_come:,} to come after {fetched}; to stop: --exclude {quoted}"
    if most is not None and len(patterns) > most:
        yield f"… and {len(patterns) - most:,} more patterns, which `crawler status` lists"
