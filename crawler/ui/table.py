"""Filters, searches and sorts the table of URLs on the server. `assets/table.js` does the same for
the report, and a test holds the two equal.
"""

import re
import unicodedata
from typing import Any
from urllib.parse import unquote

from crawler.ui.view import CrawlView, Row

_ACCENT = re.compile("[\u0300-\u036f]")
_WORD = re.compile(r"\w+")


def _plain(text: str) -> str:
    return (
        text.lower()
        if text.isascii()
        else _ACCENT.sub("", unicodedata.normalize("NFD", text)).lower()
    )


class UrlTable:
    """Owns the text by which each URL is found."""

    def __init__(self, view: CrawlView) -> None:
        self._rows = list(view.urls.values())
        self._texts = {
            row["id"]: _plain(f"{unquote(row['url'])} {row.get('title', '')} {_marks(row)}")
            for row in self._rows
        }

    def select(self, kind: str, search: str, sort: str) -> list[int]:
        """An empty `kind` is all that were fetched. A `-` before `sort` reverses it."""
        rows = [row for row in self._rows if _is_of_kind(row, kind)]
        search = _plain(unquote(search.strip().partition("#")[0] or search))
        for word in search.split():
            rows = [row for row in rows if word in self._texts[row["id"]]]
        if sort:
            column = sort.removeprefix("-")
            known = [row for row in rows if column in row]
            known.sort(key=lambda row: _sort_key(row[column]), reverse=sort.startswith("-"))
            rows = known + [row for row in rows if column not in row]
        elif search.strip():
            rows.sort(key=lambda row: (_distance(row, search), len(row["path"])))
        return [row["id"] for row in rows]


def _marks(row: Row) -> str:
    return "broken" if row["kind"] == "broken" else ""


def _is_of_kind(row: Row, kind: str) -> bool:
    return kind in ("any", row["kind"]) if kind else row["kind"] != "unfetched"


def _sort_key(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def _distance(row: Row, search: str) -> int:
    """0 for the very page, then for a name that begins so, for whole words, and for the rest."""
    title = _plain(row.get("title", ""))
    path = _plain(row["path"])
    name = path.rstrip("/").rpartition("/")[2].partition(".")[0]
    if search in (title, path, name, _plain(unquote(row["url"])), row["kind"]):
        return 0
    if title.startswith(search):
        return 1
    return 2 if set(_WORD.findall(search)) <= set(_WORD.findall(f"{title} {path}")) else 3
