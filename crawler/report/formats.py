"""Every report by name, for the command line, the Python API and the HTTP API alike."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

from crawler.errors import SettingsError

if TYPE_CHECKING:
    from crawler.store.database import Database

Format = Literal["tree", "flat", "dot", "json", "csv", "graphml", "sitemap", "html"]
FORMATS: tuple[str, ...] = get_args(Format)
_APPLIES_TO = {
    "under": ("tree", "flat", "dot"),
    "max_depth": ("tree", "flat", "dot"),
    "show_backrefs": ("tree",),
    "max_nodes": ("dot",),
    "full": ("dot",),
    "table": ("json", "csv"),
}


@dataclass(frozen=True)
class ReportOptions:
    under: str | None = None
    max_depth: int | None = None
    show_backrefs: bool = False
    max_nodes: int = 60
    full: bool = False
    table: Literal["pages", "links"] = "pages"


def render(
    db: "Database", format: str, options: ReportOptions, output: Path | None = None
) -> Iterator[str]:
    """The report in pieces. Only a sitemap that must be split looks at `output`."""
    from crawler.report import dot, exports, html, sitemap, text
    from crawler.report.site import Site
    from crawler.report.view import View

    if format not in FORMATS:
        raise SettingsError(f"unknown format {format!r}; choose from {', '.join(FORMATS)}")
    for name, formats in _APPLIES_TO.items():
        if format not in formats and getattr(options, name) != getattr(ReportOptions, name):
            raise SettingsError(f"--{name.replace('_', '-')} goes with {', '.join(formats)}")
    links = options.table == "links"
    match format:
        case "json":
            return exports.json_links(db) if links else exports.json_pages(db)
        case "csv":
            return exports.csv_links(db) if links else exports.csv_pages(db)
        case "graphml":
            return exports.graphml(db)
        case "sitemap":
            return sitemap.sitemap(db, output)
        case "html":
            return html.html_report(db)
    view = View(Site(db), options.under, options.max_depth)
    if format == "dot":
        return dot.dot(view, options.max_nodes, options.full)
    return text.flat(view) if format == "flat" else text.tree(view, options.show_backrefs)
