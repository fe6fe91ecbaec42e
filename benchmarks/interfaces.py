"""Times every command, report, documented query, Python call and HTTP route at two sizes,
and then crawls of unusual shape."""

import asyncio
import json
import re
import subprocess
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import requests

import crawler
from benchmarks.harness import (
    CRAWLER,
    DOCS,
    ROOT,
    Measured,
    certificates,
    generated,
    measure,
    nginx,
    query,
    scratch,
)
from benchmarks.server import Shape, page_path
from crawler.report.formats import FORMATS
from crawler.store import schema, tables
from crawler.store.connect import connect

Steps = Iterator[tuple[str, Callable[[], object]]]
_SIZES = (5_000, 50_000)
_ARCHIVES = ("warc", "wacz")
_ITEMS = {"menu": {"each": "li", "fields": {"name": "a", "link": "a::attr(href)"}}}
_READING_ROUTES = (
    *("GET /", "GET /docs", "GET /jobs", "GET /jobs/ID"),
    *(
        f"GET /jobs/ID/{part}"
        for part in (
            *("sitemap", "search?words=harbour", "search?words=lantern", "view/overview"),
            *("view/list?name=urls&search=page+40", "view/list?name=urls&sort=title", "view/url/9"),
            *("report", "report?format=markdown", "report?format=csv&table=findings", "database"),
        )
    ),
)


def documented_queries() -> list[str]:
    return re.findall(r"```sql\n(.*?)```", (ROOT / "docs/database.md").read_text(), re.DOTALL)


def _run(arguments: list[str], folder: Path) -> Measured:
    result = measure([CRAWLER, *arguments], folder)
    # The generated site has broken links.
    if result.status != (arguments[0] == "check"):
        raise SystemExit(f"crawler {' '.join(arguments)} ended with status {result.status}")
    return result


def _write_as_released(source: Path, target: Path) -> None:
    """The same crawl in the format of release 0.1."""
    with connect(str(target), create=True) as db:
        db.prepare_for_crawling()
        db.run_sql("ATTACH ? AS source", (str(source),))
        with db.write():
            schema.migrate(db, "0001")
            for name in (db.table_names() & set(tables.metadata.tables)) - {"alembic_version"}:
                old = {row.name for row in db.run_sql(f"PRAGMA main.table_info({name})")}
                shared = ", ".join(old.intersection(tables.metadata.tables[name].c.keys()))
                db.run_sql(f"INSERT INTO main.{name} ({shared}) SELECT {shared} FROM source.{name}")


def _commands(url: str, folder: Path) -> Steps:
    def steps(*lines: str) -> Steps:
        return ((line.replace(url, "URL"), partial(_run, line.split(), folder)) for line in lines)

    (folder / "items.yaml").write_text(json.dumps({"items": _ITEMS}))
    yield from steps(
        *(f"run {url}", "resume", "status", f"why {page_path(4000)}", "copy crawl.db copy.db"),
        *(f"check --format {name}" for name in ("text", "json", "junit")),
        *("report -f markdown -o text", "search harbour", "search lantern", "audit"),
        *("extract -c items.yaml", "report -f csv --table menu"),
        *(f"report -f {name} -o report.{name}" for name in FORMATS if name not in _ARCHIVES),
        *("report --show-backrefs", "report -f dot --full"),
        *(f"report -f {name} --table links" for name in ("csv", "json")),
        *("refresh", "report -f chunks --changed", "diff", "diff crawl.db copy.db"),
        *(f"mirror {url} mirror", f"run {url} --urls-from crawl.db --db listed.db"),
        f"run {url} --archive --db archive.db",
        *(f"report --db archive.db -f {name} -o site.{name}" for name in _ARCHIVES),
    )
    _write_as_released(folder / "copy.db", folder / "released.db")
    yield from steps("status --db released.db")


def _calls(url: str, folder: Path) -> Steps:
    for number, sql in enumerate(documented_queries(), 1):
        yield f"SQL query {number}", partial(query, folder / "crawl.db", sql)
    yield "Python: iterate start()", lambda: deque(crawler.start(url, database=folder / "a.db"), 0)
    yield "Python: acrawl()", lambda: asyncio.run(crawler.acrawl(url, database=folder / "b.db"))
    yield "Python: refresh()", partial(crawler.refresh, folder / "b.db")
    result = crawler.load(folder / "a.db")
    yield "Python: pages()", lambda: deque(result.pages(), 0)
    yield "Python: links()", lambda: deque(result.links(), 0)
    for method in (result.status, result.broken_links, result.check, result.report):
        yield f"Python: {method.__name__}()", method
    yield "Python: body()", partial(result.body, url)
    yield "Python: why()", partial(result.why, page_path(4000))
    yield "Python: markdown()", lambda: deque(result.markdown(), 0)
    yield "Python: chunks()", lambda: deque(result.chunks(), 0)
    yield "Python: search(), first", partial(result.search, "harbour")
    yield "Python: search()", partial(result.search, "lantern")
    yield "Python: extract()", partial(result.extract, items=_ITEMS)
    yield "Python: records()", lambda: deque(result.records("menu"), 0)
    yield "Python: records('findings')", lambda: deque(result.records("findings"), 0)
    archive = crawler.load(folder / "archive.db")
    yield "Python: save_report('wacz')", partial(archive.save_report, "wacz", folder / "b.wacz")


@contextmanager
def _serving(folder: Path, *flags: str) -> Iterator[Callable[..., requests.Response]]:
    """Gives a function that calls a route. `ID` in it stands for the newest job."""
    command = [CRAWLER, "serve", "--port", "0", *flags]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as server:
        assert server.stderr
        base = server.stderr.readline().split()[1].rstrip("/")

        def call(route: str, **options: Any) -> requests.Response:
            method, path = route.split()
            if "ID" in path:
                path = path.replace("ID", call("GET /jobs?limit=1").json()[0]["id"])
            answer = requests.request(method, base + path, **options)
            answer.raise_for_status()
            return answer

        try:
            yield call
        finally:
            server.terminate()


def _routes(url: str, folder: Path) -> Steps:
    with _serving(folder) as call:
        yield "POST /crawl", partial(call, "POST /crawl", params={"url": url})
        for route in _READING_ROUTES:
            yield route, partial(call, route)
        yield "POST /jobs", partial(call, "POST /jobs", json={"url": url})
        for route in ("POST /jobs/ID/stop", "POST /jobs/ID/resume", "DELETE /jobs/ID"):
            yield route, partial(call, route)


def _archive_routes(_url: str, folder: Path) -> Steps:
    with _serving(folder, "--db", "archive.db") as call:
        for name in _ARCHIVES:
            route = f"GET /jobs/db/report?format={name}"
            yield route, partial(call, route)


def _at_size(pages: int) -> dict[str, float]:
    seconds = {}
    with generated(Shape(pages, size=2000, faults=True)) as url, scratch() as folder:
        for steps in (_commands, _calls, _routes, _archive_routes):
            for name, step in steps(url, folder):
                started = time.monotonic()
                step()
                seconds[name] = time.monotonic() - started
    return seconds


def _crawl(name: str, url: str, *flags: str) -> None:
    with scratch() as folder:
        result = _run(["run", url, *flags], folder)
        (pages,) = query(folder / "crawl.db", "SELECT count(*) FROM pages")[0]
    print(f"| {name} | {pages:,} | {result.seconds:.2f} | {result.megabytes:.0f} |", flush=True)


def _unusual_sites() -> None:
    print("| site | URLs | seconds | peak MB |\n|---|--:|--:|--:|")
    with certificates() as (authority, tls):
        for name, directives in [("plain", ""), ("gzip", "gzip on;"), ("TLS", tls)]:
            for site, root in DOCS.items():
                with nginx(root, directives, name == "TLS") as (url, _):
                    _crawl(f"{site} docs, {name}", url, "--ca-bundle", str(authority))
    # These pages differ only in their numbers, as those of a trap do.
    for pages in (1_000, 10_000):
        with generated(Shape(pages, links=1, size=500)) as url:
            _crawl("a chain, one link a page", url, "--follow-traps", "*")
    for links in (5_000, 50_000):
        with scratch() as root:
            (root / "index.html").write_text(
                "".join(f'<a href="/{n}">{n}</a>' for n in range(links))
            )
            with nginx(root) as (url, _):
                _crawl(f"a page with {links:,} links", url)
    for count in (10_000, 40_000):
        with generated(Shape(count, size=500)) as url, scratch() as root:
            starts = [url + page_path(number)[1:] for number in range(count)]
            (root / "starts.yaml").write_text("start_urls:\n- " + "\n- ".join(starts))
            _crawl(f"{count:,} start URLs", f"--config={root}/starts.yaml", "--scope", "prefix")


def main() -> None:
    # First, because a child's peak memory is never reported as less than its parent's.
    _unusual_sites()
    small, large = map(_at_size, _SIZES)
    print("\n| seconds | {:,} pages | {:,} pages | growth |\n|---|--:|--:|--:|".format(*_SIZES))
    for name, seconds in small.items():
        print(f"| `{name}` | {seconds:.2f} | {large[name]:.2f} | {large[name] / seconds:.1f} |")


if __name__ == "__main__":
    main()
