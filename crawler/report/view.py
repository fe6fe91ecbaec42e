"""The part of a site's tree that a report shows."""

from collections.abc import Iterator
from urllib.parse import unquote

from crawler.errors import CrawlerError
from crawler.report.site import Node, Site
from crawler.urls import normalize, path_of


class View:
    def __init__(self, site: Site, under: str | None = None, max_depth: int | None = None) -> None:
        self.site = site
        self.roots: list[Node] = []
        self.children: dict[Node, list[Node]] = {}
        stack: list[tuple[Node, Node | None, int]] = [(n, None, 0) for n in reversed(site.roots)]
        while stack:
            node, above, depth = stack.pop()
            if not under or _is_under(node.entry.url, under):
                depth = depth + (node.level > above.level) if above else 0
                if max_depth is not None and depth > max_depth:
                    continue
                (self.children[above] if above else self.roots).append(node)
                self.children[node], above = [], node
            stack += [(child, above, depth) for child in reversed(node.children)]
        if under and not self.roots:
            raise CrawlerError(f"no page of this crawl is under {under}")

    def walk(self) -> Iterator[Node]:
        """Each node before its children."""
        return iter(self.children)


def _is_under(url: str, under: str) -> bool:
    if "://" in under:
        whole, prefix = url.partition("?")[0], normalize(under) or under
    else:
        whole, prefix = path_of(url), "/" + under.lstrip("/")
    return unquote(whole + "/").startswith(unquote(prefix).rstrip("/") + "/")
