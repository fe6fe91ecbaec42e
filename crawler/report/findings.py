"""What `crawler check` finds: broken targets, each with the places that refer to it."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import quote, unquote

from crawler.config.start import INDEX_NAMES, folder_root, is_folder
from crawler.model import Role
from crawler.report.coverage import Coverage, read_coverage
from crawler.report.locate import Wanted, locate
from crawler.report.site import Site
from crawler.store import queries, record
from crawler.store.database import Database
from crawler.store.queries import Entry
from crawler.urls import host_of, label, origin_of, path_of

# An outside server that says one of these may only be turning a robot away.
_REFUSALS = ("401", "403", "429", "999")
_UNREAD = ("robots", "private", "max_size", "max_links", "max_parse_time")


class Referrer(NamedTuple):
    page: str
    line: int | None = None
    href: str | None = None


@dataclass
class Finding:
    kind: Literal["link", "asset", "fragment", "unverified"]
    url: str
    fragment: str | None
    problem: str
    referrers: list[Referrer] = field(default_factory=list)

    @property
    def target(self) -> str:
        return f"{self.url}#{self.fragment}" if self.fragment else self.url


@dataclass
class Findings:
    origin: str
    complete: bool
    checked: int
    broken: list[Finding]
    unverified: list[Finding]
    orphans: list[str]
    # Every directory in which something did answer.
    living_directories: set[str]
    notes: list[str]
    coverage: Coverage
    ignored: int = 0

    def label(self, url: str) -> str:
        return label(url, self.origin)


def directories_of(url: str) -> Iterator[str]:
    """From the outermost in."""
    directory = origin_of(url) + "/"
    for name in path_of(url).split("/")[1:-1]:
        yield (directory := f"{directory}{name}/")


def find_faults(db: Database, is_ignored: Callable[[Finding, str], bool]) -> Findings:
    """`is_ignored` gets a finding, and its target as a path if it is on the site itself."""
    stored = record.read(db)
    entries = {entry.id: entry for entry in queries.entries(db)}
    by_url = {entry.url: entry for entry in entries.values()}
    own_hosts = {host_of(e.url) for e in entries.values() if e.in_scope or e.is_start}
    coverage = read_coverage(db)
    result = Findings(
        queries.main_origin(db),
        stored.phase == "finished",
        sum(entry.state in ("done", "failed") for entry in entries.values()),
        [],
        [],
        _orphans(db, stored.settings, entries),
        {d for entry in entries.values() if entry.is_content for d in directories_of(entry.url)},
        _notes(coverage, stored.phase),
        coverage,
    )
    sources: dict[Wanted, set[int]] = defaultdict(set)
    findings = _dead_targets(db, entries, own_hosts, sources)
    for source, target, fragment in queries.broken_fragments(db):
        findings.setdefault(
            (target, fragment), Finding("fragment", target, fragment, "no such anchor")
        )
        sources[target, fragment].add(by_url[source].id)
    kept = {k: f for k, f in findings.items() if not is_ignored(f, result.label(f.target))}
    result.ignored = len(findings) - len(kept)
    _add_referrers(db, kept, sources, entries, stored.settings["ignore_params"])
    for finding in sorted(kept.values(), key=lambda f: (f.kind == "fragment", f.target)):
        (result.unverified if finding.kind == "unverified" else result.broken).append(finding)
    return result


def _dead_targets(
    db: Database,
    entries: dict[int, Entry],
    own_hosts: set[str],
    sources: dict[Wanted, set[int]],
) -> dict[Wanted, Finding]:
    faults = queries.broken(db)
    unread = {e.id: e.detail or "" for e in entries.values() if e.reason in _UNREAD}
    # A refresh keeps the old answer of a page that it may not read, and calls that a failure.
    unread |= {id: fault for id, fault in faults.items() if fault.partition(":")[0] in _UNREAD}
    ends = {row.source: row.final_url for row in queries.redirects(db)}
    kinds: dict[int, set[str]] = defaultdict(set)
    for source, target, kind in queries.referrers(db, faults.keys() | unread.keys()):
        if kind != "redirect":
            kinds[target].add(kind)
            sources[entries[target].url, None].add(source)
    findings: dict[Wanted, Finding] = {}
    for id, problem in (unread | faults).items():
        entry = entries[id]
        if id not in kinds and not entry.is_start:
            continue
        final = ends.get(entry.url) or entry.url
        refused = host_of(final) not in own_hosts and problem in _REFUSALS
        finding = Finding("asset" if kinds[id] == {"asset"} else "link", entry.url, None, problem)
        if refused or id in unread:
            finding.kind = "unverified"
        if final != entry.url:
            finding.problem += f" after a redirect to {final}"
        findings[entry.url, None] = finding
    return findings


def _add_referrers(
    db: Database,
    findings: dict[Wanted, Finding],
    sources: dict[Wanted, set[int]],
    entries: dict[int, Entry],
    ignored_params: list[str],
) -> None:
    wanted_in: dict[int, set[Wanted]] = defaultdict(set)
    for key in findings:
        for source in sources[key]:
            wanted_in[source].add(key)
    places = {
        id: locate(entries[id], body, wanted_in[id], ignored_params)
        for id, body in queries.bodies(db, list(wanted_in))
    }
    for page in (entry for id, entry in entries.items() if id in wanted_in):
        for key in wanted_in[page.id]:
            found = [Referrer(page.url, *place) for place in places.get(page.id, {}).get(key, ())]
            findings[key].referrers += found or [Referrer(page.url)]


def _notes(coverage: Coverage, phase: str) -> list[str]:
    unfinished = [] if phase == "finished" else ["The crawl is unfinished, so there may be more."]
    return unfinished + [f"Not checked: {gap.line}." for gap in coverage.gaps]


def _orphans(db: Database, settings: dict[str, list[str]], entries: dict[int, Entry]) -> list[str]:
    orphans = set()
    if any(entry.roles & Role.SITEMAP for entry in entries.values()):
        orphans = {node.entry.url for node in Site(db).pages if node.orphan}
    if folder := next(filter(is_folder, settings["start_urls"]), None):
        origin = queries.main_origin(db)
        linked = {
            unquote(path_of(e.url)) for e in entries.values() if e.url.startswith(origin + "/")
        }
        orphans |= {origin + path for path in _html_files(folder_root(folder), linked)}
    return sorted(orphans)


def _html_files(root: Path, linked: set[str]) -> Iterator[str]:
    for directory, _, names in os.walk(root):
        here = "/" + "".join(f"{part}/" for part in Path(directory).relative_to(root).parts)
        for name in names:
            is_linked = here + name in linked or (name in INDEX_NAMES and here in linked)
            if name.lower().endswith((".html", ".htm", ".xhtml")) and not is_linked:
                yield quote(os.fsencode(here + name))
