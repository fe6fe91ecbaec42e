"""Runs each job beside its peers, at equal connections, and prints the ratios."""

import argparse
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from benchmarks.harness import (
    CRAWLER,
    DOCS,
    ROOT,
    TIME_LIMIT,
    Measured,
    certificates,
    generated,
    measure,
    nginx,
    scratch,
    server_stats,
)
from benchmarks.server import Shape, page, page_path

Command = Sequence[str | Path]
# Returns the HTML pages that the server has served since the last call.
Served = Callable[[], set[str]]
LATENCY = 0.05
# The jobs whose figures the README repeats show the median of so many runs.
_HEADLINE_RUNS = 3
_WGET = ["-q", "-r", "-l", "inf", "--follow-tags=a"]


class Bench:
    def __init__(self, peers: Path, skipped: list[str]) -> None:
        self._peers, self._skipped = peers, skipped
        self.faults: list[str] = []

    def crawlers(self, url: str, connections: int) -> dict[str, Command]:
        python, scripts = self._peers / "python", ROOT / "benchmarks/peers"
        return {
            "crawler": [CRAWLER, "run", url, "--connections", str(connections)],
            "Scrapy": [python, scripts / "with_scrapy.py", url, str(connections)],
            "Crawlee": [python, scripts / "with_crawlee.py", url, str(connections)],
            "wget": ["wget", *_WGET, url],
            "wget2": ["wget2", *_WGET[:4], f"--max-threads={connections}", url],
        }

    def table(
        self,
        job: str,
        commands: dict[str, Command],
        served: Served | None,
        folder: Path | None = None,
        runs: int = 1,
    ) -> dict[str, Measured]:
        """The first command is ours. Each runs in a new folder, unless one is given."""
        results: dict[str, Measured] = {}
        ours: set[str] = set()
        for tool, command in commands.items():
            if tool in self._skipped:
                continue
            measured = []
            for _ in range(runs):
                with scratch() as empty:
                    measured.append(measure(command, folder or empty))
                pages = served() if served else set()
            result = results[tool] = sorted(measured, key=lambda each: each.seconds)[runs // 2]
            ours = ours or pages
            ratio = result.seconds / next(iter(results.values())).seconds
            over = "over " * (result.seconds >= TIME_LIMIT)
            print(
                f"| {job} | {tool} | {over}{result.seconds:.2f} | {over}{ratio:.2f} "
                f"| {result.cpu:.1f} "
                f"| {result.megabytes:.0f} | {f'{len(pages):,}' if served else ''} |",
                flush=True,
            )
            if served and not pages:
                self.faults.append(f"{job}: {tool} fetched nothing")
            if pages != ours and not over:
                self.faults.append(f"{job}: {tool} differs from ours in {len(pages ^ ours)} pages")
        return results

    def java(self) -> None:
        with static(DOCS["java"]) as (url, served):
            # Whoever goes first would otherwise pay for reading the site from disk.
            with scratch() as folder:
                measure([CRAWLER, "run", url], folder)
            os.sync()
            served()
            self.table("Java API docs", self.crawlers(url, 8), served, runs=_HEADLINE_RUNS)

    def tls(self) -> None:
        """The server offers HTTP/2, which wget does not speak."""
        with certificates() as (authority, tls), static(DOCS["java"], tls) as (url, served):
            plain = self.crawlers(url, 8)
            commands: dict[str, Command] = {
                "crawler": [*plain["crawler"], "--ca-bundle", authority],
                "Scrapy": plain["Scrapy"],
                "wget": [*plain["wget"], f"--ca-certificate={authority}"],
                "wget2": [*plain["wget2"], f"--ca-certificate={authority}", "--no-ocsp"],
            }
            self.table("Java API docs, TLS", commands, served)

    def docs(self) -> None:
        for name in ("python", "postgres"):
            with static(DOCS[name]) as (url, served):
                commands = self.crawlers(url, 8)
                self.table(f"{name} docs", {t: commands[t] for t in ("crawler", "wget")}, served)

    def small(self) -> None:
        with scratch() as root:
            write_site(root, Shape(20_000))
            with static(root) as (url, served):
                self.table("20,000 small pages", self.crawlers(url, 8), served)

    def latency(self) -> None:
        shape = Shape(10_000, latency=(LATENCY, LATENCY), count_hits=True)
        for connections in (32, 256):
            with generated(shape) as url:
                commands = self.crawlers(url, connections)
                # With its one connection, wget would take over eight minutes.
                del commands["wget"]
                job = f"50 ms, {connections} connections"
                ours = self.table(job, commands, counted_hits(url))["crawler"]
            busy = shape.pages * LATENCY / connections / ours.seconds
            print(f"| {job} | share of connections ÷ latency | | {busy:.0%} | | | |")

    def render(self) -> None:
        """Both use the same Chromium."""
        program = shutil.which("chromium") or "chromium"
        peer = [self._peers / "python", ROOT / "benchmarks/peers/with_crawlee_browser.py"]
        shape = Shape(150, latency=(LATENCY, LATENCY), count_hits=True, drawn=True)
        with generated(shape) as url:
            commands: dict[str, Command] = {
                "crawler": [CRAWLER, "run", url, "--render", "--browser", program],
                "crawler, auto": [CRAWLER, "run", url, "--auto-render", "--browser", program],
                "Crawlee": [*peer, url, "8", program],
            }
            hits = counted_hits(url)

            def drawn() -> set[str]:
                return {path for path in hits() if path.startswith("/data/")}

            self.table("render", commands, drawn, runs=_HEADLINE_RUNS)
        for name in ("python", "java"):
            with static(DOCS[name]) as (url, served):
                plain = [CRAWLER, "run", url]
                commands = {"plain": plain, "auto": [*plain, "--auto-render", "--browser", program]}
                self.table(f"auto_render, {name} docs", commands, served)

    def markdown(self) -> None:
        both = f"{CRAWLER} run $0 && {CRAWLER} report --format markdown --output text"
        peer = [self._peers.parent.with_name("crawl4ai") / "bin/python"]
        with static(DOCS["python"]) as (url, served):
            commands: dict[str, Command] = {
                "crawler": ["sh", "-c", both, url],
                "Crawl4AI": [*peer, ROOT / "benchmarks/peers/with_crawl4ai.py", url, "8"],
            }
            self.table("Markdown, Python docs", commands, served, runs=_HEADLINE_RUNS)

    def mirror(self) -> None:
        with static(DOCS["java"]) as (url, served):
            commands: dict[str, Command] = {
                "crawler": [CRAWLER, "mirror", url, "copy"],
                "wget": ["wget", "-q", "-mkpE", url],
                "wget2": ["wget2", "-q", "-mkpE", "--max-threads=8", url],
            }
            self.table("mirror", commands, served)

    def refresh(self) -> None:
        with static(DOCS["java"]) as (url, served), scratch() as folder:
            first = self.crawlers(url, 8)
            for tool in ("crawler", "wget", "wget2"):
                measure(first[tool], folder)
            served()
            commands: dict[str, Command] = {
                "crawler": [CRAWLER, "refresh"],
                "first crawl": [*first["crawler"], "--db", "other.db"],
                # Told that the start page is unchanged, plain `wget -N` stops there.
                "wget -N": [*first["wget"], "-N", "--no-if-modified-since"],
                "wget2 -N": [*first["wget2"], "-N"],
            }
            self.table("refresh", commands, served, folder)

    def workers(self) -> None:
        with static(DOCS["java"]) as (url, served):
            run = [CRAWLER, "run", url, "--workers"]
            self.table("workers", {"2 workers": [*run, "2"], "1 worker": [*run, "1"]}, served)

    def check(self) -> None:
        with static(DOCS["python"]) as (url, _), scratch() as folder:
            (folder / "rc").write_text("[checking]\nmaxrequestspersecond=100000\n")
            lychee: Command = [
                self._peers / "lychee",
                "--offline",
                "--include-fragments",
                "--root-dir",
            ]
            commands: dict[str, Command] = {
                "crawler": [CRAWLER, "check", url],
                "crawler, folder": [CRAWLER, "check", DOCS["python"]],
                "lychee, folder": [*lychee, DOCS["python"], f"{DOCS['python']}/**/*.html"],
                "LinkChecker": [self._peers / "linkchecker", "-f", folder / "rc", url],
            }
            self.table("check, Python docs", commands, None)

    def startup(self) -> None:
        with static(DOCS["python"]) as (url, _), scratch() as folder:
            one_page = ["run", url + "about.html", "--max-depth", "0", "--fresh"]
            for name, arguments in [
                ("one-page crawl", one_page),
                ("status", ["status"]),
                ("--help", ["--help"]),
            ]:
                seconds = median(measure([CRAWLER, *arguments], folder).seconds for _ in range(5))
                print(f"| {name} | crawler | {seconds:.2f} | | | | |")


def write_site(root: Path, shape: Shape) -> None:
    for number in range(shape.pages):
        path = root / (page_path(number)[1:] or "index.html")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(page(shape, number))


@contextmanager
def static(root: Path, tls: str = "") -> Iterator[tuple[str, Served]]:
    """`tls` has nginx's directives for a certificate."""
    with nginx(root, tls, bool(tls)) as (url, log), log.open() as lines:

        def served() -> set[str]:
            time.sleep(0.3)
            entries = [line.rstrip().split(" ", 2) for line in lines.readlines()]
            if tls:
                print("Spoke", *sorted({protocol for _, protocol, _ in entries}), file=sys.stderr)
            paths = (path for status, _, path in entries if status < "400")
            return {path for path in paths if path.endswith(".html")}

        yield url, served


def counted_hits(url: str) -> Served:
    before: dict[str, int] = {}

    def served() -> set[str]:
        hits = server_stats(url)["hits"]
        new = {path for path, count in hits.items() if count > before.get(path, 0)}
        before.update(hits)
        return new - {"/robots.txt"}

    return served


JOBS = (
    "java",
    "tls",
    "docs",
    "small",
    "latency",
    "render",
    "markdown",
    "mirror",
    "refresh",
    "workers",
    "check",
    "startup",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"any of {', '.join(JOBS)} (default: all)")
    parser.add_argument("--peers", type=Path, required=True, help="the peers' bin folder")
    parser.add_argument("--skip", action="append", default=[], metavar="TOOL")
    options = parser.parse_args()
    bench = Bench(options.peers.absolute(), options.skip)
    print(
        "| job | tool | seconds | × ours | CPU s | peak MB | pages |\n|---|---|--:|--:|--:|--:|--:|"
    )
    for job in options.jobs or JOBS:
        getattr(bench, job)()
    print("\n".join(bench.faults) or "All tools that finished fetched the same pages.")
    sys.exit(bool(bench.faults))


if __name__ == "__main__":
    main()
