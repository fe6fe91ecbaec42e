"""Every report by name, for the command line, the Python API and the HTTP API alike."""

import importlib
from collections.abc import Iterator
from dataclasses import dataclass, fields
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from crawler.errors import SettingsError
from crawler.text import BYTE_ORDER_MARK

if TYPE_CHECKING:
    from crawler.store.database import Database


@dataclass(frozen=True)
class ReportOptions:
    """The options of `crawler report`. Each format names those that it takes."""

    under: str | None = None
    max_depth: int | None = None
    show_backrefs: bool = False
    max_nodes: int = 60
    full: bool = False
    table: str = "pages"
    chunk_size: int = 2000
    changed: bool = False


class Format(NamedTuple):
    """A kind of report."""

    # A function below `crawler`, as module:name, that takes the database and the options as
    # keywords, and gives the report in pieces. It is imported only when it is used.
    writer: str
    extension: str
    media_type: str
    options: tuple[str, ...] = ()
    # The writer takes `output` too, as it may write more files beside that one.
    takes_output: bool = False
    # It writes `output` itself, as a folder or a binary file, and gives a line that says so.
    writes_output: bool = False
    # The parts of the analysis that it reads.
    parts: tuple[str, ...] = ()


_PART = ("under", "max_depth")
_MARKDOWN = ("markdowns",)
_JSON_LINES = "application/x-ndjson"
_FACTS = ("page_facts", "text_facts", "json_ld_rows")
_LEAST_CHUNK_SIZE = 100
FORMATS = {
    "tree": Format("report.text:tree", "txt", "text/plain", (*_PART, "show_backrefs")),
    "flat": Format("report.text:flat", "txt", "text/plain", _PART),
    "dot": Format("report.dot:dot", "dot", "text/vnd.graphviz", (*_PART, "max_nodes", "full")),
    "json": Format("report.exports:json_lines", "jsonl", _JSON_LINES, ("table",)),
    "csv": Format("report.exports:csv_table", "csv", "text/csv", ("table",)),
    "graphml": Format("report.exports:graphml", "graphml", "application/xml"),
    "sitemap": Format("report.sitemap:sitemap", "xml", "application/xml", takes_output=True),
    "html": Format("ui.report:html_report", "html", "text/html", parts=_FACTS),
    "markdown": Format(
        "report.markdown:files",
        "md",
        "text/markdown",
        ("changed",),
        True,
        writes_output=True,
        parts=_MARKDOWN,
    ),
    "chunks": Format(
        "report.markdown:chunks", "jsonl", _JSON_LINES, ("chunk_size", "changed"), parts=_MARKDOWN
    ),
    "warc": Format(
        "report.archive:warc", "warc.gz", "application/gzip", takes_output=True, writes_output=True
    ),
    "wacz": Format(
        "report.archive:wacz", "wacz", "application/wacz", takes_output=True, writes_output=True
    ),
    "llms": Format("report.markdown:llms", "txt", "text/plain", parts=_MARKDOWN),
    "llms-full": Format("report.markdown:llms_full", "txt", "text/plain", parts=_MARKDOWN),
}
_PARTS_FOR_TABLE = {
    "pages": (),
    "links": (),
    "json_ld": ("json_ld_rows",),
    "audit": ("audit",),
    "findings": ("audit",),
}


def parts_for(name: str, options: ReportOptions) -> list[str]:
    """The parts of the analysis that must be up to date for a report."""
    parts = list(_checked_format(name, options).parts)
    if options.changed:
        parts.append("previous_markdowns")
    return [*parts, *_PARTS_FOR_TABLE.get(options.table, ("item_rows",))]


def _checked_format(name: str, options: ReportOptions) -> Format:
    if name not in FORMATS:
        raise SettingsError(f"unknown format {name!r}; choose from {', '.join(FORMATS)}")
    format = FORMATS[name]
    for option in fields(options):
        if option.name not in format.options and getattr(options, option.name) != option.default:
            takers = [other for other in FORMATS if option.name in FORMATS[other].options]
            raise SettingsError(f"--{option.name.replace('_', '-')} goes with {', '.join(takers)}")
    if options.chunk_size < _LEAST_CHUNK_SIZE:
        raise SettingsError(f"--chunk-size should be at least {_LEAST_CHUNK_SIZE}")
    return format


def render(
    db: "Database",
    name: str,
    options: ReportOptions,
    output: Path | None = None,
    as_file: bool = False,
) -> Iterator[str]:
    """`as_file` says that the report will be saved or downloaded."""
    format = _checked_format(name, options)
    keywords = {option: getattr(options, option) for option in format.options}
    if format.takes_output:
        keywords["output"] = output
    module, _, function = format.writer.partition(":")
    write = getattr(importlib.import_module(f"crawler.{module}"), function)
    pieces: Iterator[str] = write(db, **keywords)
    return chain(BYTE_ORDER_MARK, pieces) if as_file and name == "csv" else pieces
