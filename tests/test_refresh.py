"""`refresh`, `diff` and `--urls-from`."""

import json
import os
import signal

import pytest

from tests.support.command import wait_until
from tests.support.server import fan, links, redirect, typed

GRAPH = [
    "SELECT url, depth, status, title FROM urls WHERE state <> 'skipped' ORDER BY 1",
    "SELECT * FROM links ORDER BY 1, 2",
]


def conditional(body, **answer):
    def respond(handler):
        if handler.headers["If-None-Match"] == f'"{hash(body)}"':
            return {"status": 304, **answer}
        return typed("text/html", body, ETag=f'"{hash(body)}"') | answer

    return respond


def version(number):
    def page(title, text="", head=""):
        footer = f"<footer>Built on <b>{number} May</b> 2026</footer>"
        return f"<title>{title}</title>{head}<p>{text}</p>{footer}"

    same = {f"/same{n}": page("Same", f"text {n}") for n in range(3)}
    if number == 1:
        names = "text title hide removed unlinked moved breaks mended renamed"
        routes = {f"/{name}": page(name, "before") for name in names.split()}
        routes |= {"/mended": {"status": 404}, "/renamed": "I stay the same"}
    else:
        routes = {"/text": page("text", "after"), "/title": page("New title", "before")}
        routes |= {"/hide": page("hide", "before", '<meta name="robots" content="noindex">')}
        routes |= {
            "/moved": redirect("/there", 301),
            "/breaks": {"status": 404},
            "/mended": page("m"),
        }
        routes |= {"/added": page("Added"), "/new-name": "I stay the same"}
    unlinked = {"/there": page("there"), "/unlinked": page("unlinked", "before")}
    return (
        unlinked
        | same
        | routes
        | {"/": "".join(f'<a href="{path}"></a>' for path in same | routes)}
    )


def paths(diff):
    return {
        name: [item["path"] for item in items]
        for name, items in diff.items()
        if name not in ("site_wide", "regressions")
    }


EXPECTED = {
    "added": ["/added"],
    "removed": ["/removed", "/unlinked"],
    "moved": ["/moved", "/renamed"],
    "newly_broken": ["/breaks"],
    "fixed": ["/mended"],
    "changed": ["/hide", "/text", "/title"],
}


def test_refresh_gives_what_a_new_crawl_would_and_diff_tells_the_changes(cli, serve, database):
    site = serve(version(1))
    cli("run", site.url, "--db", database)
    assert "refresh" in cli("diff", "--db", database, status=1).stderr
    site.routes = version(2)
    cli("refresh", "--db", database)
    cli("run", site.url, "--db", "new.db")
    assert [sorted(cli.sql(sql)) for sql in GRAPH] == [
        sorted(cli.sql(sql, "new.db")) for sql in GRAPH
    ]
    diff = json.loads(
        cli("diff", "--db", database, "-f", "json", "--fail-on-regression", status=1).stdout
    )
    assert paths(diff) == EXPECTED and diff["regressions"] == 5
    assert diff["changed"][1] == {
        "path": "/text",
        "text": {"removed": ["before"], "added": ["after"]},
    }
    text = cli("diff", "--db", database).stdout
    assert "/removed  [404]" in text and "/unlinked  [no longer linked]" in text
    assert text.count("Built on") == 2
    cli("refresh", "--db", database)
    assert cli("diff", "--db", database, "--fail-on-regression").stdout == "No changes.\n"


def test_two_databases_are_matched_by_path(cli, serve):
    for number in (1, 2):
        cli("run", serve(version(number)).url, "--db", f"{number}.db")
    assert paths(json.loads(cli("diff", "1.db", "2.db", "--format", "json").stdout)) == EXPECTED


def test_unchanged_pages_keep_their_links_and_depths_can_grow(cli, serve):
    site = serve(
        {
            "/": links("/a", "/b"),
            "/a": conditional(links("/b")),
            "/b": conditional(links("/c")),
            "/c": "",
        }
    )
    cli("run", site.url)
    site.routes["/"] = links("/a")
    site.routes["/c"] = typed("text/html; charset=utf-8", **{"X-Robots-Tag": "noindex"})
    site.seen.clear()
    cli("refresh")
    assert sorted(seen.target for seen in site.seen if seen.status == 304) == ["/a", "/b"]
    assert cli.column("depth") == {"/": 0, "/a": 1, "/b": 2, "/c": 3}
    assert set(cli.column("status").values()) == {200} and cli.column("noindex")["/c"] == 1


