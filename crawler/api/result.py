"""A stored crawl, to read from Python."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from crawler.errors import SettingsError
from crawler.files import write_atomically
from crawler.jobs.analysis import analysed
from crawler.report import records, search
from crawler.report.check import ignoring
from crawler.report.findings import Findings, find_faults
from crawler.report.formats import FORMATS, ReportOptions, parts_for, render
from crawler.report.search import Hit
from crawler.report.status import Status, read_status
from crawler.report.why import why
from crawler.store import queries
from crawler.store.connect import is_server, reading
from crawler.store.database import Database


@dataclass(frozen=True, slots=True)
class Page:
    """A row of the `urls` view, with the values that `extract` found."""

    url: str
    state: str
    reason: str | None
    depth: int | None
    attempts: int
    status: int | None
    content_type: str | None
    title: str | None
    size: int | None
    content_hash: str | None
    canonical: str | None
    noindex: int | None
    nofollow: int | None
    fetched_at: str | None
    elapsed_ms: int | None
    error: str | None
    extracted: dict[str, list[str]]


class Edge(NamedTuple):
    source: str
    target: str
    kind: str
    text: str | None
    fragment: str | None


class BrokenLink(NamedTuple):
    source: str
    target: str
    text: str | None
    status: int | None
    error: str | None


def pages_by_id(db: Database, ids: list[int]) -> list[Page]:
    return [Page(**record) for record in queries.url_records(db, inlinks=False, ids=ids)]


class Result:
    """Each call reads the database as it is then, so it also serves for a running crawl."""

    def __init__(self, database: str | Path) -> None:
        # Absolute, so that it outlasts a change of working directory.
        self.database = str(database if is_server(str(database)) else Path(database).absolute())

    def status(self) -> Status:
        with reading(self.database) as db:
            return read_status(db)

    def pages(self, *, unfetched: bool = False) -> Iterator[Page]:
        """The URLs that are done or failed, in order; with `unfetched`, all that were seen."""
        with reading(self.database) as db:
            for record in queries.url_records(db, inlinks=False):
                if unfetched or record["state"] in ("done", "failed"):
                    yield Page(**record)

    def links(self) -> Iterator[Edge]:
        with reading(self.database) as db:
            for source, columns in queries.link_columns(db, "url", "kind", "text", "fragment"):
                yield from map(Edge, [source] * len(columns[0]), *columns)

    def broken_links(self) -> list[BrokenLink]:
        with reading(self.database) as db:
            return [BrokenLink(**row._asdict()) for row in queries.broken_links(db)]

    def body(self, url: str) -> bytes | None:
        """A page's HTML or CSS as it was served, if it is stored."""
        with reading(self.database) as db:
            entry = queries.entry_for(db, url)
            return queries.body(db, entry.content_hash) if entry else None

    def check(self, *ignore: str) -> Findings:
        """What `crawler check` finds, apart from targets that match a pattern."""
        with reading(self.database) as db:
            return find_faults(db, ignoring(list(ignore), None))

    def why(self, url: str) -> str:
        with reading(self.database) as db:
            return "\n".join(why(db, url))

    def markdown(self, *, changed: bool = False) -> Iterator[dict[str, Any]]:
        """The `url`, `title`, `hash` and `markdown` of each distinct page."""
        from crawler.report.markdown import markdown_rows

        with self._reading_for("markdown", ReportOptions(changed=changed)) as db:
            yield from markdown_rows(db, changed)

    def chunks(self, size: int = 2000, *, changed: bool = False) -> Iterator[dict[str, Any]]:
        """The lines of `crawler report --format chunks`."""
        from crawler.report.markdown import chunk_rows

        with self._reading_for("chunks", ReportOptions(chunk_size=size, changed=changed)) as db:
            yield from chunk_rows(db, size, changed)

    def search(self, words: str, limit: int = 10) -> list[Hit]:
        with analysed(self.database, search.PARTS) as db:
            return search.search(db, words, limit)

    def extract(self, **selectors: Any) -> list[str]:
        """Like `crawler extract`, with the settings `items` and `extract`. Returns its warnings."""
        from crawler.jobs.selectors import set_selectors

        if unknown := selectors.keys() - {"items", "extract"}:
            raise SettingsError(f"extract takes `items` and `extract`, not `{min(unknown)}`")
        set_selectors(self.database, selectors, processes=1)
        with analysed(self.database, ["item_rows"]) as db:
            return records.warnings(db)

    def records(self, table: str) -> Iterator[dict[str, Any]]:
        """The rows of one table of `items`, or of `json_ld`, `audit` or `findings`."""
        with self._reading_for("json", ReportOptions(table=table)) as db:
            yield from records.rows_of(db, table)

    def report(self, format: str = "tree", **options: Any) -> str:
        """The options are those of `crawler report`, such as `under` and `max_depth`."""
        return "".join(self.report_pieces(format, **options))

    def report_pieces(self, format: str = "tree", **options: Any) -> Iterator[str]:
        """A report that is never whole in memory."""
        chosen = ReportOptions(**options)
        with self._reading_for(format, chosen) as db:
            yield from render(db, format, chosen)

    def save_report(self, format: str, output: str | Path, **options: Any) -> None:
        """Like `crawler report --output`."""
        chosen = ReportOptions(**options)
        with self._reading_for(format, chosen) as db:
            pieces = render(db, format, chosen, Path(output), as_file=True)
            if not FORMATS[format].writes_output:
                write_atomically(Path(output), pieces)

    def _reading_for(self, format: str, options: ReportOptions) -> AbstractContextManager[Database]:
        return analysed(self.database, parts_for(format, options))
