"""What a crawl missed of a site's scripts: pages that need rendering, and what those lack."""

from collections.abc import Iterator
from typing import NamedTuple

from crawler.store import queries
from crawler.store.database import Database
from crawler.text import counted

_SAMPLE = 12
# A larger page is no shell, or would take too long to judge.
_LARGEST_SHELL = 300_000
_MOST_LOSSES_SHOWN = 6


class Shells(NamedTuple):
    """Of a sample of pages that were not rendered, those that scripts seem to draw."""

    urls: list[str]
    sampled: int


class LossGroup(NamedTuple):
    """The requests that rendered pages lack for one reason."""

    pages: int
    text: str
    remedy: str


def find_shells(db: Database) -> Shells:
    sample = queries.sample_of_pages(db, _SAMPLE)
    small = {entry.id: entry for entry in sample if (entry.size or 0) <= _LARGEST_SHELL}
    urls = []
    for id, body in queries.bodies(db, list(small)):
        if b"<script" in body.lower():
            # Most commands never need lxml.
            from crawler.parse.shell import is_shell
            from crawler.parse.tree import Tree

            if is_shell(Tree(body, small[id].encoding)):
                urls.append(small[id].url)
    return Shells(sorted(urls), len(sample))


def loss_groups(db: Database) -> Iterator[LossGroup]:
    for row in queries.most_common_losses(db, _MOST_LOSSES_SHOWN):
        pages = counted(row.pages, "page")
        if row.request:
            text = f"{pages} rendered without {row.request}"
            if row.requests > 1:
                text += f" and {row.requests - 1:,} more"
        else:
            text = f"{pages} rendered in part"
        remedy = (
            f"{row.remedy} allows that" if row.remedy else "`crawler why` lists them for a page"
        )
        yield LossGroup(row.pages, f"{text} ({row.problem})", remedy)
