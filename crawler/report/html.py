"""The `html` report: one file with the data, the style and the script in it."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from datetime import UTC, datetime
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

from crawler.model import HTML_TYPES
from crawler.report.coverage import read_coverage
from crawler.report.site import Node, Site
from crawler.store import queries, record
from crawler.store.database import Database
from crawler.text import printable

ASSETS = files("crawler.report") / "assets"


def tree_data(site: Site) -> dict[str, Any]:
    """What tree.js draws. A URL is named by its place in `urls`, which has all that were seen."""

    def row(node: Node) -> list[Any]:
        entry, mark = node.entry, node.mark
        kind = "broken" if node.fault else "redirect" if entry.location else entry.state
        title = entry.title and printable(entry.title)
        return [site.label(entry.url), title, kind, mark, [child.rank for child in node.children]]

    urls = [row(node) for node in site.nodes.values()]
    return {"origin": site.origin, "roots": [root.rank for root in site.roots], "urls": urls}


def _report_data(db: Database) -> dict[str, Any]:
    site = Site(db)
    nodes = site.nodes
    ranks = {node.entry.url: node.rank for node in nodes.values()}
    rank_of = {id: node.rank for id, node in nodes.items()}.__getitem__
    broken: dict[int, set[int]] = defaultdict(set)
    for source, target, kind in queries.referrers(db, [id for id, n in nodes.items() if n.fault]):
        if kind != "redirect":
            broken[rank_of(target)].add(rank_of(source))
    copies: dict[str, list[int]] = defaultdict(list)
    for node in site.pages:
        if node.entry.is_content and node.entry.content_hash:
            copies[node.entry.content_hash].append(node.rank)
    stored = record.read(db)
    return tree_data(site) | {
        "crawled": f"{datetime.fromtimestamp(stored.refreshed_at or stored.started_at, UTC):%F}",
        "finished": stored.phase == "finished",
        "coverage": asdict(read_coverage(db)),
        "facts": [
            [e.status, e.depth, e.size, e.elapsed_ms, e.is_content and e.content_type in HTML_TYPES]
            if e.state in ("done", "failed")
            else None
            for e in (node.entry for node in nodes.values())
        ],
        "links": [sorted(map(rank_of, node.targets)) for node in nodes.values()],
        "broken": [[target, sorted(sources)] for target, sources in sorted(broken.items())],
        "redirects": [[ranks[row.source], ranks[row.target]] for row in queries.redirects(db)],
        "duplicates": [group for group in copies.values() if len(group) > 1],
    }


def html_report(db: Database) -> Iterator[str]:
    data = _report_data(db)
    yield Template((ASSETS / "report.html").read_text("utf-8")).substitute(
        title=escape(data["origin"]),
        style=(ASSETS / "style.css").read_text("utf-8"),
        script="".join((ASSETS / name).read_text("utf-8") for name in ("tree.js", "report.js")),
        # With no "<" in it, nothing from the site can end the script element.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )
