"""A refresh, or a fresh start, cannot make things worse."""

import itertools
import json
import os
import signal

import pytest

from tests.support.command import wait_until
from tests.support.server import links, redirect, tree, typed

LOGIN = "<title>Sign in</title><form method=post><input name=u><input type=password name=p></form>"
STATE = [
    "SELECT * FROM frontier ORDER BY id",
    "SELECT * FROM pages ORDER BY id",
    "SELECT * FROM edges ORDER BY 1, 2",
    "SELECT * FROM anchors ORDER BY 1",
    "SELECT * FROM extractions ORDER BY 1, 2, 3",
    "SELECT * FROM previous ORDER BY id",
    "SELECT content_hash FROM bodies ORDER BY 1",
    "SELECT settings, phase, refreshed_at FROM crawl",
]
ticks = itertools.count()
HEALTHY = tree(30)


def everywhere(answer):
    return dict.fromkeys(HEALTHY, answer)


BREAKDOWNS = {
    "401": (everywhere({"status": 401}), "fails (401)"),
    "403": (everywhere({"status": 403}), "fails (403)"),
    "404": (everywhere({"status": 404}), "fails (404)"),
    "robots.txt": ({"/robots.txt": "User-agent: *\nDisallow: /"}, "Disallow: /"),
    "login": (everywhere(redirect("/login")) | {"/login": LOGIN}, "a redirect to"),
    "login in place": (everywhere(LOGIN), "a login form"),
    "login under the old title": (
        {path: body + "<input type=password>" for path, body in HEALTHY.items()},
        "a login form",
    ),
    "maintenance": (everywhere("Back soon"), "one page"),
    "maintenance with a clock": (
        everywhere(lambda _: f"<title>Maintenance</title>{next(ticks)}"),
        'titled "Maintenance"',
    ),
    "redirect to a notice": (everywhere(redirect("/down")) | {"/down": "Down"}, "/down"),
    "an empty start page": ({"/": "Coming soon"}, "29 are no longer linked"),
    "most pages gone": (
        {f"/p{n}": {"status": 404} for n in range(11, 30)} | {"/p1": "New" + links("/extra")},
        "are gone",
    ),
}


def files(cli):
    paths = (path for path in (cli.folder / "copy").rglob("*") if path.is_file())
    return {path.name: path.read_bytes() for path in paths if "crawl.db" not in path.name}


@pytest.fixture
def site(cli, serve):
    """A site that is mirrored."""
    site = serve(dict(HEALTHY))
    cli.database = "copy/crawl.db"
    cli("mirror", site.url, "copy")
    return site


def refresh(cli, *flags, status=0):
    return cli("refresh", "--db", cli.database, *flags, status=status).stderr


@pytest.mark.parametrize("name", BREAKDOWNS)
def test_a_broken_site_changes_nothing_and_the_next_refresh_is_whole(cli, site, name):
    routes, cause = BREAKDOWNS[name]
    before = [cli.sql(sql) for sql in STATE], files(cli)
    site.routes = HEALTHY | routes
    message = refresh(cli, "--prune", status=1)
    assert cause in message and "--force" in message
    assert ([cli.sql(sql) for sql in STATE], files(cli)) == before

    site.routes = HEALTHY
    site.hits.clear()
    refresh(cli)
    assert site.fetched == set(HEALTHY) and files(cli) == before[1]
    assert cli("diff", "--db", cli.database).stdout == "No changes.\n"


def test_an_undone_refresh_keeps_the_diff_and_stops_early(cli, serve, database):
    pages = {path: {"body": body, "delay": 0.01} for path, body in tree(200).items()}
    site = serve(pages)
    cli("run", site.url, "--db", database, "--extract", "title: title")
    site.routes = pages | {"/p150": "<title>New</title>"}
    refresh(cli)
    before = [cli.sql(sql) for sql in STATE], cli("diff", "--db", database).stdout
    site.routes, site.otherwise = {}, {"body": "<title>Down</title>", "delay": 0.1}
    site.seen.clear()
    refresh(cli, "--max-depth", 7, status=1)
    assert ([cli.sql(sql) for sql in STATE], cli("diff", "--db", database).stdout) == before
    assert "Page 150 → New" in before[1] and len(site.seen) < 150


def test_force_accepts_a_relaunch_and_only_prune_deletes(cli, site):
    site.routes = {"/": links("/new"), "/new": "New"}
    refresh(cli, status=1)
    assert "--prune deletes them (29)" in refresh(cli, "--force")
    assert len(files(cli)) == 31
    next((cli.folder / "copy").glob("*/p7.html")).write_text("my notes")
    assert "pages are gone (28)" in refresh(cli, "--prune")
    assert set(files(cli)) == {"index.html", "new.html", "p7.html"}


REFUSALS = {
    "403": {"/p1": {"status": 403}},
    "451": {"/p1": {"status": 451}},
    "500": {"/p1": {"status": 500}},
    "login": {"/p1": redirect("/door?next=%2Fp1")},
    "login in place": {"/p1": LOGIN},
    "robots.txt": {"/robots.txt": "User-agent: *\nDisallow: /p1$"},
}


@pytest.mark.parametrize("name", REFUSALS)
def test_a_refused_page_keeps_its_answer_links_and_file(cli, site, name):
    before = cli.column("title"), cli.sql("SELECT * FROM links ORDER BY 1, 2"), files(cli)
    site.routes = HEALTHY | REFUSALS[name]
    summary = refresh(cli, "--prune", "--backoff", 0)
    assert (cli.column("title"), cli.sql("SELECT * FROM links ORDER BY 1, 2"), files(cli)) == before
    assert "29 done, 1 failed" in summary and "Kept from before" in summary
    assert "last good answer is kept" in cli("why", "/p1", "--db", cli.database).stdout
    site.routes = HEALTHY
    refresh(cli)
    assert set(cli.column("state").values()) == {"done"}


@pytest.mark.parametrize("answer", [{"status": 404}, "<title>Maintenance</title>"], ids=str)
def test_a_breakdown_near_the_end_of_a_refresh_overwrites_nothing(cli, site, answer):
    before = files(cli)
    site.seen.clear()
    site.routes = {}
    site.otherwise = lambda h: answer if len(site.seen) > 25 else HEALTHY.get(h.target, "")
    assert "pages that worked now give" in refresh(cli, "--max-outage", 0, "--prune", status=1)
    assert files(cli) == before
    site.routes = HEALTHY
    refresh(cli, "--prune")
    assert files(cli) == before
    assert cli("diff", "--db", cli.database).stdout == "No changes.\n"


def test_a_site_that_hands_out_a_cookie_first_is_not_broken(cli, serve):
    def guarded(handler):
        if "ok=1" in handler.headers.get("Cookie", ""):
            return HEALTHY[handler.target]
        return redirect(f"/check?return={handler.target}")

    def check(handler):
        return redirect(handler.target.partition("=")[2], **{"Set-Cookie": "ok=1"})

    site = serve(everywhere(guarded) | {"/robots.txt": ""}, check)
    cli("run", site.url)
    refresh(cli, "--backoff", 0)
    assert cli.sql("SELECT count(*) FROM urls WHERE state = 'done' AND status = 200") == [(30,)]


def test_a_refresh_with_a_new_login_follows_no_action(cli, serve):
    site = serve({"/": links("/logout", "/a", "/b")}, "A page")
    cli("run", site.url)
    site.hits.clear()
    refresh(cli, "--header", "Cookie: sid=7", "--exclude", "/b")
    assert site.fetched == {"/", "/a"}


def test_a_kill_while_files_are_written_does_not_cost_the_diff(cli, serve):
    menu = links(*(f"/p{number}" for number in range(300)))
    site = serve({"/robots.txt": ""}, lambda handler: handler.target + menu)
    cli.database = "copy/crawl.db"
    cli("mirror", site.url, "copy")
    site.routes["/p7"] = {"status": 404}
    process = cli.start("refresh", "--db", cli.database)
    wait_until(lambda: any((cli.folder / "copy/.crawler-incoming").glob("*")))
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    site.seen.clear()
    refresh(cli)
    diff = json.loads(cli("diff", "--db", cli.database, "-f", "json").stdout)
    assert diff["newly_broken"] == [{"path": "/p7", "problem": "404"}] and site.seen == []
    assert f'href="{site.url}p7"'.encode() in files(cli)["p299.html"]


@pytest.mark.parametrize(
    "routes",
    [
        {"/": {"status": 503}},
        {"/": {"status": 404}},
        {"/": redirect("/login"), "/login": LOGIN},
        {"/": "", "/robots.txt": typed("text/plain", "User-agent: *\nDisallow: /")},
    ],
    ids=["503", "404", "login", "robots.txt"],
)
def test_fresh_keeps_the_old_crawl_until_a_start_page_answers(cli, serve, database, routes):
    site = serve(HEALTHY)
    cli("run", site.url, "--db", database)
    before = [cli.sql(sql) for sql in STATE]
    site.routes = routes
    flags = ["--db", database, "--fresh", "--backoff", 0, "--bearer-token", "t"]
    assert "The old crawl is kept" in cli("run", site.url, *flags, status=1).stderr
    assert [cli.sql(sql) for sql in STATE] == before

    site.routes = tree(12)
    site.hits.clear()
    printed = cli("run", site.url, *flags, "--print-urls").stdout.split()
    assert len(printed) == len(cli.column("state")) == 12 and max(site.hits.values()) == 1
