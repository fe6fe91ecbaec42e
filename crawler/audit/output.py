"""Writes an audit as text, JSON, CSV or JUnit XML, and its baseline."""

import json
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from itertools import groupby

from crawler.audit.rules import CHECK_RULES, RULES, SEVERITIES
from crawler.audit.run import Group, grouped
from crawler.report.coverage import Coverage, read_coverage
from crawler.report.exports import csv_lines, xml_text
from crawler.store import audits, queries, record
from crawler.store.audits import FINDING_COLUMNS, Finding
from crawler.store.database import Database
from crawler.text import counted, printable, shorten
from crawler.urls import label

_MOST_FAULTS_SHOWN = 5
_MOST_PAGES_SHOWN = 3
_LONGEST_DETAIL = 160


@dataclass
class Audit:
    """What the rules have found, apart from what the user has ignored."""

    origin: str
    pages: int
    findings: list[Finding]
    ignored: int
    is_complete: bool
    coverage: Coverage

    @property
    def groups(self) -> list[Group]:
        return grouped(self.findings)

    def reaches(self, severity: str) -> bool:
        """Whether something is as serious as that, or more."""
        serious = [each for each in SEVERITIES if _is_at_least(each, severity)]
        return any(finding.severity in serious for finding in self.findings)


def _is_at_least(severity: str, least: str) -> bool:
    order: list[str] = list(SEVERITIES)
    return order.index(severity) <= order.index(least)


def _baseline_line(finding: Finding, origin: str) -> str:
    """For the rules of `check`, the line that its baseline has."""
    subject = label(finding.target or finding.url, origin)
    return subject if finding.rule in CHECK_RULES else f"{finding.rule} {subject}"


def read_audit(db: Database, is_ignored: Callable[[str, str], bool]) -> Audit:
    """`is_ignored` gets the URL that a finding is about, and its line for a baseline."""
    origin = queries.main_origin(db)
    found = audits.findings(db)
    kept = [f for f in found if not is_ignored(f.target or f.url, _baseline_line(f, origin))]
    is_complete = record.read(db).phase == "finished"
    pages = audits.count_pages(db)
    return Audit(origin, pages, kept, len(found) - len(kept), is_complete, read_coverage(db))


def baseline(audit: Audit) -> Iterator[str]:
    yield "# Known findings that `crawler audit --baseline` and `crawler check` let pass.\n"
    lines = {_baseline_line(finding, audit.origin) for finding in audit.findings}
    yield from (f"{printable(line)}\n" for line in sorted(lines))


def _verdict(audit: Audit) -> str:
    severities = [group.rule.severity for group in audit.groups]
    counts = ", ".join(counted(severities.count(each), each) for each in SEVERITIES)
    pages = counted(audit.pages, "page")
    if audit.coverage.caveat:
        pages += f", {audit.coverage.caveat}"
    return f"Audited {pages}: {counts}{f'; {audit.ignored:,} ignored' if audit.ignored else ''}."


def text_lines(audit: Audit, show_all: bool) -> Iterator[str]:
    for rule, of_rule in groupby(audit.groups, lambda group: group.rule):
        groups = list(of_rule)
        pages = {finding.url for group in groups for finding in group.findings}
        yield f"{rule.severity.capitalize()}: {rule.name}, on {counted(len(pages), 'page')}"
        yield f"  {rule.advice}"
        shown = groups if show_all else groups[:_MOST_FAULTS_SHOWN]
        for group in shown:
            yield f"    {_group_line(group, audit.origin, show_all)}"
        if len(shown) < len(groups):
            yield f"    … and {len(groups) - len(shown):,} more (--all lists them)"
        yield ""
    yield from (f"Not checked: {gap.line}." for gap in audit.coverage.gaps)
    yield _verdict(audit)


def _group_line(group: Group, origin: str, show_all: bool) -> str:
    shown = group.findings if show_all else group.findings[:_MOST_PAGES_SHOWN]
    pages = ", ".join(label(finding.url, origin) for finding in shown)
    if len(shown) < len(group.findings):
        pages = f"{counted(len(group.findings), 'page')}, such as {pages}"
    return f"{shorten(group.detail, _LONGEST_DETAIL)}  on {pages}" if group.detail else pages


def as_json(audit: Audit) -> Iterator[str]:
    findings = [
        {
            "rule": group.rule.name,
            "severity": group.rule.severity,
            "detail": group.detail,
            "target": group.target,
            "advice": group.rule.advice,
            "count": len(group.findings),
            "urls": [finding.url for finding in group.findings],
        }
        for group in audit.groups
    ]
    document = {"pages": audit.pages, "findings": findings, "ignored": audit.ignored}
    yield json.dumps(document | {"coverage": asdict(audit.coverage)}, indent=1) + "\n"


def as_csv(audit: Audit) -> Iterator[str]:
    rows = (finding._asdict() for group in audit.groups for finding in group.findings)
    return csv_lines(FINDING_COLUMNS, rows)


def as_junit(audit: Audit, fail_on: str) -> Iterator[str]:
    """A case for each fault, and for each rule that found none. Lesser faults are skipped cases."""
    groups = audit.groups
    failing = [group for group in groups if _is_at_least(group.rule.severity, fail_on)]
    clean = sorted(RULES.keys() - {group.rule.name for group in groups})
    yield '<?xml version="1.0" encoding="UTF-8"?>\n<testsuites>\n'
    yield (
        f'<testsuite name="crawler audit {xml_text(audit.origin)}" errors="0" '
        f'tests="{len(groups) + len(clean)}" failures="{len(failing)}" '
        f'skipped="{len(groups) - len(failing)}">\n'
    )
    for place, group in enumerate(groups):
        tag = "failure" if place < len(failing) else "skipped"
        pages = "\n".join(xml_text(finding.url) for finding in group.findings)
        name = xml_text(group.detail or group.rule.name)
        yield (
            f'<testcase classname="{group.rule.name}" name="{name}">'
            f'<{tag} message="{xml_text(group.rule.advice)}">{pages}</{tag}></testcase>\n'
        )
    yield from (f'<testcase classname="{name}" name="{name}"/>\n' for name in clean)
    yield f"<system-out>{xml_text(_verdict(audit))}</system-out>\n</testsuite>\n</testsuites>\n"


def rules_table() -> Iterator[str]:
    """For the manual."""
    yield "| rule | severity | why it matters, and how to mend it |\n|---|---|---|\n"
    yield from (f"| `{r.name}` | {r.severity} | {r.advice} |\n" for r in RULES.values())
