"""The `dot` report: a picture that Graphviz can lay out in seconds, whatever the site's size."""

from collections import Counter
from collections.abc import Iterator
from urllib.parse import unquote

from crawler.report import fold
from crawler.report.site import Node, Site
from crawler.report.view import View
from crawler.store.database import Database
from crawler.text import counted, printable, shorten

_WIDTH = 44
_MOST_CROSS_LINKS = 80
_STYLES = {
    "page": "",
    "root": ', fillcolor="#1f3a5f", fontcolor=white, color="#1f3a5f"',
    "directory": ', fillcolor="#dce9f8"',
    "redirect": ', fillcolor="#fff4d6", color="#c99700"',
    "broken": ', fillcolor="#fde2e0", color="#c0392b", fontcolor="#8e1b10"',
    "more": ', style="rounded,dashed", fontcolor="#5b6675"',
}


def _quoted(*lines: str | None, width: int = _WIDTH) -> str:
    """A DOT string. In labels Graphviz also reads backslash codes and HTML entities."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    cleaned = [printable(shorten(line, width)).translate(escapes) for line in lines if line]
    return '"' + "\\n".join(cleaned) + '"'


def _graph(caption: str, body: Iterator[str]) -> Iterator[str]:
    yield "digraph site {\n"
    yield "  graph [rankdir=LR, nodesep=0.12, ranksep=0.6, pad=0.3,\n"
    yield f"    label={_quoted(caption, width=400)},\n"
    yield '    labelloc=t, labeljust=l, fontname=Helvetica, fontsize=13, fontcolor="#5b6675"];\n'
    yield '  node [shape=box, style="rounded,filled", fillcolor="#f6f8fb", color="#a9b7c8",\n'
    yield '    fontname=Helvetica, fontsize=10, height=0.3, margin="0.12,0.05"];\n'
    yield '  edge [color="#7c8b9d", arrowsize=0.6];\n'
    yield from (f"  {statement};\n" for statement in body)
    yield "}\n"


def _tail(text: str) -> str:
    return text if len(text) <= _WIDTH else "…" + text[1 - _WIDTH :]


def _page(id: str, node: Node, name: str, is_root: bool, note: str | None = None) -> str:
    entry = node.entry
    style = "broken" if node.fault else "redirect" if entry.location else "page"
    title = None if entry.location else shorten(entry.title or "", _WIDTH)
    place = _tail(unquote(name)) + (f" · {note}" if note else "")
    label = _quoted(title, place, node.mark, width=2 * _WIDTH)
    address = _quoted(entry.url, width=4000)
    look = _STYLES["root" if is_root and style == "page" else style]
    return f"{id} [label={label}, URL={address}{look}]"


def dot(
    db: Database, under: str | None, max_depth: int | None, max_nodes: int, full: bool
) -> Iterator[str]:
    view = View(Site(db), under, max_depth)
    size = f"{view.site.origin}: {counted(len(view.children), 'page')}"
    if full or len(view.children) <= max_nodes:
        return _graph(size, _whole(view, full))
    by_links = fold.is_flat(view)
    top = fold.link_tree(view) if by_links else fold.directory_tree(view)
    caption = f"{size}, folded by {'link' if by_links else 'directory'} (--full draws every page)"
    return _graph(caption, _folded(fold.open_biggest(top, max_nodes), top))


def _whole(view: View, every_edge: bool) -> Iterator[str]:
    site, roots = view.site, set(view.roots)
    ids = {node: f"n{number}" for number, node in enumerate(view.walk())}
    for node, id in ids.items():
        yield _page(id, node, site.label(node.entry.url), node in roots)
    cross: list[tuple[Node, Node]] = []
    for node, id in ids.items():
        for child in view.children[node]:
            dashed = " [style=dashed]" if node.entry.location == child.entry.url else ""
            yield f"{id} -> {ids[child]}{dashed}"
        own = set(view.children[node])
        cross += [(node, n) for n in site.links_of(node) if n in ids and n not in own]
    if cross:
        yield 'edge [constraint=false, color="#7c8b9d55", arrowsize=0.4]'
    for source, target in cross if every_edge else _telling(cross, len(ids)):
        yield f"{ids[source]} -> {ids[target]}"


def _telling(links: list[tuple[Node, Node]], pages: int) -> list[tuple[Node, Node]]:
    """Without site-wide navigation and links back to the parent; rarest targets first."""
    inlinks = Counter(target for _, target in links)
    kept = [
        (source, target)
        for source, target in links
        if target.fault or (inlinks[target] < max(3, pages / 2) and target is not source.parent)
    ]
    return sorted(kept, key=lambda link: inlinks[link[1]])[:_MOST_CROSS_LINKS]


def _size(pages: int, broken: int) -> str:
    return counted(pages, "page") + (f", {broken:,} broken" if broken else "")


def _folded(shown: dict[fold.Branch, int], top: fold.Branch) -> Iterator[str]:
    ids = {branch: f"n{number}" for number, branch in enumerate(shown)}
    for branch, count in shown.items():
        id, size = ids[branch], _size(branch.pages, branch.broken)
        if branch.node:
            yield _page(
                id, branch.node, branch.name, branch is top, size if branch.children else None
            )
        else:
            style = _STYLES["root" if branch is top else "directory"]
            yield f"{id} [label={_quoted(_tail(branch.name), size)}{style}]"
        yield from (f"{id} -> {ids[child]}" for child in branch.children[:count])
        if count and (rest := branch.children[count:]):
            hidden = _size(sum(b.pages for b in rest), sum(b.broken for b in rest))
            yield f"{id}_more [label={_quoted(f'+{len(rest):,} more', hidden)}{_STYLES['more']}]"
            yield f"{id} -> {id}_more [style=dashed]"
