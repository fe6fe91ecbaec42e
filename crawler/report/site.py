"""A crawl in memory, with each page placed under one parent: what the tree reports draw."""

from dataclasses import dataclass, field
from os.path import commonprefix

from crawler.model import UNREACHED, Role
from crawler.store import queries
from crawler.store.database import Database
from crawler.store.queries import Entry
from crawler.urls import directory_of, label, origin_of


@dataclass(slots=True, eq=False)
class Node:
    entry: Entry
    # Its place in order of URL.
    rank: int
    fault: str | None
    targets: set[int]
    level: int = UNREACHED
    parent: "Node | None" = None
    children: list["Node"] = field(default_factory=list)
    # Listed in a sitemap, but out of reach by links.
    orphan: bool = False

    @property
    def mark(self) -> str | None:
        """What is special about it, in a few words."""
        entry = self.entry
        if entry.state == "skipped":
            return None if entry.reason == "scope" else f"skipped: {entry.reason}"
        if entry.location:
            where = label(entry.location, origin_of(entry.url))
            kind = entry.status if (entry.status or 0) >= 300 else "refresh"
            return f"{kind} → {where}" + (f", broken: {self.fault}" if self.fault else "")
        if self.fault:
            return f"broken: {self.fault}"
        return None if entry.status else "pending"


class Site:
    def __init__(self, db: Database) -> None:
        faults, links = queries.broken(db), queries.targets(db, listed=False)
        self.nodes = {
            entry.id: Node(entry, rank, faults.get(entry.id), links.get(entry.id, _NONE))
            for rank, entry in enumerate(queries.entries(db))
        }
        self._by_url = {node.entry.url: node for node in self.nodes.values()}
        self._unplaced = {
            id
            for id, node in self.nodes.items()
            if node.entry.state != "skipped" and node.entry.roles & (Role.PAGE | Role.SITEMAP)
        }
        self.pages = [node for id, node in self.nodes.items() if id in self._unplaced]
        self.roots: list[Node] = []
        self._grow([node for node in self.pages if node.entry.is_start])
        if self._unplaced:
            self._grow_from_sitemaps(queries.targets(db, listed=True))
        for node in self.pages:
            if node.entry.id in self._unplaced:
                self._grow([node])
        for node in self.pages:
            if node.parent:
                node.parent.children.append(node)
        self.origin = origin_of(self.roots[0].entry.url) if self.roots else ""

    def links_of(self, node: Node) -> list[Node]:
        """Its distinct targets in order of URL, without itself."""
        found = [self.nodes[id] for id in node.targets if id != node.entry.id]
        return sorted(found, key=_rank)

    def label(self, url: str) -> str:
        return label(url, self.origin)

    def _grow(self, roots: list[Node]) -> None:
        self.roots += roots
        self._descend(self._place(dict.fromkeys(roots), 0))

    def _grow_from_sitemaps(self, listings: dict[int, set[int]]) -> None:
        """Links come first: a sitemap only adopts the pages that they do not reach."""
        by_links = [node for node in self.pages if node.entry.id not in self._unplaced]
        has_links = any(node.targets and not node.entry.location for node in by_links)
        before = set(self._unplaced)
        for id, listed in listings.items():
            self.nodes[id].targets = self.nodes[id].targets | listed
        self._descend([node for node in by_links if node.entry.id in listings])
        seeds = [self.nodes[id] for id in self._unplaced if self.nodes[id].entry.roles & Role.SEED]
        self._grow(sorted(seeds, key=_rank))
        for id in before & set().union(*listings.values()) if has_links else ():
            node = self.nodes[id]
            node.orphan = node.entry.is_content and not node.entry.roles & Role.SITEMAP

    def _place(self, parents: dict[Node, Node | None], level: int) -> list[Node]:
        """Put nodes on a level, and with them the pages that they redirect to."""
        placed = sorted(parents, key=_rank)
        self._unplaced.difference_update(node.entry.id for node in placed)
        for node in placed:
            node.level, node.parent = level, parents.get(node, node.parent)
            target = self._by_url.get(node.entry.location or "")
            if target and target.entry.id in self._unplaced:
                self._unplaced.remove(target.entry.id)
                target.parent = node
                placed.append(target)
        return placed

    def _descend(self, level: list[Node]) -> None:
        while level:
            best: dict[int, tuple[tuple[int, bool, int, int], Node]] = {}
            for parent in level:
                directory = directory_of(parent.entry.url)
                for id in parent.targets & self._unplaced:
                    claim = _claim(parent, directory, self.nodes[id])
                    if id not in best or claim < best[id][0]:
                        best[id] = (claim, parent)
            chosen: dict[Node, Node | None] = {self.nodes[id]: b[1] for id, b in best.items()}
            level = self._place(chosen, level[0].level + 1)


_NONE: set[int] = set()


def _rank(node: Node) -> int:
    return node.rank


def _claim(parent: Node, directory: str, child: Node) -> tuple[int, bool, int, int]:
    """The best parent has the lowest: shares most directories, is linked back, has fewest links."""
    url = child.entry.url
    shared = directory if url.startswith(directory) else commonprefix([directory, url])  # noqa: RUF071
    links_back = parent.entry.id in child.targets
    return -shared.count("/"), not links_back, len(parent.targets), parent.rank
