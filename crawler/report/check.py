"""Writes findings as text, JSON or JUnit XML, and reads the baseline of known ones."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path
from urllib.parse import unquote

from crawler.errors import SettingsError
from crawler.files import read_text
from crawler.patterns import Patterns
from crawler.report.exports import xml_text
from crawler.report.findings import Finding, Findings, Referrer, directories_of
from crawler.text import counted, printable

_LEAST_FOR_DIRECTORY = 5
_MOST_SHOWN = 20


def ignoring(patterns: list[str], baseline: Path | None) -> Callable[[str, str], bool]:
    try:
        ignored = Patterns(patterns)
    except ValueError as error:
        raise SettingsError(f"--ignore: {error}") from None
    lines = read_text(baseline).splitlines() if baseline else []
    known = {unquote(line.strip()) for line in lines}

    def is_ignored(target: str, label: str) -> bool:
        spellings = {unquote(printable(text).strip()) for text in (label, target)}
        return bool(spellings & known or ignored.first_match(target))

    return is_ignored


def baseline(findings: Findings) -> Iterator[str]:
    yield "# Known failures that `crawler check --baseline` lets pass: one target a line.\n"
    yield from (f"{printable(findings.label(finding.target))}\n" for finding in findings.broken)


def missing_directories(findings: Findings) -> dict[str, list[Finding]]:
    """Directories that have several missing targets and nothing that answers."""
    groups = defaultdict(list)
    for finding in findings.broken:
        if finding.problem in ("404", "410"):
            dead = (d for d in directories_of(finding.url) if d not in findings.living_directories)
            groups[next(dead, "")].append(finding)
    return {d: group for d, group in groups.items() if d and len(group) >= _LEAST_FOR_DIRECTORY}


def _place(findings: Findings, referrer: Referrer) -> str:
    page = findings.label(referrer.page)
    return f"{page}:{referrer.line}  {referrer.href}" if referrer.line else page


def _pages(group: list[Finding]) -> str:
    pages = {referrer.page for finding in group for referrer in finding.referrers}
    return f"from {counted(len(pages), 'page')}" if pages else "a start URL"


def _indented(lines: list[str], most: int | None) -> Iterator[str]:
    yield from (f"    {line}" for line in lines[:most])
    if most and len(lines) > most:
        yield f"    … and {len(lines) - most:,} more (--all lists them)"


def _entry(findings: Findings, finding: Finding, most: int | None) -> Iterator[str]:
    what = "Could not verify" if finding.kind == "unverified" else f"Broken {finding.kind}"
    yield f"{what} {findings.label(finding.target)}  [{finding.problem}], {_pages([finding])}"
    by_page = defaultdict(list)
    for referrer in finding.referrers:
        by_page[referrer.page if most else referrer].append(referrer)
    lines = [
        _place(findings, first) + (f"  (and {len(rest):,} more on this page)" if rest else "")
        for first, *rest in by_page.values()
    ]
    yield from _indented(lines, most)
    yield ""


def text_lines(findings: Findings, show_all: bool) -> Iterator[str]:
    most = None if show_all else _MOST_SHOWN
    directories = {} if show_all else missing_directories(findings)
    for directory, group in directories.items():
        name = findings.label(directory)
        yield f"Missing directory {name}  [{len(group):,} targets], {_pages(group)}"
        examples = [_place(findings, r) for finding in group for r in finding.referrers]
        yield from _indented(examples or [finding.url for finding in group], 3)
        yield ""
    grouped = {finding.target for group in directories.values() for finding in group}
    for finding in findings.broken:
        if finding.target not in grouped:
            yield from _entry(findings, finding, most)
    for finding in findings.unverified:
        yield from _entry(findings, finding, most and 3)
    if findings.orphans:
        yield f"{counted(len(findings.orphans), 'orphan page')}, which no link leads to"
        yield from _indented([findings.label(url) for url in findings.orphans], most)
        yield ""
    yield from findings.notes
    yield _verdict(findings)


def _verdict(findings: Findings) -> str:
    kinds = [finding.kind for finding in findings.broken]
    parts = [
        counted(kinds.count(k), f"broken {k}") for k in ("link", "asset", "fragment") if k in kinds
    ]
    others = {"could not be verified": len(findings.unverified), "ignored": findings.ignored}
    rest = "".join(f"; {count:,} {what}" for what, count in others.items() if count)
    broken = ", ".join(parts) or "nothing is broken"
    checked = counted(findings.checked, "URL")
    if caveat := findings.coverage.caveat:
        checked += f", {caveat}"
    if unchecked := [gap.text for gap in findings.coverage.gaps if not gap.is_cut]:
        rest += f". Not checked: {', '.join(unchecked)}"
    return f"Checked {checked}: {broken}{rest}."


def as_json(findings: Findings) -> Iterator[str]:
    directory_of = {
        f.target: d for d, group in missing_directories(findings).items() for f in group
    }

    def plain(finding: Finding) -> dict[str, object]:
        return vars(finding) | {
            "missing_directory": directory_of.get(finding.target),
            "referrers": [referrer._asdict() for referrer in finding.referrers],
        }

    document = {
        "checked": findings.checked,
        "broken": [plain(finding) for finding in findings.broken],
        "unverified": [plain(finding) for finding in findings.unverified],
        "orphans": findings.orphans,
        "ignored": findings.ignored,
        "notes": findings.notes,
        "coverage": asdict(findings.coverage),
    }
    yield json.dumps(document, indent=1) + "\n"


def as_junit(findings: Findings) -> Iterator[str]:
    shut_out = findings.coverage.shut_out
    failures = len(findings.broken) + (1 if shut_out else 0)
    skipped = len(findings.unverified)
    yield '<?xml version="1.0" encoding="UTF-8"?>\n<testsuites>\n'
    yield (
        f'<testsuite name="crawler check {xml_text(findings.origin)}" errors="0" '
        f'tests="{(failures or 1) + skipped}" failures="{failures}" skipped="{skipped}">\n'
    )
    verdict = xml_text(_verdict(findings))
    if shut_out:
        failure = f'<failure message="{xml_text(shut_out)}"/>'
        yield f'<testcase classname="coverage" name="{verdict}">{failure}</testcase>\n'
    elif not failures:
        yield f'<testcase classname="links" name="{verdict}"/>\n'
    for finding in findings.broken + findings.unverified:
        tag = "skipped" if finding.kind == "unverified" else "failure"
        places = "\n".join(xml_text(_place(findings, referrer)) for referrer in finding.referrers)
        name = xml_text(findings.label(finding.target))
        yield (
            f'<testcase classname="{finding.kind}" name="{name}">'
            f'<{tag} message="{xml_text(finding.problem)}">{places}</{tag}></testcase>\n'
        )
    yield f"<system-out>{verdict}</system-out>\n" if findings.coverage.gaps else ""
    yield "</testsuite>\n</testsuites>\n"
