"""Pages a second that the store takes from simulated workers, which fetch and parse nothing."""

import argparse
import hashlib
import os
import time
from multiprocessing import get_context

from benchmarks.harness import scratch
from benchmarks.postgres import PostgresServer, find_programs
from crawler.config.model import Settings
from crawler.links import Link, Links
from crawler.model import FetchedPage, Outcome, PageTask, Parsed, Role
from crawler.policy.admission import Admission
from crawler.store import frontier, health, record, schema
from crawler.store.connect import connect
from crawler.store.graph import Graph
from crawler.store.results import Results

_SETTINGS = Settings(start_urls=["http://site.invalid/0"])
_BATCH = 100
# A worker's first batches compile its statements, so they are not counted.
_WARM_UP_SECONDS = 5
_SECONDS = 10


def _outcome(task: PageTask, links: int) -> Outcome[PageTask]:
    number = int(task.url.rpartition("/")[2])
    # Two lead to new pages, and the rest are the site's navigation.
    targets = [number * 2 + 1, number * 2 + 2, *range(links - 2)]
    found = [Link(f"http://site.invalid/{target}", text="a link") for target in targets]
    digest = hashlib.sha256(task.url.encode()).hexdigest()
    page = FetchedPage(200, Parsed(title="Title", anchors=["a"]), "text/html", 7000, digest)
    page.compressed = os.urandom(500)
    page.links = Links(found)
    return Outcome(task, "done", 200, page, elapsed=0.01)


def _work(database: str, owner: str, links: int, since: float) -> tuple[int, float]:
    """Returns the pages that it stored from then on, and the seconds that it held the lock."""
    stored = 0
    held = 0.0
    until = since + _SECONDS
    with connect(database) as db:
        db.prepare_for_crawling()
        graph = Graph(db, Admission(_SETTINGS))
        tasks: list[PageTask] = []
        while time.time() < until:
            outcomes = [_outcome(task, links) for task in tasks]
            results = Results(graph, owner)
            if not db.locks_late:
                results.find_targets(outcomes)
            with db.write_locking_late():
                started = time.monotonic()
                results.store_pages(outcomes)
                db.lock()
                started = time.monotonic() if db.locks_late else started
                serial = record.counters(db, is_storing=True).serial
                results.store_links(serial, time.time())
                health.record(db, _SETTINGS, results.kept, time.time())
                tasks = frontier.next_tasks(db, {1: _BATCH})[1]
                frontier.take(db, owner, tasks)
            if since <= time.time() < until:
                stored += len(outcomes)
                held += time.monotonic() - started
    return stored, held


def _measure(name: str, database: str, workers: int, links: int) -> None:
    with connect(database, create=True) as db:
        db.prepare_for_crawling()
        with db.write():
            schema.create(db)
            record.create(db, {})
            Graph(db, Admission(_SETTINGS)).seed(_SETTINGS.start_urls, Role.START | Role.PAGE)
    since = time.time() + _WARM_UP_SECONDS
    with get_context("fork").Pool(workers) as pool:
        results = pool.starmap(_work, [(database, f"w{n}", links, since) for n in range(workers)])
    rate, held = (sum(column) / _SECONDS for column in zip(*results, strict=True))
    print(f"| {name} | {workers} | {rate:,.0f} | {held:.0%} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--links", type=int, default=20)
    links = parser.parse_args().links
    if not (programs := find_programs()):
        raise SystemExit("this benchmark needs PostgreSQL")
    print("| database | workers | pages a second | write lock held |\n|---|--:|--:|--:|")
    server = PostgresServer(programs, durable=True)
    try:
        for workers in (1, 4, 16):
            _measure("PostgreSQL", server.new_database(), workers, links)
    finally:
        server.close()
    for workers in (1, 4, 16):
        with scratch() as folder:
            _measure("SQLite", str(folder / "crawl.db"), workers, links)


if __name__ == "__main__":
    main()
