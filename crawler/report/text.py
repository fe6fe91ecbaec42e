"""The `tree` and `flat` reports."""

from collections.abc import Iterator

from crawler.report.site import Node, Site
from crawler.report.view import View
from crawler.store.database import Database
from crawler.text import printable, shorten

# Deeper levels are numbered, not indented, so that the output grows no faster than the site.
_DEEPEST_INDENT = 40
_TITLE_WIDTH = 70


def _describe(name: str, node: Node, with_title: bool = True) -> str:
    title = with_title and not node.entry.location and node.entry.title
    line = f"{name}  {shorten(title, _TITLE_WIDTH)}" if title else name
    return printable(f"{line}  [{mark}]" if (mark := node.mark) else line)


def tree(
    db: Database, under: str | None, max_depth: int | None, show_backrefs: bool
) -> Iterator[str]:
    view = View(Site(db), under, max_depth)
    site = view.site
    backrefs: dict[Node, str] = {}
    for root in view.roots:
        # A node, the lines drawn beside it, its depth, and whether it is the last of its siblings.
        stack = [(root, "", 0, True)]
        while stack:
            node, beside, depth, last = stack.pop()
            if depth:
                number = f"({depth}) " if depth > _DEEPEST_INDENT else ""
                label = _describe(site.label(node.entry.url), node)
                yield f"{beside}{'└── ' if last else '├── '}{number}{label}\n"
                if depth < _DEEPEST_INDENT:
                    beside += "    " if last else "│   "
            else:
                yield _describe(node.entry.url, node) + "\n"
            children = view.children[node]
            if show_backrefs:
                own = set(children)
                elsewhere = [n for n in site.links_of(node) if n in view.children and n not in own]
                for target in elsewhere:
                    if target not in backrefs:
                        backrefs[target] = (
                            f"↩ {_describe(site.label(target.entry.url), target, False)}\n"
                        )
                lines = [f"{beside}├── {backrefs[target]}" for target in elsewhere]
                if lines and not children:
                    lines[-1] = f"{beside}└── {backrefs[elsewhere[-1]]}"
                yield "".join(lines)
            stack += [(n, beside, depth + 1, n is children[-1]) for n in reversed(children)]


def flat(db: Database, under: str | None, max_depth: int | None) -> Iterator[str]:
    view = View(Site(db), under, max_depth)
    site = view.site
    lines = {n: f"  -> {_describe(n.entry.url, n, False)}\n" for n in site.nodes.values()}
    for node in site.pages:
        if node in view.children:
            yield _describe(node.entry.url, node) + "\n"
            yield "".join([lines[target] for target in site.links_of(node)])
