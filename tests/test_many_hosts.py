"""`scope: any`, on servers that link only to each other."""

import resource
import signal

import pytest

from tests.support.command import wait_until
from tests.support.server import fan, links


def test_slow_dead_and_limited_hosts_hold_up_nobody(cli, serve):
    hanging, dead = serve(otherwise={"delay": 60}), serve()
    limited = serve(otherwise={"status": 429, "headers": {"Retry-After": "200"}})
    healthy = [serve(fan(30)) for _ in range(4)]
    dead.stop()
    hub = serve({"/": links(*(site.url for site in [hanging, dead, limited, *healthy]))})
    crawl = cli.start("run", hub.url, "--scope", "any", "--max-connections", 4, "--workers", 1)
    wait_until(lambda: all(len(site.fetched) == 31 for site in healthy))
    assert crawl.poll() is None
    assert len(hanging.seen) == len(limited.seen) == 1


def test_hosts_take_turns_within_the_total_limit(cli, serve):
    sites = [serve(fan(200, delay=0.01)) for _ in range(6)]
    totals = []
    for site in sites:
        site.routes["/1"] = lambda _: totals.append(sum(each.in_flight for each in sites)) or ""
    crawl = cli.start("run", *(site.url for site in sites), "--max-connections", 2, "--print-urls")
    wait_until(lambda: sum(len(site.seen) for site in sites) > 300)
    crawl.send_signal(signal.SIGTERM)
    printed = cli.finish(crawl, 143).stdout.split()
    assert min(len(site.seen) for site in sites) > 20
    assert max(totals) <= 2
    assert sorted(printed) == sorted(
        url for (url,) in cli.sql("SELECT url FROM urls WHERE state = 'done'")
    )


def test_large_hosts_in_turns_are_crawled_whole_within_their_limit(cli, serve):
    sites = [serve(fan(160)) for _ in range(34)]
    options = ["--workers", 2, "--max-connections", 64, "--connections", 2]
    crawl = cli.start("run", *(site.url for site in sites), *options)
    wait_until(lambda: sites[0].seen)
    wait_until(lambda: cli.sql("SELECT count(*) FROM grants WHERE slots = 2")[0][0] > 8)
    cli.finish(crawl, 0)
    assert [list(site.hits.values()) for site in sites] == [[1] * 162] * 34
    assert max(site.most_in_flight for site in sites) <= 2


def test_a_budget_for_each_host(cli, serve):
    sites = [serve(fan(20)) for _ in range(2)]
    dead = serve()
    dead.stop()
    hub = serve({"/": links(dead.url, *(site.url for site in sites))})
    cli("run", hub.url, "--scope", "any", "--max-pages-per-host", 5, "--backoff", 0)
    assert [len(site.fetched) for site in sites] == [5, 5]
    assert cli.sql("SELECT target, error FROM broken_links") == [
        (dead.url, "connect: Connection refused")
    ]
    cli("resume", "--max-pages-per-host", 8)
    assert [len(site.fetched) for site in sites] == [8, 8]


@pytest.mark.parametrize(
    ("limit", "value"), [(resource.RLIMIT_NOFILE, 64), (resource.RLIMIT_AS, 1 << 30)]
)
def test_under_a_system_limit_it_uses_fewer_connections(cli, serve, limit, value):
    sites = [serve(fan(16, delay=0.1)) for _ in range(25)]
    urls = [site.url for site in sites]
    cli("run", *urls, "--workers", 1, preexec_fn=lambda: resource.setrlimit(limit, (value, value)))
    assert cli.sql("SELECT status, attempts, count(*) FROM urls GROUP BY 1, 2") == [(200, 1, 425)]


FEW_THREADS = """
import threading
start = threading.Thread.start

def start_if_allowed(thread):
    if threading.active_count() > 5:
        raise RuntimeError("can't start new thread")
    start(thread)

threading.Thread.start = start_if_allowed

def allow(url):
    return None
"""


def test_when_threads_run_out_it_goes_on_with_those_that_it_has(cli, serve):
    """The superuser is above the real limit on threads, so a plugin stands in for it."""
    site = serve(fan(30, delay=0.02))
    cli.write("few.py", FEW_THREADS)
    cli("run", site.url, "--workers", 1, "--url-filter", "few:allow")
    assert set(cli.column("status").values()) == {200}
    assert site.most_in_flight == 2
