"""Folds a large site into a tree small enough to draw."""

import heapq
from collections import Counter
from dataclasses import dataclass, field
from urllib.parse import unquote

from crawler.report.site import Node
from crawler.report.view import View
from crawler.urls import directory_of, origin_of, path_of


@dataclass(eq=False)
class Branch:
    """A page or a directory, with counts of all that is in it."""

    name: str
    node: Node | None = None
    children: list["Branch"] = field(default_factory=list)
    pages: int = 0
    broken: int = 0


def _count(top_down: list[Branch]) -> None:
    for branch in reversed(top_down):
        own = branch.node
        branch.pages = bool(own) + sum(child.pages for child in branch.children)
        branch.broken = bool(own and own.fault) + sum(child.broken for child in branch.children)
        branch.children.sort(key=lambda child: (-child.pages, child.name))


def is_flat(view: View) -> bool:
    """Whether most pages share one directory, so that directories would show nothing."""
    directories = Counter(directory_of(node.entry.url) for node in view.walk())
    return 3 * max(directories.values()) > 2 * len(view.children)


def link_tree(view: View) -> Branch:
    branches = {node: Branch(view.site.label(node.entry.url), node) for node in view.walk()}
    for node, branch in branches.items():
        branch.children = [branches[child] for child in view.children[node]]
    top = Branch(view.site.origin, children=[branches[root] for root in view.roots])
    _count([top, *branches.values()])
    return top.children[0] if len(top.children) == 1 else top


def directory_tree(view: View) -> Branch:
    top = Branch("all hosts")
    everything = [top]
    directories: dict[tuple[Branch, str], Branch] = {}
    for node in view.walk():
        url, place = node.entry.url, top
        for name in [origin_of(url), *path_of(url).split("/")[1:-1]]:
            if (place, name) not in directories:
                everything.append(
                    directories.setdefault((place, name), Branch(unquote(name) + "/"))
                )
                place.children.append(everything[-1])
            place = directories[place, name]
        everything.append(Branch(unquote(url.removeprefix(directory_of(url))) or "(index)", node))
        place.children.append(everything[-1])
    _count(everything)
    for branch in reversed(everything[1:]):
        if len(branch.children) == 1 and not branch.children[0].node:
            branch.name += branch.children[0].name
            branch.children = branch.children[0].children
    return top.children[0] if len(top.children) == 1 else top


def open_biggest(top: Branch, max_nodes: int) -> dict[Branch, int]:
    """The branches to draw, each with how many of its children are drawn.

    A branch with only some of its children drawn takes one more node, for "+N more".
    """
    shown, nodes = {top: 0}, 1
    # Each entry offers a branch's next child. Biggest first, but early siblings and shallow
    # levels are favoured, so that one corner of the site cannot take the whole picture.
    offers: list[tuple[float, int, int, Branch]] = []

    def offer(parent: Branch, depth: int) -> None:
        if shown[parent] < len(parent.children):
            worth = parent.children[shown[parent]].pages / (1 + depth) ** 1.5
            heapq.heappush(offers, (-worth, len(shown) * 2 + (shown[parent] == 0), depth, parent))

    offer(top, 0)
    while offers:
        *_, depth, parent = heapq.heappop(offers)
        count = shown[parent]
        cost = 1 + (count + 1 < len(parent.children)) - (count > 0)
        if nodes + cost <= max_nodes:
            nodes += cost
            shown[parent] += 1
            shown[parent.children[count]] = 0
            offer(parent, depth)
            offer(parent.children[count], depth + 1)
    return shown
