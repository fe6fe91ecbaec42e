"""The reports that are made of a site's Markdown: files, chunks, llms.txt and llms-full.txt."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import yaml

from crawler.errors import CrawlerError, SettingsError
from crawler.file_names import assign_names
from crawler.files import make_folder, write_atomically
from crawler.model import Saved
from crawler.report.chunks import Chunk, chunks_of
from crawler.store import derived, queries, record
from crawler.store.database import Database
from crawler.store.derived import MarkdownPage
from crawler.text import counted, printable, shorten, without_shared_suffix
from crawler.urls import host_of, path_of

REMOVED_LIST = "removed.txt"
_FRONT_MATTER_START = b"---\nurl: "
_ONE_LINE = 1 << 20
# libyaml halves the time of a report of small pages, but PyYAML can be built without it.
_DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
_LONGEST_SUMMARY = 160
_PROSE_LINE = re.compile(r"^[^\W\d_][^\n]{60,}", re.MULTILINE)
_LINK = re.compile(r"!?\[((?:[^\[\]\\]|\\.)*+)\]\([^()]*+\)")
_SPECIAL = re.compile(r"[\\\[\]<>*`]")


class _Selection(NamedTuple):
    """The pages of a report."""

    pages: list[MarkdownPage]
    # With `changed`: as they were before the refresh, those that have changed or gone.
    earlier: list[MarkdownPage]
    # All of today's, changed or not.
    whole: list[MarkdownPage]


def _distinct(pages: list[MarkdownPage]) -> list[MarkdownPage]:
    """Of pages that say the same, the one that is canonical, or else has the shortest URL."""
    canonicals = {page.canonical for page in pages}
    best: dict[str, MarkdownPage] = {}
    for page in sorted(pages, key=lambda p: (p.url not in canonicals, len(p.url), p.url)):
        best.setdefault(page.identity, page)
    return sorted(best.values(), key=lambda page: page.url)


def _select(db: Database, changed: bool) -> _Selection:
    today = derived.markdown_pages(db)
    whole = _distinct(today)
    if not changed:
        return _Selection(whole, [], whole)
    if not record.read(db).refreshed_at:
        raise CrawlerError("--changed compares with the crawl before a refresh, and there was none")
    replaced = {page.id: page for page in derived.markdown_pages(db, is_previous=True)}
    existed = derived.ids_of_previous_pages(db) - replaced.keys()
    before = _distinct([*replaced.values(), *(page for page in today if page.id in existed)])
    old = {(page.url, page.title, page.hash) for page in before}
    new = {(page.url, page.title, page.hash) for page in whole}
    return _Selection(
        [page for page in whole if (page.url, page.title, page.hash) not in old],
        [page for page in before if (page.url, page.title, page.hash) not in new],
        whole,
    )


def _with_texts(db: Database, pages: list[MarkdownPage]) -> Iterator[tuple[MarkdownPage, str]]:
    texts = derived.markdown_texts(db, [page.id for page in pages])
    return zip(pages, (row.markdown for row in texts), strict=True)


def markdown_rows(db: Database, changed: bool = False) -> Iterator[dict[str, Any]]:
    """A page that is gone has None as its `hash` and its `markdown`."""
    selection = _select(db, changed)
    for page, markdown in _with_texts(db, selection.pages):
        yield {"url": page.url, "title": page.title, "hash": page.hash, "markdown": markdown}
    for page in _removed(selection):
        yield {"url": page.url, "title": page.title, "hash": None, "markdown": None}


def _removed(selection: _Selection) -> list[MarkdownPage]:
    urls = {page.url for page in selection.whole}
    return [page for page in selection.earlier if page.url not in urls]


def files(db: Database, changed: bool, output: Path | None) -> Iterator[str]:
    """Writes a file for each page into a folder, and gives a line that says so."""
    if output is None:
        raise SettingsError("Markdown is a file for each page; give a folder with --output")
    selection = _select(db, changed)
    removed = _removed(selection)
    make_folder(output)
    names = _file_names(selection.whole + removed, output)
    for page, markdown in _with_texts(db, selection.pages):
        path = output / names[page.id]
        make_folder(path.parent)
        facts = {"url": page.url, "title": printable(page.title or ""), "hash": page.hash}
        front = yaml.dump(
            facts, Dumper=_DUMPER, sort_keys=False, allow_unicode=True, width=_ONE_LINE
        )
        write_atomically(path, ["---\n", front, "---\n\n", markdown])
    written = f"Wrote {counted(len(selection.pages), 'page')} to {output}"
    if changed:
        write_atomically(output / REMOVED_LIST, (f"{p.url}\t{names[p.id]}\n" for p in removed))
        written += f"; {REMOVED_LIST} lists {len(removed):,} that are gone"
    return iter([f"{written}.\n"])


def _file_names(pages: list[MarkdownPage], folder: Path) -> dict[int, str]:
    has_one_host = len({host_of(page.url) for page in pages}) == 1

    def short(path: str) -> str:
        return path.partition("/")[2] if has_one_host else path

    def is_foreign(path: str) -> bool:
        """Only a file that this report wrote is ever replaced."""
        file = folder / short(path)
        if not file.is_file():
            return file.exists()
        with file.open("rb") as content:
            return content.read(len(_FRONT_MATTER_START)) != _FRONT_MATTER_START

    documents = [Saved(p.id, _as_file_url(p.url), "text/markdown", p.url) for p in pages]
    return {id: short(path) for id, path in assign_names(documents, is_foreign).items()}


def _as_file_url(url: str) -> str:
    """The page's own extension goes, and a route becomes a part of the path."""
    address, _, route = url.partition("#")
    path, mark, query = address.partition("?")
    path = re.sub(r"\.(?:[sx]?html?|php|aspx?|jsp)$", "", path)
    if route:
        path = f"{path.rstrip('/')}/{quote(unquote(route).lstrip('!/'))}"
    return path + mark + query


