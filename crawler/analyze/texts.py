"""The parts that come from a page's main content: its text, its words for search, its Markdown."""

import hashlib
import json
from collections.abc import Iterator

from crawler.analyze.page import Part, Row, StoredPage
from crawler.words import searchable


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


class Texts(Part):
    """The plain text."""

    name = "texts"
    reads_content = True

    def rows(self, page: StoredPage) -> Iterator[Row]:
        yield {"text": page.text}


class SearchIndex(Part):
    """The words of the title and of the text, as a search compares them."""

    name = "search_index"
    reads_content = True

    def rows(self, page: StoredPage) -> Iterator[Row]:
        yield {"title": searchable(page.source.title or ""), "words": page.words}


class Markdown(Part):
    """It must come last, since it changes the content."""

    name = "markdowns"
    reads_content = True

    def rows(self, page: StoredPage) -> Iterator[Row]:
        # The converter takes a while to load.
        from crawler.analyze.markdown import to_markdown

        # Unlike the Markdown, whose links are absolute, this is equal for one page at two URLs.
        pictures = (image.get("src", "").rpartition("/")[2] for image in page.content.iter("img"))
        identity = _digest("\n".join([page.source.title or "", page.text, *pictures]))
        markdown, sections = to_markdown(page.content, page.resolver)
        yield {
            "markdown": markdown,
            "hash": _digest(markdown),
            "identity": identity,
            "sections": json.dumps(sections),
        }


class PreviousMarkdown(Markdown):
    """Of the bodies from before the last refresh."""

    name = "previous_markdowns"
