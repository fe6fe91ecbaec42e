"""`--urls-from`: the URLs of a list or of an old crawl, to try against a new site."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from crawler.config.load import build_settings
from crawler.config.start import check_start_url, seed_urls
from crawler.errors import SettingsError
from crawler.files import read_text
from crawler.jobs.job import Job
from crawler.model import Role
from crawler.store import queries
from crawler.store.connect import holds_sqlite, is_server, reading
from crawler.text import counted, shorten
from crawler.urls import host_of, normalize, origin_of, resolve, target_of

_WHOLE_URL = re.compile(r"https?://", re.IGNORECASE)
_BARE_HOST = re.compile(r"(localhost|[\w-]+(\.[\w-]+)+)(:\d+)?(/|$)")
_URL_COLUMNS = ("url", "urls", "address", "loc", "page", "pages", "top pages", "path", "link")


def _from_database(name: str) -> list[str]:
    with reading(name) as db:
        own = [e for e in queries.entries(db) if e.in_scope and e.state != "skipped"]
    return [e.url for e in own if (e.status or 400) < 400 and e.roles & (Role.PAGE | Role.ASSET)]


def _url_column(heading: str) -> tuple[int, str] | None:
    """The column that a table's first line names for URLs, and the table's delimiter."""
    for delimiter in "\t;,":
        names = next(csv.reader([heading], delimiter=delimiter))
        for column, name in enumerate(names):
            if name.strip().lower() in _URL_COLUMNS:
                # With one column, a comma is a part of the URL.
                return column, delimiter if len(names) > 1 else "\t"
    return None


def _cells(lines: list[str]) -> Iterator[tuple[int, str]]:
    """The URL of each line. In a table it stands in the column that a heading names."""
    table = None
    for number, line in enumerate(lines, 1):
        if not line.strip(' \t,;"') or line.lstrip().startswith(("#", "sep=")):
            continue
        if not table and not re.search("://|^ */", line) and (table := _url_column(line)):
            continue
        column, delimiter = table or (0, "\t")
        cells = next(csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True))
        if cell := "".join(cells[column : column + 1]).strip():
            yield number, cell


def _from_list(path: str, origin: str | None) -> list[str]:
    urls = []
    try:
        cells = list(_cells(read_text(path).splitlines()))
    except csv.Error as error:
        raise SettingsError(f"{path} is not a list of URLs ({error})") from None
    for number, cell in cells:
        url = None
        if cell.startswith("/") and origin:
            url = resolve(origin + "/", cell)
        elif _WHOLE_URL.match(cell) or _BARE_HOST.match(cell):
            url = normalize(cell if _WHOLE_URL.match(cell) else f"https://{cell}")
        if not url:
            hint = "; a path needs a start URL" if cell.startswith("/") else ""
            raise SettingsError(f"{path}, line {number}: {shorten(cell, 80)!r} is not a URL{hint}")
        urls.append(url)
    return urls


def _origin(typed: str) -> str:
    try:
        return origin_of(check_start_url(typed))
    except ValueError:
        raise SettingsError(
            f"--replace-origin: {typed!r} is not an http or https address"
        ) from None


def add_listed_urls(job: Job, source: str, replacement: str | None) -> str:
    """Give the job the URLs, moved to the new site. Returns a line that says what was done."""
    settings = build_settings(job.values)
    seeds = seed_urls(settings.start_urls, settings.folder_origin)
    typed_old, _, typed_new = (replacement or "").rpartition("=")
    new = _origin(typed_new) if replacement else origin_of(seeds[0]) if seeds else None
    is_database = is_server(source) or holds_sqlite(Path(source))
    urls = _from_database(source) if is_database else _from_list(source, new)
    if not urls:
        raise SettingsError("--urls-from: there is no URL in it")
    hosts = Counter(host_of(url) for url in urls)
    # Unless told, the old site is the list's main host, if that is not the one being crawled.
    old = host_of(_origin(typed_old) + "/") if typed_old else hosts.most_common(1)[0][0]
    moved = bool(new and (replacement or old not in map(host_of, seeds)))
    if moved:
        urls = [f"{new}{target_of(url)}" if host_of(url) == old else url for url in urls]
    job.listed_urls = list(dict.fromkeys(urls))
    if not seeds:
        first_of_host = {host_of(url): url for url in reversed(urls)}
        job.values["start_urls"] = list(reversed(first_of_host.values()))
    move = f", {old} as {new}" if moved else ""
    return f"Adding {counted(len(job.listed_urls), 'listed URL')}{move}."
