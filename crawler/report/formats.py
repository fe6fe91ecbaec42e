"""Every report by name, for the command line, the Python API and the HTTP API alike."""

import importlib
from collections.abc import Iterator
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from crawler.errors import SettingsError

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
    table: Literal["pages", "links"] = "pages"


class Format(NamedTuple):
    """A kind of report."""

    # A function in this package, as module:name, that takes the database and the options as
    # keywords, and gives the report in pieces. It is imported only when it is used.
    writer: str
    extension: str
    media_type: str
    options: tuple[str, ...] = ()
    # The writer takes `output` too, as it may write more files beside that one.
    takes_output: bool = False


_PART = ("under", "max_depth")
FORMATS = {
    "tree": Format("text:tree", "txt", "text/plain", (*_PART, "show_backrefs")),
    "flat": Format("text:flat", "txt", "text/plain", _PART),
    "dot": Format("dot:dot", "dot", "text/vnd.graphviz", (*_PART, "max_nodes", "full")),
    "json": Format("exports:json_lines", "jsonl", "application/x-ndjson", ("table",)),
    "csv": Format("exports:csv_table", "csv", "text/csv", ("table",)),
    "graphml": Format("exports:graphml", "graphml", "application/xml"),
    "sitemap": Format("sitemap:sitemap", "xml", "application/xml", takes_output=True),
    "html": Format("html:html_report", "html", "text/html"),
}


def render(
    db: "Database", name: str, options: ReportOptions, output: Path | None = None
) -> Iterator[str]:
    if name not in FORMATS:
        raise SettingsError(f"unknown format {name!r}; choose from {', '.join(FORMATS)}")
    format = FORMATS[name]
    for option in fields(options):
        if option.name not in format.options and getattr(options, option.name) != option.default:
            takers = [other for other in FORMATS if option.name in FORMATS[other].options]
            raise SettingsError(f"--{option.name.replace('_', '-')} goes with {', '.join(takers)}")
    keywords = {option: getattr(options, option) for option in format.options}
    if format.takes_output:
        keywords["output"] = output
    module, _, function = format.writer.partition(":")
    write = getattr(importlib.import_module(f"crawler.report.{module}"), function)
    pieces: Iterator[str] = write(db, **keywords)
    return pieces
