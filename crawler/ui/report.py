"""The `html` report: the interface and its data in one file."""

import json
import re
from collections.abc import Iterator
from html import escape
from importlib.resources import files
from string import Template

from crawler.store.database import Database
from crawler.ui.view import CrawlView

ASSETS = files("crawler.ui") / "assets"
# Each after those that it imports.
_MODULES = ("dom", "table", "lists", "details", "views", "explorer", "report")
_IMPORT_OR_EXPORT = re.compile(r"^import\b[^;]*;$|^export ", re.MULTILINE)


def _script() -> str:
    """A file cannot import modules, so they are joined."""
    modules = ((ASSETS / f"{name}.js").read_text("utf-8") for name in _MODULES)
    return _IMPORT_OR_EXPORT.sub("", "\n".join(modules))


def html_report(db: Database) -> Iterator[str]:
    view = CrawlView(db)
    # The script works out the links in from the links out.
    lists = {name: items for name, items in view.lists.items() if not name.startswith("in:")}
    # Each finding would be repeated for each of its pages.
    lists = {name: items for name, items in lists.items() if not name.startswith("findings:")}
    data = {"overview": view.overview, "urls": list(view.urls.values()), "lists": lists}
    yield Template((ASSETS / "report.html").read_text("utf-8")).substitute(
        title=escape(view.overview["origin"]),
        style=(ASSETS / "style.css").read_text("utf-8"),
        script=_script(),
        # With no "<" in it, nothing from the site can end the script element.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )
