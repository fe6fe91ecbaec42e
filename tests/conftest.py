import shutil

import pytest
from hypothesis import settings

from benchmarks.postgres import PostgresServer, find_programs
from tests.support.command import Cli
from tests.support.server import Site

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


@pytest.fixture
def serve():
    sites = []

    def start(*arguments, **options):
        sites.append(Site(*arguments, **options))
        return sites[-1]

    yield start
    for site in sites:
        site.stop()


@pytest.fixture
def cli(tmp_path):
    runner = Cli(tmp_path)
    yield runner
    runner.close()


@pytest.fixture(scope="session")
def postgres():
    if not (programs := find_programs()):
        pytest.skip("PostgreSQL is not installed")
    server = PostgresServer(programs)
    yield server
    server.close()


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, cli):
    """Runs a test on each kind of database. `cli.sql` reads the same one."""
    on_server = request.param == "postgresql"
    name = request.getfixturevalue("postgres").new_database() if on_server else None
    cli.database = name or str(cli.folder / "crawl.db")
    return cli.database


@pytest.fixture(scope="session")
def chromium():
    return shutil.which("chromium") or pytest.skip("Chromium is not installed")


@pytest.fixture
def tab(chromium):
    """A Chromium tab that fails the test on any script error."""
    from playwright.sync_api import sync_playwright

    flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)
        page, errors = browser.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        browser.close()
    assert errors == []
