import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import crawler
from tests.support.command import wait_until
from tests.support.server import fan, links


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_result(serve):
    site = serve({"/": "<title>Home</title>" + links("/a#x", "http://outside.invalid/")})
    with ThreadPoolExecutor() as threads:
        result = threads.submit(crawler.crawl, site.url, max_depth=1).result()
    assert [(page.url, page.status, page.title) for page in result.pages()] == [
        (site.url, 200, "Home"),
        (site.url + "a", 404, None),
    ]
    assert next(result.links()) == (site.url, site.url + "a", "link", "link", "x")
    assert result.broken_links() == [(site.url, site.url + "a", "link", 404, None)]
    assert result.body(site.url).startswith(b"<title>Home")
    assert result.status().state == "finished" == crawler.crawl(site.url).status().state
    assert crawler.refresh().status().fetched == 2


def test_pages_come_as_they_are_committed_and_leaving_stops_the_crawl(serve):
    site = serve(fan(100, delay=0.1))
    with crawler.start(site.url) as running:
        first = [page.url for page, _ in zip(running, range(5), strict=False)]
        assert first[0] == site.url and running.running
    assert running.wait().status().state == "stopped"
    stored = {page.url for page in running.wait().pages()}
    rest = [page.url for page in crawler.start(site.url)]
    assert len(stored) + len(rest) == 101 == len(stored.union(rest))


def test_cancelling_stops_the_crawl_and_it_resumes(serve):
    site = serve(fan(100, delay=0.05))

    async def cancel_midway():
        task = asyncio.create_task(crawler.acrawl(site.url))
        await asyncio.to_thread(wait_until, lambda: len(site.seen) > 5)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(cancel_midway())
    assert crawler.load().status().state == "stopped"
    assert crawler.resume().status().counts["done"] == 101 == sum(site.hits.values()) - 1


def test_errors_are_exceptions(serve):
    site = serve({"/": {"status": 410}})
    with pytest.raises(crawler.SettingsError, match="did you mean `max_depth`"):
        crawler.crawl(site.url, max_dept=1)
    with pytest.raises(crawler.DatabaseError, match="does not exist"):
        crawler.resume()
    with pytest.raises(crawler.CrawlerError, match="status 410"):
        list(crawler.start(site.url))


def test_a_script_without_a_guard_is_left_as_it_was(serve, cli):
    script = """
import logging, signal, sys, structlog
interrupt = signal.getsignal(2)
from crawler import *
pages = list(crawl(sys.argv[1], attempts=1).pages())
print(len(pages), logging.root.handlers, structlog.is_configured())
print(signal.getsignal(2) is interrupt, signal.getsignal(15).name)
"""
    command = [sys.executable, cli.write("script.py", script), serve(fan(2, status=500)).url]
    run = subprocess.run(command, capture_output=True, text=True)
    assert (run.stdout, run.stderr) == ("3 [] False\nTrue SIG_DFL\n", "")
