"""Several machines on one PostgreSQL. Each `crawler` command here stands for a machine."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path
from urllib.parse import quote

import psycopg
import pytest

import crawler
from benchmarks.harness import free_port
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


def crawl_and_report(cli, serve, url, *flags):
    site = serve(fan(60, delay=0.01) | {"/0": "<title>Café</title>"})
    summary = cli("run", site.url, "--db", url, "--workers", 3, *flags).stderr
    assert "61 done" in summary and max(site.hits.values()) == 1 and PASSWORD not in summary
    assert "Café" in cli("report", "--db", url).stdout


def test_a_server_whose_default_is_repeatable_read(cli, serve, url):
    with psycopg.connect(url, autocommit=True) as db:
        setting = "default_transaction_isolation = 'repeatable read'"
        db.execute(f"ALTER DATABASE {db.info.dbname} SET {setting}")
    crawl_and_report(cli, serve, url)


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://crawler:{password}@127.0.0.1:{dead},127.0.0.1:{port}/{name}",
        "postgres://crawler:{password}@/{name}?host={folder}&port={port}",
        "postgresql://crawler@{quoted}:{port}/{name}?password={password}",
    ],
    ids=["several hosts", "socket as a parameter", "socket as the host"],
)
def test_every_form_of_address(cli, serve, url, postgres, form):
    address = form.format(
        password=PASSWORD,
        dead=free_port(),
        port=postgres.port,
        name=url.rpartition("/")[2],
        folder=postgres.socket_folder,
        quoted=quote(postgres.socket_folder, safe=""),
    )
    crawl_and_report(cli, serve, address)


def test_a_database_that_is_not_in_utf8_is_refused_at_the_start(cli, serve, postgres):
    site, url = serve(), postgres.new_database("ENCODING 'SQL_ASCII' TEMPLATE template0")
    assert "encoding SQL_ASCII" in cli("run", site.url, "--db", url, status=1).stderr
    assert site.seen == []


def test_through_pgbouncer_in_transaction_mode(cli, serve, url, postgres):
    program = shutil.which("pgbouncer", path=f"{os.defpath}:/usr/sbin")
    if not program:
        pytest.skip("PgBouncer is not installed")
    port = free_port()
    config = Path(postgres.socket_folder, f"pgbouncer-{port}.ini")
    config.write_text(
        f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=crawler password={PASSWORD}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = any\npool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
    )
    user = "postgres" if os.geteuid() == 0 else None
    with subprocess.Popen([program, config], user=user, stderr=subprocess.PIPE) as pooler:
        try:
            next(line for line in pooler.stderr if b"process up" in line)
            crawl_and_report(cli, serve, url.replace(f":{postgres.port}/", f":{port}/"))
        finally:
            pooler.kill()