def test_a_new_selector_reaches_unchanged_pages(cli, serve):
    cli("run", serve({"/": conditional("<h1>Hello</h1>")}).url)
    cli("resume", "--extract", "heading: h1")
    cli("refresh")
    assert cli.sql("SELECT value FROM extracted") == [("Hello",)]


def test_a_page_that_is_linked_again_is_read_again(cli, serve):
    site = serve({"/": [links("/a"), "", links("/a")], "/a": conditional(links("/b")), "/b": ""})
    cli("run", site.url)
    cli("refresh")
    assert cli.column("reason") == {"/": None, "/a": "unlinked", "/b": "unlinked"}
    cli("refresh")
    assert cli.column("state || depth") == {"/": "done0", "/a": "done1", "/b": "done2"}


def test_a_killed_refresh_goes_on_and_an_outage_erases_nothing(cli, serve):
    site = serve(fan(100, delay=0.02))
    cli("run", site.url)
    before = [cli.sql(sql) for sql in GRAPH]
    routes, site.routes, site.otherwise = site.routes, {}, {"status": 503}
    cli("refresh", "--max-outage", 0, "--backoff", 0.01, status=1)
    assert [cli.sql(sql) for sql in GRAPH] == before
    site.routes, site.otherwise = routes | {"/99": "<title>New</title>"}, {"status": 404}
    site.seen.clear()
    refresh = cli.start("refresh", "--max-outage", 60)
    wait_until(lambda: len(site.seen) > 30)
    os.killpg(refresh.pid, signal.SIGKILL)
    cli("resume")
    assert "title: Page 99 → New\n\n1 changed" in cli("diff").stdout


def test_replaying_an_old_crawl_finds_the_forgotten_redirect(cli, serve):
    old = serve({"/": links("/kept", "/lost", "/always-broken"), "/kept": "", "/lost": ""})
    new = serve({"/": links("/new"), "/new": "", "/kept": redirect("/new", 301)})
    cli("run", old.url, "--db", "old.db")
    old.seen.clear()
    cli("run", new.url, "--urls-from", "old.db")
    assert cli.column("status") == {"/": 200, "/new": 200, "/kept": 301, "/lost": 404}
    assert "Broken link /lost" in cli("check", status=1).stdout and old.seen == []


@pytest.mark.parametrize(
    "content",
    [
        "https://old.test/a\nhttps://old.test/b?x=1,2\n",
        "\ufeff# mine\r\n\r\n HTTPS://Old.test/a \r\n/b?x=1,2",
        'Clicks;URL\r\n3;old.test/a\r\n;\r\n1;"https://old.test/b?x=1,2"\r\n',
        'Address,Status\nhttps://old.test/a,200\n"https://old.test/b?x=1,2",200\n',
        "URL\nhttps://old.test/a\nhttps://old.test/b?x=1,2\n".encode("utf-16"),
    ],
)
def test_lists_as_people_save_them(cli, content):
    from crawler.jobs.job import Job
    from crawler.jobs.replay import add_listed_urls

    job = Job("run", {})
    add_listed_urls(job, str(cli.write("list", content)), "old.test=http://new.test:81")
    assert job.listed_urls == ["http://new.test:81/a", "http://new.test:81/b?x=1,2"]


def test_a_line_that_is_no_url(cli):
    cli.write("list.txt", "/a\nsee also\n")
    assert "line 2: 'see also'" in cli("run", ".", "--urls-from", "list.txt", status=2).stderr


def test_diff_judges_a_link_as_check_does(cli, serve):
    site = serve({"/": links("/nowhere", "/loop"), "/nowhere": "", "/loop": redirect("/loop")})
    cli("run", site.url)
    site.routes |= {"/nowhere": {"status": 301}, "/loop": ""}
    cli("refresh")
    diff = json.loads(cli("diff", "-f", "json").stdout)
    assert diff["newly_broken"] == [
        {"path": "/nowhere", "problem": "redirect without a valid Location"}
    ]
    assert diff["fixed"] == [{"path": "/loop", "was": "redirect loop", "still_linked": True}]
