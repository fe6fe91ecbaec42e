"""Times every command, report, documented query, Python call and HTTP route at two sizes,
and then crawls of unusual shape."""

import asyncio
import re
import subprocess
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import requests
import trustme

import crawler
from benchmarks.harness import (
    CRAWLER,
    DOCS,
    ROOT,
    Measured,
    generated,
    measure,
    nginx,
    query,
    scratch,
)
from benchmarks.server import Shape, page_path
from crawler.report.formats import FORMATS

Steps = Iterator[tuple[str, Callable[[], object]]]
_SIZES = (5_000, 50_000)
_READING_ROUTES = (
    *("GET /", "GET /docs", "GET /jobs", "GET /jobs/ID"),
    *(f"GET /jobs/ID/{part}" for part in ("sitemap", "view/overview", "report", "database")),
)


def documented_queries() -> list[str]:
    return re.findall(r"```sql\n(.*?)```", (ROOT / "docs/database.md").read_text(), re.DOTALL)


def _run(arguments: list[str], folder: Path) -> Measured:
    result = measure([CRAWLER, *arguments], folder)
    # The generated site has broken links.
    if result.status != (arguments[0] == "check"):
        raise SystemExit(f"crawler {' '.join(arguments)} ended with status {result.status}")
    return result


def _commands(url: str, folder: Path) -> Steps:
    lines = [
        *(f"run {url}", "resume", "status", f"why {page_path(4000)}", "copy crawl.db copy.db"),
        *(f"check --format {name}" for name in ("text", "json", "junit")),
        *(f"report --format {name} --output report" for name in FORMATS),
        *("report --show-backrefs", "report -f dot --full"),
        *(f"report -f {name} --table links" for name in ("csv", "json")),
        *("refresh", "diff", "diff crawl.db copy.db", f"mirror {url} mirror"),
        f"run {url} --urls-from crawl.db --db listed.db",
    ]
    for line in lines:
        yield line.replace(url, "URL"), partial(_run, line.split(), folder)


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


def _routes(url: str, folder: Path) -> Steps:
    command = [CRAWLER, "serve", "--port", "0"]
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
            yield "POST /crawl", partial(call, "POST /crawl", params={"url": url})
            for route in _READING_ROUTES:
                yield route, partial(call, route)
            yield "POST /jobs", partial(call, "POST /jobs", json={"url": url})
            for route in ("POST /jobs/ID/stop", "POST /jobs/ID/resume", "DELETE /jobs/ID"):
                yield route, partial(call, route)
        finally:
            server.terminate()


def _at_size(pages: int) -> dict[str, float]:
    seconds = {}
    with generated(Shape(pages, size=2000, faults=True)) as url, scratch() as folder:
        for steps in (_commands, _calls, _routes):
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
    with scratch() as keys:
        authority = trustme.CA()
        authority.cert_pem.write_to_path(keys / "ca")
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(keys / "pem")
        tls = f"ssl_certificate {keys}/pem; ssl_certificate_key {keys}/pem;"
        for name, directives in [("plain", ""), ("gzip", "gzip on;"), ("TLS", tls)]:
            for site, root in DOCS.items():
                with nginx(root, directives, name == "TLS") as (url, _):
                    _crawl(f"{site} docs, {name}", url, "--ca-bundle", str(keys / "ca"))
    for pages in (1_000, 10_000):
        with generated(Shape(pages, links=1, size=500)) as url:
            _crawl("a chain, one link a page", url, "--trap-depth", str(pages))
    for links in (5_000, 50_000):
        with scratch() as root:
            (root / "index.html").write_text(
                "".join(f'<a href="/{n}">{n}</a>' for n in range(links))
            )
            with nginx(root) as (url, _):
                _crawl(f"a page with {links:,} links", url)


def main() -> None:
    # First, because a child's peak memory is never reported as less than its parent's.
    _unusual_sites()
    small, large = map(_at_size, _SIZES)
    print("\n| seconds | {:,} pages | {:,} pages | growth |\n|---|--:|--:|--:|".format(*_SIZES))
    for name, seconds in small.items():
        print(f"| `{name}` | {seconds:.2f} | {large[name]:.2f} | {large[name] / seconds:.1f} |")


if __name__ == "__main__":
    main()
