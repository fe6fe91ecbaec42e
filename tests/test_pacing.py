"""Politeness, as the server sees it."""

import json
import sqlite3
import time
from types import SimpleNamespace

import pytest

from crawler.config.model import Settings
from crawler.engine.throttle import Throttle
from crawler.report.bottleneck import limiting_factor
from crawler.store.record import Timing
from tests.support.command import wait_until
from tests.support.server import fan, links, redirect, typed


@pytest.mark.parametrize(("connections", "workers"), [(3, 2), (2, 4)])
def test_connections_are_used_and_never_exceeded(cli, serve, connections, workers):
    site = serve(fan(40, delay=0.04) | {"/7": [{"status": 500, "delay": 0.04}, ""]})
    cli("run", site.url, "--connections", connections, "--workers", workers, "--backoff", 0)
    assert site.most_in_flight == connections


def test_the_delay_holds_over_workers_retries_and_robots_redirects(cli, serve):
    site = serve(fan(8) | {"/3": {"status": 503}, "/robots.txt": redirect("/r"), "/r": ""})
    run = cli("run", site.url, "--delay", 0.08, "--workers", 3, "--backoff", 0)
    assert site.hits["/3"] == 4
    assert min(site.gaps) >= 0.08
    assert "Limited by   the delay" in run.stderr


def test_crawl_delay_is_obeyed_and_shown(cli, serve):
    site = serve(fan(4) | {"/robots.txt": typed("text/plain", "User-agent: *\nCrawl-delay: 0.2")})
    run = cli("run", site.url, "--workers", 3)
    assert min(site.gaps) >= 0.2 and site.hits["/robots.txt"] == 1
    assert "asks for 0.2 s" in run.stderr
    del site.routes["/robots.txt"]
    assert "asks for 0.2 s" not in cli("refresh", "--quiet").stderr + cli("status").stdout


def test_retry_after_pauses_the_whole_host_and_is_capped(cli, serve):
    busy = {"status": 429, "headers": {"Retry-After": "86400"}}
    site = serve(fan(20, delay=0.3) | {"/0": [busy, ""]})
    cli("run", site.url, "--max-retry-after", 1.5)
    refused_at = next(seen.at for seen in site.seen if seen.status == 429)
    assert [seen.target for seen in site.seen if 0.25 < seen.at - refused_at < 1.5] == []
    assert set(cli.column("status").values()) == {200}


def test_a_pause_outlasts_a_kill(cli, serve):
    site = serve({"/": links("/a"), "/a": [{"status": 503, "headers": {"Retry-After": "2"}}, ""]})
    crawl = cli.start("run", site.url)
    wait_until(lambda: site.hits["/a"] and cli.column("attempts")["/a"])
    crawl.kill()
    cli("resume")
    assert site.gaps[-1] >= 2


def test_a_server_that_slows_under_load_gets_fewer_connections_until_it_recovers(cli, serve):
    def answer(handler):
        overloaded = len(site.seen) < 90
        return {"delay": 0.07 * site.in_flight if overloaded else 0.025}

    site = serve({"/": {"body": fan(450)["/"], "delay": 0.025}, "/robots.txt": ""}, answer)
    cli("run", site.url)
    loads = [seen.in_flight for seen in site.seen]
    assert max(loads[:20]) == 8
    assert sorted(loads[50:90])[20] <= 4
    assert max(loads[90:]) == 8


def simulate(latency_of, failing=lambda connections: False):
    """The connections that a throttle allows in each of 300 rounds of requests."""
    throttle, allowed, now, history = Throttle(8), 8, 0.0, []
    throttle.usual = 0.01
    for round in range(300):
        allowed = throttle.decide(allowed, allowed, now, cpu_bound=False)
        for slot in range(allowed):
            throttle.observe(now, latency_of(round * 8 + slot), failing(allowed))
        now += 0.5
        history.append(allowed)
    return history


@pytest.mark.parametrize(
    "latency_of",
    [lambda n: 0.5, lambda n: 3 if n % 7 == 0 else 0.01, lambda n: 0.05 + n * 7919 % 450 / 1000],
    ids=["steadily slow", "a few slow pages", "uneven"],
)
def test_slowness_that_is_not_from_load_costs_no_throughput(latency_of):
    assert sum(simulate(latency_of)) > 0.97 * 8 * 300


def test_failures_cut_the_connections():
    history = simulate(lambda n: 0.01, failing=lambda connections: connections > 2)
    assert sum(history) / len(history) < 3


def test_a_blocked_start_can_be_resumed_once_robots_txt_allows_it(cli, serve):
    site = serve(
        {"/": "", "/robots.txt": [typed("text/plain", "\nUser-agent: *\nDisallow: /"), ""]}
    )
    assert "robots.txt line 3: Disallow: /" in cli("run", site.url, status=1).stderr
    cli("resume")
    assert site.fetched == {"/"}


@pytest.mark.parametrize(("hours", "fetches"), [(23, 1), (25, 2)])
def test_robots_txt_is_fetched_again_after_a_day(cli, serve, hours, fetches):
    site = serve(fan(3))
    cli("run", site.url, "--max-pages", 1)
    db = sqlite3.connect(cli.folder / "crawl.db", isolation_level=None)
    db.execute("UPDATE robots SET fetched_at = ?", [time.time() - hours * 3600])
    db.close()
    cli("resume", "--max-pages", 9)
    assert site.hits["/robots.txt"] == fetches


def test_status_during_a_crawl_names_the_connection_limit(cli, serve):
    site = serve(fan(400, delay=0.1) | {"/": {"body": fan(400)["/"], "delay": 0.1}})
    cli.start("run", site.url, "--connections", 2)
    wait_until(lambda: len(site.seen) > 40)
    status = json.loads(cli("status", "--json").stdout)
    assert status["state"] == "running" and sum(status["counts"].values()) == 401
    assert status["limiting_factor"]["factor"] == "the connection limit"
    assert "--connections" in status["limiting_factor"]["advice"]
    assert status["slowest_hosts"][0]["mean_ms"] > 80
    assert site.url + "99" in cli("status", "--pending").stdout.split()


@pytest.mark.parametrize(("request_seconds", "factor"), [(9, "the server"), (2, None)])
def test_a_chain_of_pages_blames_the_server_only_if_its_answers_took_the_time(
    request_seconds, factor
):
    timing = Timing(
        run_pages=3000, worker_seconds=20, cpu_seconds=8, request_seconds=request_seconds
    )
    host = SimpleNamespace(requests=3000, crawl_delay=0, mean_ms=1, throttled_to=None)
    limit = limiting_factor(Settings().model_dump(), 10, timing, [host])
    assert (limit and limit.factor) == factor
