"""Several machines on one PostgreSQL. Each `crawler` command here stands for a machine."""

import os
import signal
import time

import pytest

import crawler
from benchmarks.postgres import PASSWORD
from tests.support.command import wait_until
from tests.support.server import fan, links


@pytest.fixture
def url(cli, postgres):
    cli.database = postgres.new_database()
    return cli.database


def two_machines(cli, site, url, *flags):
    first = cli.start("run", site.url, "--db", url, "--connections", 4, "--workers", 2, *flags)
    wait_until(lambda: len(site.seen) > 5)
    second = cli.start("resume", "--db", url)
    wait_until(lambda: cli.sql("SELECT count(DISTINCT owner) FROM frontier") == [(4,)])
    return first, second


def test_a_second_machine_joins_and_the_limits_hold(cli, serve, url):
    site = serve(fan(250, delay=0.04))
    first, second = two_machines(cli, site, url)
    output = cli.finish(first).stderr + cli.finish(second).stderr
    assert len(site.fetched) == 251 and max(site.hits.values()) == 1
    assert site.most_in_flight == 4
    assert "Joining" in output and PASSWORD not in output


def test_a_machine_that_is_cut_off_loses_its_claims_and_its_late_results(cli, serve, url):
    site = serve(fan(250, delay=0.04))
    first, second = two_machines(cli, site, url, "--lease", 2)
    os.killpg(first.pid, signal.SIGSTOP)
    cli.finish(second)
    stored = cli.sql("SELECT id, fetched_at FROM pages ORDER BY 1")
    os.killpg(first.pid, signal.SIGCONT)
    assert "lost its claims" in cli.finish(first).stderr
    assert len(stored) == 251 and cli.sql("SELECT id, fetched_at FROM pages ORDER BY 1") == stored


def test_a_restart_of_the_server_is_ridden_out(cli, serve, url, postgres):
    site = serve(fan(200, delay=0.04))
    crawl = cli.start("run", site.url, "--db", url)
    wait_until(lambda: len(site.seen) > 30)
    postgres.stop()
    time.sleep(0.5)
    postgres.start()
    log = cli.finish(crawl).stderr
    assert "lost the database" in log and PASSWORD not in log
    assert set(cli.column("state").values()) == {"done"} and max(site.hits.values()) == 1


def test_a_wrong_password_is_not_shown(cli, url):
    message = cli("status", "--db", url.replace(PASSWORD, "hunter2"), status=1).stderr
    assert "authentication failed" in message and "hunter2" not in message


def test_copy_there_and_back_with_awkward_text(cli, serve, url):
    long = "/" + os.urandom(2000).hex()
    site = serve(fan(5) | {"/0": "<title>a\0b 100%</title>" + links(long, "#%00"), long: ""})
    cli("run", site.url, "--db", "first.db", "--max-pages", 1)
    cli("copy", "first.db", url)
    cli("resume", "--db", url, "--max-pages", "none")
    cli("copy", url, "back.db")
    there, back = crawler.load(url), crawler.load(cli.folder / "back.db")
    assert there.report("json") == back.report("json") and there.body(site.url) == back.body(
        site.url
    )
    assert cli.column("status")[long] == 200 and max(site.hits.values()) == 1
    assert "not empty" in cli("copy", url, "first.db", status=1).stderr
