"""What release 0.1 wrote opens whole, and goes on."""

import csv
import os
import signal
import subprocess
import sys

import pytest
from sqlalchemy import MetaData, Table, insert, select

from crawler.store import schema
from crawler.store.connect import connect
from crawler.store.locks import run_lock
from tests import released
from tests.support.command import obey_permissions

NAMES = ["finished", "killed", "refreshed", "killed-refresh"]
KILL_MIDWAY = """
import os, signal, sys
from sqlalchemy import Engine, event
from crawler.store.connect import open_crawl

@event.listens_for(Engine, "after_cursor_execute")
def kill(connection, cursor, statement, *_):
    if sys.argv[2] in statement:
        os.kill(os.getpid(), signal.SIGKILL)

open_crawl(sys.argv[1])
"""


@pytest.fixture
def site(serve):
    return serve(released.routes(2))


def lay_out(cli, site, name):
    saved = released.load(name, site.port)
    is_file = "://" not in cli.database
    with connect(str(cli.folder / "crawl.db") if is_file else cli.database, create=True) as db:
        db.prepare_for_crawling()
        with db.write():
            schema.migrate(db, "0001")
            for table, rows in saved["tables"].items():
                if rows and table != "alembic_version":
                    db.connection.execute(insert(reflected(db, table)), rows)
            db.run_sql("UPDATE workers SET expires_at = 0")
    for path, content in saved["files"].items():
        cli.write(path, content)
    return saved


def reflected(db, name):
    return Table(name, MetaData(), autoload_with=db.connection)


def reports(cli, **options):
    found = [cli("report", "--db", cli.database, *flags, **options) for flags in released.REPORTS]
    return [list(csv.reader(report.stdout.splitlines())) for report in found]


def released_reports(saved):
    return [list(csv.reader(text.splitlines())) for text in saved["reports"]]


def assert_same_reports(cli, saved, **options):
    # The one column that the two kinds of database round differently.
    def comparable(tables):
        pages, *others = tables
        place = pages[0].index("fetched_at")
        return [[row[:place] + row[place + 1 :] for row in pages], *others]

    assert comparable(reports(cli, **options)) == comparable(released_reports(saved))


@pytest.mark.parametrize("name", NAMES)
def test_every_row_survives_and_the_crawl_goes_on(cli, site, database, name):
    saved = lay_out(cli, site, name)
    assert_same_reports(cli, saved)
    with connect(database) as db:
        assert not schema.is_outdated(db)
        for table, before in saved["tables"].items():
            # The signatures were the state of a rule against traps that is gone.
            if table not in ("alembic_version", "workers", "signatures"):
                rows = [row._asdict() for row in db.rows(select(reflected(db, table)))]
                rows = [row | {"headers": row.get("reading_headers")} for row in rows]
                assert len(rows) == len(before)
                assert all(any(old.items() <= row.items() for row in rows) for old in before), table
    if saved["diff"]:
        assert cli("diff", "--db", database).stdout == saved["diff"]

    done_before = {path for path, state in cli.column("state").items() if state == "done"}
    cli("resume", "--db", database)
    assert site.fetched.isdisjoint(done_before | {"/vote?csrf=1"})
    assert set(cli.column("state").values()) <= {"done", "skipped"}
    if name == "killed-refresh":
        assert "Café 1 → Café 2" in cli("diff", "--db", database).stdout

    cli("refresh", "--db", database)
    assert cli.column("title")["/p2"] == "Café 2" and "/vote?csrf=1" not in site.fetched
    assert cli.sql("SELECT count(*) FROM urls WHERE state = 'done'") == [(17,)]


def test_a_mirror_knows_its_files(cli, site):
    saved = lay_out(cli, site, "mirror")
    home = cli.folder / f"127.0.0.1_{site.port}"
    (home / "p4.html").write_text("my notes")
    summary = cli("refresh", "--prune").stderr
    assert "Café 2" in (home / "p2.html").read_text()
    assert (home / "p4.html").read_text() == "my notes" and "p4.html" in summary
    deleted = {path for path in saved["files"] if not (cli.folder / path).exists()}
    assert deleted == {f"{home.name}/vote@csrf=1.html"}


@pytest.mark.parametrize("moment", ["RENAME COLUMN", "CREATE VIEW", "UPDATE alembic_version"])
def test_a_kill_during_the_migration_loses_nothing(cli, site, database, moment):
    saved = lay_out(cli, site, "refreshed")
    killed = subprocess.run([sys.executable, "-c", KILL_MIDWAY, database, moment])
    assert killed.returncode == -signal.SIGKILL
    assert cli.sql("SELECT * FROM alembic_version") == [("0001",)]
    assert len(cli.sql("SELECT headers FROM pages")) == len(saved["tables"]["pages"])
    assert_same_reports(cli, saved)


def test_a_read_only_file_is_read_as_it_is(cli, site):
    saved = lay_out(cli, site, "finished")
    file = cli.folder / "crawl.db"
    before = file.read_bytes()
    file.chmod(0o444)
    assert_same_reports(cli, saved, preexec_fn=obey_permissions)
    assert "read-only" in cli("refresh", status=1, preexec_fn=obey_permissions).stderr
    assert file.read_bytes() == before


def test_a_file_that_the_earlier_release_is_crawling_into_is_not_upgraded(cli, site):
    lay_out(cli, site, "killed")
    with run_lock(os.fspath(cli.folder / "crawl.db"), ""):
        assert "pending" in cli("status").stdout
    assert cli.sql("SELECT * FROM alembic_version") == [("0001",)]
