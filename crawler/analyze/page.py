"""A stored page while it is analysed, and what the analysis of one part must look like."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from crawler.analyze.content import main_content, remove_permalinks
from crawler.analyze.template import Template
from crawler.parse.resolver import Resolver, base_url
from crawler.parse.tree import Element, Tree
from crawler.parse.visible import blocks_of
from crawler.store.analysis import Source
from crawler.urls import without_route
from crawler.words import searchable

Row = dict[str, Any]


class StoredPage:
    """Owns one body's tree, which is built when a part first needs it."""

    def __init__(self, source: Source, body: bytes, template: Template | None) -> None:
        self.source = source
        self.body = body
        self._template = template

    @cached_property
    def tree(self) -> Tree:
        return Tree(self.body, self.source.encoding)

    @cached_property
    def resolver(self) -> Resolver:
        bases = self.tree.root.iter("base")
        hrefs = (href for base in bases if (href := base.get("href")) is not None)
        return Resolver(base_url(without_route(self.source.url), hrefs), self.tree.encoding)

    @cached_property
    def content(self) -> Element:
        """Finding it takes the rest out of the tree."""
        content = main_content(self.tree, self._template)
        remove_permalinks(content)
        return content

    @cached_property
    def text(self) -> str:
        """That of the content, with a line for each block."""
        return "\n".join(blocks_of(self.content))

    @cached_property
    def words(self) -> str:
        return searchable(self.text)


class Part(ABC):
    """One result of the analysis. `store/analysis.py` has a table of the same name for its rows."""

    name: str
    # Whether it reads the page's `content`, and so depends on the site's template.
    reads_content = False
    # Whatever else its rows depend on. When this changes, all pages are analysed again.
    version = "1"

    @abstractmethod
    def rows(self, page: StoredPage) -> Iterable[Row]:
        """Without `page_id`. It runs in a helper process."""
