"""What the interface shows of a crawl: an overview, a row for each URL, and named lists.

The report embeds all of it, and the server gives it a page at a time. An item of a list is a URL's
id, or a row of its own. A list's name is a kind and a key, such as `in:12` or `folder:/docs/`.
"""

import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from itertools import groupby
from typing import Any
from urllib.parse import unquote

from crawler.audit.run import Group, apply_rules, grouped
from crawler.audit.site import AuditedSite, why_not_indexable
from crawler.errors import CrawlerError
from crawler.report import diff
from crawler.report.diff_text import describe, details
from crawler.report.site import Node
from crawler.store import queries, record
from crawler.store.database import Database
from crawler.text import printable, shared_suffix

Row = dict[str, Any]
Item = int | Row
_DEEPEST_SHOWN = 10
_KINDS_OF_CHANGE = ("newly_broken", "removed", "moved", "changed", "added", "fixed")


class CrawlView:
    """Owns one moment of a crawl. It keeps no connection."""

    def __init__(self, db: Database) -> None:
        site = AuditedSite(db)
        groups = grouped(apply_rules(site))
        self._broken = {each.url for each in site.checked.broken if each.kind != "fragment"}
        self._suffix = shared_suffix(page.entry.title or "" for page in site.pages.values())
        self.urls = {id: self._url_row(site, node) for id, node in site.tree.nodes.items()}
        self.lists: dict[str, list[Item]] = defaultdict(list)
        self._add_links(db)
        self._add_link_tree(site)
        self._add_folders()
        self._add_findings(site, groups)
        self.overview = self._overview(db, site, groups)
        self._add_changes(db)
        self.lists = dict(self.lists)

    def _url_row(self, site: AuditedSite, node: Node) -> Row:
        entry = node.entry
        page = site.pages.get(entry.id)
        title = entry.title and (entry.title.removesuffix(self._suffix) or entry.title)
        row = {
            "id": entry.id,
            "url": entry.url,
            "path": printable(unquote(site.label(entry.url))),
            "title": title and printable(title),
            "kind": self._kind(site, node),
            "mark": node.mark and printable(unquote(node.mark)),
            "status": entry.status,
            "type": entry.content_type,
            "depth": entry.depth if entry.state != "skipped" else None,
            "size": entry.size,
            "time": entry.elapsed_ms,
            "findings": 0,
        }
        if page:
            row["words"] = page.words
            row["rank"] = round(page.rank * len(site.pages), 2)
            row["indexing"] = why_not_indexable(entry) or "indexable"
        if page and page.facts:
            row["description"] = next(filter(None, page.facts.descriptions), None)
            row["heading"] = next((text for n, text in page.facts.headings if n == 1), None)
            row["language"] = page.facts.language
        return {name: value for name, value in row.items() if value is not None}

    def _kind(self, site: AuditedSite, node: Node) -> str:
        entry = node.entry
        if entry.url in self._broken:
            return "broken"
        if entry.state not in ("done", "failed"):
            return "unfetched"
        if entry.location:
            return "redirect"
        return "page" if entry.id in site.pages else "file"

    def _add_links(self, db: Database) -> None:
        sources: dict[int, list[Item]] = defaultdict(list)
        for source, targets in queries.targets_of_kind(db, None).items():
            targets.discard(source)
            self.lists[f"out:{source}"] += sorted(targets)
            for target in targets:
                sources[target].append(source)
        for id, row in self.urls.items():
            self.lists[f"in:{id}"] = sources[id]
            row["linksIn"] = len(sources[id])
            row["linksOut"] = len(self.lists.get(f"out:{id}", ()))

    def _add_link_tree(self, site: AuditedSite) -> None:
        self.lists["links:"] += [root.entry.id for root in site.tree.roots]
        order = list(site.tree.roots)
        for node in order:
            order += node.children
        for node in reversed(order):
            if node.children:
                row = self.urls[node.entry.id]
                below = [self.urls[child.entry.id] for child in node.children]
                row["below"] = sum(1 + child.get("below", 0) for child in below)
                row["brokenBelow"] = sum(_broken_from(child) for child in below)
                self.lists[f"links:{node.entry.id}"] += [child["id"] for child in below]

    def _add_folders(self) -> None:
        folders: dict[str, Row] = {}
        for row in self.urls.values():
            if row["kind"] == "unfetched":
                continue
            key = ""
            for name in _folder_names(row["path"]):
                parent, key = key, key + name
                if key not in folders:
                    folders[key] = {"key": key, "folder": name, "below": 0, "brokenBelow": 0}
                    self.lists[f"folder:{parent}"].append(folders[key])
                folders[key]["below"] += 1
                folders[key]["brokenBelow"] += row["kind"] == "broken"
            self.lists[f"folder:{key}"].append(row["id"])
        for key in folders:
            self.lists[f"folder:{key}"].sort(key=lambda item: isinstance(item, int))

    def _add_findings(self, site: AuditedSite, groups: list[Group]) -> None:
        for rule, of_rule in groupby(groups, lambda group: group.rule):
            pages: set[int] = set()
            for group in of_rule:
                key = f"{rule.name}-{zlib.crc32(f'{group.detail} {group.target}'.encode()):x}"
                ids = [finding.page_id for finding in group.findings]
                target = site.by_url.get(group.target or "")
                detail = printable(unquote(group.detail))
                about = {"key": key, "rule": rule.name, "severity": rule.severity, "detail": detail}
                row = about | {"pages": len(ids), "target": target and target.entry.id}
                self.lists[f"rule:{rule.name}"].append(row)
                self.lists[f"group:{key}"] += ids
                pages.update(ids)
                for id in ids:
                    self.lists[f"findings:{id}"].append(row)
                    self.urls[id]["findings"] += 1
            faults = self.lists[f"rule:{rule.name}"]
            summary = {"key": rule.name, "rule": rule.name, "advice": rule.advice}
            counts = {"faults": len(faults), "pages": len(pages)}
            self.lists[f"severity:{rule.severity}"].append(summary | counts)

    def _add_changes(self, db: Database) -> None:
        # There is nothing to compare before the first refresh has finished.
        with suppress(CrawlerError):
            changes = diff.since_refresh(db)
            self.overview["changes"] = 0
            for kind in _KINDS_OF_CHANGE:
                for item in getattr(changes, kind):
                    lines = [describe(kind, item).strip(), *details(item)]
                    self._add_change(kind, unquote(item["path"]), lines)
            for item in changes.site_wide:
                self._add_change("on most pages", item["change"], [item["text"]])

    def _add_change(self, kind: str, path: str, lines: list[str]) -> None:
        self.overview["changes"] += 1
        row = {"change": kind.replace("_", " "), "path": printable(path)}
        key = str(self.overview["changes"])
        self.lists["changes:"].append(row | {"key": key, "lines": [*map(printable, lines)]})

    def _overview(self, db: Database, site: AuditedSite, groups: list[Group]) -> Row:
        stored = record.read(db)
        fetched = [row for row in self.urls.values() if row["kind"] != "unfetched"]
        depths = Counter(min(page.entry.depth, _DEEPEST_SHOWN) for page in site.pages.values())
        statuses = Counter(str(row.get("status", "no answer")) for row in fetched)
        crawled_at = datetime.fromtimestamp(stored.refreshed_at or stored.started_at, UTC)
        return {
            "origin": site.tree.origin,
            "crawled": f"{crawled_at:%F}",
            "isFinished": stored.phase == "finished",
            "kinds": Counter(row["kind"] for row in self.urls.values()),
            "severities": Counter(group.rule.severity for group in groups),
            "statuses": sorted(statuses.items()),
            "depths": [
                (f"{depth}+" if depth == _DEEPEST_SHOWN else str(depth), count)
                for depth, count in sorted(depths.items())
            ],
            "coverage": asdict(site.checked.coverage),
            "changes": None,
        }


def _broken_from(row: Row) -> int:
    return int(row["kind"] == "broken") + int(row.get("brokenBelow", 0))


def _folder_names(path: str) -> Iterator[str]:
    """For /a/b/c these are /, a/ and b/. The first of a URL on another host is its origin."""
    address = path.partition("?")[0].partition("#")[0]
    root_end = 0 if address.startswith("/") else address.find("/", len("https://"))
    yield address[: root_end + 1]
    yield from (f"{name}/" for name in address[root_end + 1 :].split("/")[:-1])
