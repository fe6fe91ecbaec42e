"""Kill it at any moment and lose nothing."""

import gzip
import os
import resource
import signal
import sqlite3
import subprocess
import time
from itertools import cycle

import pytest

from benchmarks.chaos import chaos
from benchmarks.harness import children_of
from tests.support.command import obey_permissions, wait_until
from tests.support.server import fan, links

PAGES = 150
# An ordering runs inside the transaction that stores a new URL.
PLUGINS = """
import os, pathlib, signal

def once(number):
    def order(url, depth):
        if url.endswith("/deep") and not os.path.exists("happened"):
            pathlib.Path("happened").touch()
            os.kill(os.getpid(), number)
        return depth
    return order

die, freeze = once(signal.SIGKILL), once(signal.SIGSTOP)

def by_depth(url, depth):
    return depth

def poison(url):
    if url.endswith("/7"):
        os.kill(os.getpid(), signal.SIGSEGV)

def die_at_the_start(url, depth):
    os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture
def site(serve, cli):
    cli.write("faults.py", PLUGINS)
    return serve(fan(PAGES, delay=0.03) | {"/20": links("/deep"), "/deep": ""})


def under_way(cli, site, *flags):
    crawl = cli.start("run", site.url, "--db", cli.database, "--workers", 2, *flags)
    wait_until(lambda: len(site.seen) > 30)
    return crawl


def assert_whole(cli, site):
    assert cli.sql("SELECT state, status, attempts, count(*) FROM urls GROUP BY 1, 2, 3") == [
        ("done", 200, 1, PAGES + 2)
    ]
    assert cli.sql("SELECT count(*) FROM links") == [(PAGES + 1,)]
    assert site.most_in_flight <= 16


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


def test_killing_everything(cli, site, database):
    crawl = under_way(cli, site)
    os.killpg(crawl.pid, signal.SIGKILL)
    crawl.wait()
    committed = [path for path, state in cli.column("state").items() if state == "done"]
    cli("resume", "--db", database)
    assert_whole(cli, site)
    assert committed and all(site.hits[path] == 1 for path in committed)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_a_lost_worker_is_replaced(cli, site, database, number):
    crawl = under_way(cli, site)
    os.kill(children_of(crawl.pid)[0], number)
    assert "worker died" in cli.finish(crawl).stderr
    assert_whole(cli, site)


def test_workers_do_not_outlive_their_supervisor(cli, site, database):
    crawl = under_way(cli, site, "--delay", 0.01)
    workers = children_of(crawl.pid)
    crawl.kill()
    crawl.wait()
    wait_until(lambda: not any(map(is_alive, workers)), seconds=2)
    assert len(workers) == 2 and len(site.seen) < PAGES
    cli("resume", "--db", database, "--delay", 0)
    assert_whole(cli, site)


@pytest.mark.parametrize("fault", ["die", "freeze"])
def test_a_worker_that_is_lost_with_the_write_lock_in_hand(cli, site, database, fault):
    cli("run", site.url, "--db", database, "--order", f"faults:{fault}")
    assert (cli.folder / "happened").exists()
    assert_whole(cli, site)


def test_a_kill_while_the_database_is_created(cli, site, database):
    cli("run", site.url, "--db", database, "--order", "faults:die_at_the_start", status=-9)
    assert "holds no crawl yet" in cli("resume", "--db", database, status=1).stderr
    cli("run", site.url, "--db", database)
    assert_whole(cli, site)


def test_a_page_that_always_crashes_fails_alone(cli, site, database):
    cli("run", site.url, "--db", database, "--url-filter", "faults:poison")
    assert cli.sql("SELECT path, substr(error, 1, 5) FROM urls WHERE state <> 'done'") == [
        ("/7", "crash")
    ]
    assert len(cli.column("state")) == PAGES + 2


@pytest.mark.parametrize("outage", ["refused", "gateway"])
def test_an_outage_burns_no_attempts(cli, site, outage):
    crawl = under_way(cli, site, "--attempts", 1, "--backoff", 0.05)
    routes = site.routes
    if outage == "refused":
        site.stop()
    else:
        site.routes, site.otherwise = {}, {"status": 502}
    wait_until(lambda: cli.sql("SELECT down_since FROM hosts") != [(None,)])
    time.sleep(1)
    site.routes = routes
    if outage == "refused":
        site.start()
    cli.finish(crawl)
    # With one attempt each, a URL that had been charged for the outage would have failed.
    assert cli.sql("SELECT state, status, count(*) FROM urls GROUP BY 1, 2") == [
        ("done", 200, PAGES + 2)
    ]


@pytest.mark.parametrize(
    ("probes", "answers", "result"),
    [
        ([502, 200], [502, 200], ("done", 2)),
        ([502, 502, 200], [502, 502, 200], ("done", 2)),
        ([502, 200], [502], ("failed", 2)),
        ([200], [502, 200], ("failed", 1)),
    ],
    ids=["ends between probes", "ends before a probe", "a dead page", "no outage"],
)
def test_an_error_at_the_end_of_an_outage_is_not_the_last_word(cli, serve, probes, answers, result):
    statuses = cycle(probes)

    def start_page(request):
        return {"status": next(statuses)} if request.command == "HEAD" else links("/a")

    site = serve({"/": start_page, "/a": [{"status": status} for status in answers]})
    cli("run", site.url, "--attempts", 1, "--backoff", 0.05)
    assert cli.sql("SELECT state, attempts FROM urls WHERE path = '/a'") == [result]


def test_a_host_that_stays_down_leaves_its_urls_pending(cli, site):
    crawl = under_way(cli, site, "--max-outage", 1, "--backoff", 0.05)
    site.stop()
    assert "still pending" in cli.finish(crawl, status=1).stderr
    assert set(cli.column("state").values()) == {"done", "pending"}
    site.start()
    cli("resume")
    assert set(cli.column("status").values()) == {200}


def test_many_dead_pages_are_no_outage(cli, serve):
    cli("run", serve(fan(30, status=503)).url, "--backoff", 0.01, "--attempts", 2)
    assert cli.sql("SELECT count(*) FROM urls WHERE state = 'failed' AND attempts = 2") == [(30,)]


def test_a_full_disk_stops_the_crawl_until_it_is_mended(cli, site):
    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, 600_000))

    assert "full disk" in cli("run", site.url, status=1, preexec_fn=little_room).stderr
    cli("resume")
    assert_whole(cli, site)
    assert cli.sql("PRAGMA integrity_check") == [("ok",)]


def test_a_read_only_database(cli, site):
    cli("run", site.url, "--max-pages", 3)
    (cli.folder / "crawl.db").chmod(0o444)
    assert "read-only" in cli("resume", status=1, preexec_fn=obey_permissions).stderr
    (cli.folder / "crawl.db").chmod(0o644)
    cli("resume", "--max-pages", "none", preexec_fn=obey_permissions)
    assert_whole(cli, site)


def test_a_second_crawl_on_one_file_is_refused(cli, site):
    crawl = under_way(cli, site, "--delay", 0.02)
    rivals = [cli.start("resume"), cli.start("run", site.url, "--fresh")]
    assert all("in use by another crawl" in cli.finish(rival, 1).stderr for rival in rivals)
    assert crawl.poll() is None


def test_a_shell_that_reads_for_long_and_writes_briefly(cli, site):
    crawl = under_way(cli, site)
    reader, writer = (
        sqlite3.connect(cli.folder / "crawl.db", 30, isolation_level=None) for _ in "rw"
    )
    reader.execute("BEGIN")
    done = "SELECT count(*) FROM urls WHERE state = 'done'"
    before = reader.execute(done).fetchone()
    writer.executescript("BEGIN IMMEDIATE; CREATE TABLE notes (text)")
    time.sleep(1)
    writer.execute("COMMIT")
    cli.finish(crawl)
    assert reader.execute(done).fetchone() == before
    assert_whole(cli, site)


def test_a_body_that_is_cut_off_is_retried_and_never_stored(cli, serve):
    half = "<title>Half</title>" + links("/never") + "x" * 500
    faults = {
        "/reset": lambda handler: handler.reset(),
        "/silent": lambda handler: None,
        "/short": {"body": half, "headers": {"Content-Length": 9999}, "close": True},
        "/chunks": {
            "body": f"5\r\n{half}",
            "headers": {"Transfer-Encoding": "chunked", "Content-Length": None},
            "close": True,
        },
        "/gzip": {
            "body": gzip.compress(half.encode())[:-12],
            "headers": {"Content-Encoding": "gzip"},
        },
    }
    routes = {f"{path}-once": [fault, "<title>Whole</title>"] for path, fault in faults.items()}
    cli("run", serve(faults | routes | {"/": links(*faults, *routes)}).url, "--backoff", 0)
    assert cli.column("coalesce(title, state)") == (
        {"/": "done"} | dict.fromkeys(faults, "failed") | dict.fromkeys(routes, "Whole")
    )
    attempts = cli.column("attempts")
    assert {attempts[path] for path in faults} == {4}
    # A fault before the first byte costs no attempt if the connection had been used before.
    assert {attempts[path] for path in routes} <= {1, 2} and attempts["/short-once"] == 2


def test_random_kills():
    verdict = chaos(kills=8, pages=2000, seed=3)
    assert verdict.faults == []
    assert verdict.kills == 8 and verdict.urls > 1900


@pytest.fixture
def spawning(cli):
    """Workers start as they do on macOS."""
    cli.env["CRAWLER_START_METHOD"] = "spawn"


@pytest.mark.usefixtures("spawning")
def test_spawned_workers_get_their_settings_and_are_replaced_and_stopped(cli, site):
    crawl = under_way(cli, site, "--bearer-token", "s3cret", "--order", "faults:by_depth")
    workers = children_of(crawl.pid)
    command = subprocess.run(
        ["ps", "-ww", "-o", "args=", "-p", str(workers[0])], capture_output=True
    )
    assert b"run_spawned" in command.stdout and b"s3cret" not in command.stdout
    os.kill(workers[0], signal.SIGKILL)
    wait_until(lambda: set(children_of(crawl.pid)) - set(workers))
    os.killpg(crawl.pid, signal.SIGINT)
    cli.finish(crawl, 130)
    cli("resume", "--bearer-token", "s3cret", "--order", "faults:by_depth")
    assert_whole(cli, site)
    assert {seen.headers["Authorization"] for seen in site.seen} == {"Bearer s3cret"}


@pytest.mark.usefixtures("spawning")
def test_spawned_workers_do_not_outlive_their_supervisor_and_convert_a_mirror(cli, site):
    mirror = cli.start("mirror", site.url, "copy", "--workers", 2, "--delay", 0.01)
    wait_until(lambda: len(site.seen) > 30)
    workers = children_of(mirror.pid)
    mirror.kill()
    mirror.wait()
    wait_until(lambda: not any(map(is_alive, workers)), seconds=2)
    assert f"Saved {PAGES + 2} files" in cli("mirror", site.url, "copy", "--workers", 2).stderr
    assert 'href="deep.html"' in next(cli.folder.glob("copy/*/20.html")).read_text()