def chunk_rows(db: Database, chunk_size: int, changed: bool = False) -> Iterator[Chunk]:
    """With `changed`, a chunk that is gone is its `id` and `url`, with `removed`."""
    selection = _select(db, changed)
    old = {
        chunk["id"]: (chunk["url"], chunk["title"], chunk["hash"])
        for chunk in _chunks(db, selection.earlier, chunk_size, is_earlier=True)
    }
    for chunk in _chunks(db, selection.pages, chunk_size, is_earlier=False):
        if old.pop(chunk["id"], None) != (chunk["url"], chunk["title"], chunk["hash"]):
            yield chunk
    for id, (url, *_) in old.items():
        yield {"id": id, "url": url, "removed": True}


def _chunks(
    db: Database, pages: list[MarkdownPage], size: int, is_earlier: bool
) -> Iterator[Chunk]:
    # An earlier page whose body is the same has only given way to a copy of itself.
    replaced = {page.id for page in derived.markdown_pages(db, True)} if is_earlier else set()
    for is_previous in (False, True):
        some = [page for page in pages if (page.id in replaced) == is_previous]
        texts = derived.markdown_texts(db, [page.id for page in some], is_previous)
        for page, row in zip(some, texts, strict=True):
            yield from chunks_of(page.url, page.title, row.markdown, json.loads(row.sections), size)


def chunks(db: Database, chunk_size: int, changed: bool) -> Iterator[str]:
    return (json.dumps(chunk) + "\n" for chunk in chunk_rows(db, chunk_size, changed))


def _plain(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", printable(text))


def _site_heading(db: Database, pages: list[MarkdownPage]) -> str:
    starts = {entry.url for entry in queries.start_entries(db)}
    title = next((page.title for page in pages if page.url in starts and page.title), None)
    return f"# {_plain(title or host_of(queries.main_origin(db) + '/'))}\n"


def _summary(markdown: str) -> str:
    """The start of the first line of prose."""
    line = _PROSE_LINE.search(markdown)
    return shorten(_LINK.sub(r"\1", line[0]), _LONGEST_SUMMARY) if line else ""


def llms(db: Database) -> Iterator[str]:
    """An index by llmstxt.org, with a section for each top directory."""
    pages = _select(db, changed=False).pages
    titles = without_shared_suffix([page.title or "" for page in pages])
    sections: dict[str, list[str]] = defaultdict(list)
    for (page, markdown), title in zip(_with_texts(db, pages), titles, strict=True):
        directory, slash, _ = unquote(path_of(page.url))[1:].partition("/")
        address = page.url.replace("(", "%28").replace(")", "%29")
        summary = _summary(markdown)
        line = f"- [{_plain(title or page.url)}]({address}){summary and ': '}{summary}\n"
        sections[directory if slash else ""].append(line)
    yield _site_heading(db, pages)
    yield f"\n> {counted(len(pages), 'page')} of {queries.main_origin(db)}\n"
    for name in sorted(sections):
        yield f"\n## {_plain(name or 'Pages')}\n\n"
        yield from sections[name]


def llms_full(db: Database) -> Iterator[str]:
    pages = _select(db, changed=False).pages
    yield _site_heading(db, pages)
    for page, markdown in _with_texts(db, pages):
        yield f"\n---\n\nTitle: {_plain(page.title or '')}\nSource: {page.url}\n\n{markdown}"
