"""What `crawler check` finds: broken targets, each with the places that refer to it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from crawler.config.start import is_folder
from crawler.folder.site import Folder
from crawler.report.coverage import Coverage, read_coverage
from crawler.report.locate import Wanted, locate
from crawler.report.orphans import find_orphans
from crawler.store import queries, record
from crawler.store.database import Database
from crawler.store.queries import Entry
from crawler.text import counted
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


def find_faults(
    db: Database, is_ignored: Callable[[str, str], bool], with_lines: bool = True
) -> Findings:
    """`is_ignored` gets a target, and the same as a path if it is on the site itself."""
    stored = record.read(db)
    entries = {entry.id: entry for entry in queries.entries(db)}
    by_url = {entry.url: entry for entry in entries.values()}
    own_hosts = {host_of(e.url) for e in entries.values() if e.in_scope or e.is_start}
    coverage = read_coverage(db)
    folder = _open_folder(stored.settings)
    result = Findings(
        queries.main_origin(db),
        stored.phase == "finished",
        sum(entry.state in ("done", "failed") for entry in entries.values()),
        [],
        [],
        find_orphans(db, folder, entries.values()),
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
    kept = {k: f for k, f in findings.items() if not is_ignored(f.target, result.label(f.target))}
    result.ignored = len(findings) - len(kept)
    if with_lines:
        _add_referrers(db, kept, sources, entries, stored.settings["ignore_params"])
    else:
        for key, finding in kept.items():
            finding.referrers = sorted(Referrer(entries[id].url) for id in sources[key])
    for finding in sorted(kept.values(), key=lambda f: (f.kind == "fragment", f.target)):
        (result.unverified if finding.kind == "unverified" else result.broken).append(finding)
    if folder:
        missing = [f.url for f in result.broken if f.problem.startswith("404") and f.url in folder]
        result.notes += _folder_advice(stored.settings, folder, missing)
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
    html_assets = queries.html_assets(db)
    problems = html_assets | unread | faults
    for source, target, kind in queries.referrers(db, problems.keys()):
        if kind == "asset" or (kind != "redirect" and (target in faults or target in unread)):
            kinds[target].add(kind)
            sources[entries[target].url, None].add(source)
    findings: dict[Wanted, Finding] = {}
    for id, problem in problems.items():
        entry = entries[id]
        if id not in kinds and (id in html_assets or not entry.is_start):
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


def _folder_advice(settings: dict[str, Any], folder: Folder, missing: list[str]) -> Iterator[str]:
    """The settings with which the folder would have more of these URLs."""
    with_clean_urls = _open_folder(settings | {"clean_urls": True})
    if mended := [url for url in missing if with_clean_urls and with_clean_urls.file_for(url)]:
        yield (
            f"--clean-urls would mend {counted(len(mended), 'link')}. "
            "Give it if the host serves /name from name.html."
        )
    bases = Counter(filter(None, map(folder.likely_base, missing)))
    for base, count in bases.most_common(1):
        if 2 * count > len(missing):
            yield (
                f"The site seems to be built for the path {path_of(base)}. "
                f"If so, give its address: --folder-origin https://HOST{path_of(base)}"
            )


def _open_folder(settings: dict[str, Any]) -> Folder | None:
    start = next(filter(is_folder, settings["start_urls"]), None)
    if not start:
        return None
    return Folder(start, settings["folder_origin"], settings.get("clean_urls", False))
