"""Times every command, report, documented query, Python call and HTTP route at two sizes,
and then crawls of unusual shape."""

import re
import subprocess
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import requests
import trustme

import crawler
from benchmarks.harness import CRAWLER, DOCS, ROOT, generated, measure, nginx, query, scratch
from benchmarks.server import Shape, page_path
from crawler.report.formats import FORMATS

Steps = Iterator[tuple[str, Callable[[], object]]]
_SIZES = (5_000, 50_000)


def documented_queries() -> list[str]:
    return re.findall(r"```sql\n(.*?)```", (ROOT / "docs/database.md").read_text(), re.DOTALL)


def _commands(url: str, folder: Path) -> Steps:
    lines = [
        *(f"run {url}", "status", "check", f"why {page_path(4000)}", "copy crawl.db copy.db"),
        *(f"report --format {name} --output report" for name in FORMATS),
        *("report --show-backrefs", "report -f dot --full", "report -f csv --table links"),
        *("refresh", "diff", "diff crawl.db copy.db", f"mirror {url} mirror"),
    ]
    for line in lines:
        yield line.replace(url, "URL"), partial(measure, [CRAWLER, *line.split()], folder)


def _calls(url: str, folder: Path) -> Steps:
    for number, sql in enumerate(documented_queries(), 1):
        yield f"SQL query {number}", partial(query, folder / "crawl.db", sql)
    yield "Python: iterate start()", lambda: deque(crawler.start(url, database=folder / "a.db"), 0)
    result = crawler.load(folder / "a.db")
    yield "Python: pages()", lambda: deque(result.pages(), 0)
    yield "Python: links()", lambda: deque(result.links(), 0)
    yield "Python: broken_links()", result.broken_links


def _routes(url: str, folder: Path) -> Steps:
    command = [CRAWLER, "serve", "--port", "0"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as server:
        assert server.stderr
        base = server.stderr.readline().split()[1]
        yield "POST /crawl", partial(requests.post, base + "crawl", params={"url": url})
        job = requests.get(base + "jobs").json()[0]["id"]
        for route in ("", "/ID", "/ID/sitemap", "/ID/tree", "/ID/report", "/ID/database"):
            yield (
                f"GET /jobs{route}",
                partial(requests.get, f"{base}jobs{route}".replace("ID", job)),
            )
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
        result = measure([CRAWLER, "run", url, *flags], folder)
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
            with nginx(DOCS["postgres"], directives, name == "TLS") as (url, _):
                _crawl(f"PostgreSQL docs, {name}", url, "--ca-bundle", str(keys / "ca"))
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
