"""Applies the rules, stores what they find, and groups it for people to read."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from crawler.audit.rules import RULES, SEVERITIES, Rule
from crawler.audit.site import AuditedSite
from crawler.store import audits
from crawler.store.audits import Finding
from crawler.store.database import Database
from crawler.text import printable


class Group(NamedTuple):
    """One fault, with all the pages that have it."""

    rule: Rule
    detail: str
    target: str | None
    findings: list[Finding]


def apply_rules(site: AuditedSite) -> Iterator[Finding]:
    for rule in RULES.values():
        found = {(f.entry.id, f.entry.url, f.detail, f.target): None for f in rule.find(site)}
        for id, url, detail, target in found:
            yield Finding(id, url, rule.name, rule.severity, printable(detail), target)


def store_audit(db: Database) -> None:
    """The analysis of the pages must be up to date."""
    with db.snapshot():
        site = AuditedSite(db)
        findings = list(apply_rules(site))
    pages = [
        {
            "page_id": id,
            "not_indexable": page.not_indexable,
            "pagerank": page.rank,
            "duplicate_of": page.first_alike and page.first_alike.entry.id,
        }
        for id, page in site.pages.items()
    ]
    with db.write():
        audits.save(db, pages, findings)


def grouped(findings: Iterable[Finding]) -> list[Group]:
    """The most serious first, then in the order of the rules, and then those with most pages."""
    groups = defaultdict(list)
    for finding in findings:
        groups[finding.rule, finding.detail, finding.target].append(finding)
    places = {name: (SEVERITIES.index(r.severity), n) for n, (name, r) in enumerate(RULES.items())}
    found = [
        Group(RULES[rule], detail, target, members)
        for (rule, detail, target), members in groups.items()
    ]
    return sorted(found, key=lambda g: (places[g.rule.name], -len(g.findings), g.detail))
