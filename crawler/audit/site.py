"""All that the rules know of a site, read from the database once."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from crawler.audit.duplicates import group_near_duplicates
from crawler.audit.ranks import page_ranks
from crawler.config.start import is_folder
from crawler.model import HTML_TYPES, PageFacts, Role
from crawler.report.findings import find_faults
from crawler.report.site import Node, Site
from crawler.store import audits, queries, record
from crawler.store.database import Database
from crawler.store.queries import Entry


@dataclass(slots=True, eq=False)
class Page:
    """An HTML page of the site. `facts` is None until it has been analysed."""

    entry: Entry
    facts: PageFacts | None = None
    words: int | None = None
    text_hash: str | None = None
    sketch: list[int] = field(default_factory=list)
    # Why a search engine would leave it out. None if it is indexable.
    not_indexable: str | None = None
    rank: float = 0
    # The first page that has the same main text, or nearly. That one is its own.
    first_alike: "Page | None" = None


def why_not_indexable(entry: Entry) -> str | None:
    if entry.reason == "robots":
        return "closed by robots.txt"
    if entry.state != "done":
        return "failed" if entry.state == "failed" else "not fetched"
    if entry.location:
        return "redirect"
    if entry.status != 200:
        return f"status {entry.status}"
    if entry.noindex:
        return "noindex"
    return None if entry.canonical in (None, entry.url) else "canonical is another URL"


class AuditedSite:
    """Owns the crawl in memory: its tree, its pages with their facts, and what `check` finds."""

    def __init__(self, db: Database) -> None:
        self.db = db
        self.tree = Site(db)
        self.by_url = {node.entry.url: node for node in self.tree.nodes.values()}
        self.checked = find_faults(db, lambda *_: False, with_lines=False)
        self.is_folder = any(map(is_folder, record.read(db).settings["start_urls"]))
        # For each redirect that ends, where, and after how many hops.
        self.redirects = {row.source: row for row in queries.redirects(db) if row.final_url}
        entries = (node.entry for node in self.tree.pages)
        self.pages = {
            entry.id: Page(entry, not_indexable=why_not_indexable(entry))
            for entry in entries
            if entry.is_content and entry.in_scope and entry.content_type in HTML_TYPES
        }
        for row in audits.facts(db):
            if page := self.pages.get(row.page_id):
                page.facts = PageFacts(**json.loads(row.facts))
                page.words = row.words
                page.text_hash = row.text_hash
                page.sketch = json.loads(row.sketch)
        for id, rank in page_ranks(self.links).items():
            self.pages[id].rank = rank
        self._group_duplicates()

    def label(self, url: str) -> str:
        return self.tree.label(url)

    @cached_property
    def links(self) -> dict[int, set[int]]:
        """For each page, the other pages that it links to, through any redirects."""
        ends = {
            self.by_url[source].entry.id: self.by_url[row.final_url].entry.id
            for source, row in self.redirects.items()
        }
        links = {}
        for id in self.pages:
            targets = self.tree.nodes[id].targets
            reached = targets | {ends[target] for target in targets & ends.keys()}
            links[id] = {target for target in reached if target in self.pages and target != id}
        return links

    @cached_property
    def assets(self) -> dict[int, list[Node]]:
        """For each page or stylesheet, the images, scripts and stylesheets that it loads."""
        nodes = self.tree.nodes
        targets = queries.targets_of_kind(self.db, "asset")
        return {id: [nodes[each] for each in sorted(ids)] for id, ids in targets.items()}

    @cached_property
    def listed(self) -> list[Entry]:
        """The pages that sitemaps list."""
        if not any(node.entry.roles & Role.SITEMAP for node in self.tree.pages):
            return []
        ids = set().union(*queries.targets_of_kind(self.db, "sitemap").values())
        return [self.tree.nodes[id].entry for id in sorted(ids)]

    def _group_duplicates(self) -> None:
        with_text = [page for page in self.pages.values() if page.words]
        with_text.sort(key=lambda page: (bool(page.not_indexable), len(page.entry.url)))
        originals: dict[str | None, Page] = {}
        for page in with_text:
            originals.setdefault(page.text_hash, page)
        near = group_near_duplicates((p.entry.id, p.sketch) for p in originals.values())
        groups = defaultdict(list)
        for page in with_text:
            original = originals[page.text_hash].entry.id
            groups[near.get(original, original)].append(page)
        for first, group in groups.items():
            for page in group if len(group) > 1 else ():
                page.first_alike = self.pages[first]
