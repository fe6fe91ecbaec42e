"""`run` and `resume`: scope, limits, order, and what is left alone."""

import json
import os
import pty
import signal
import time

import pytest

from tests.support.command import wait_until
from tests.support.server import fan, links, redirect, typed

CHAIN = {"/": links("/1"), "/1": links("/2"), "/2": links("/3"), "/3": ""}


def test_a_crawl_fills_the_views(cli, serve, database):
    site = serve(
        {
            "/": '<title>Home</title><a href="/a#x">To <b>A</b></a>'
            + links("/old", "/gone", "/dead", "/a#nope", "http://outside.invalid/"),
            "/a": '<p id="x">' + links("/", "/a"),
            "/old": redirect("/older", 301),
            "/older": redirect("/gone"),
            "/dead": {"status": 500},
        }
    )
    run = cli("run", site.url, "--db", database, "--backoff", 0)

    def view(sql):
        rows = cli.sql(sql)
        return {
            tuple(v.replace(site.origin, "") if isinstance(v, str) else v for v in r) for r in rows
        }

    assert view("SELECT url, path, state, reason, depth, attempts, status, inlinks FROM urls") == {
        ("/", "/", "done", None, 0, 1, 200, 1),
        ("/a", "/a", "done", None, 1, 1, 200, 1),
        ("/old", "/old", "done", None, 1, 1, 301, 1),
        ("/older", "/older", "done", None, 1, 1, 302, 1),
        ("/gone", "/gone", "done", None, 1, 1, 404, 2),
        ("/dead", "/dead", "failed", None, 1, 4, 500, 1),
        ("http://outside.invalid/", "/", "skipped", "scope", 1, 0, None, 1),
    }
    assert ("/", "/a", "link", "To A", "x", 0) in view("SELECT * FROM links")
    assert view("SELECT * FROM redirects") == {
        ("/old", "/older", 301, "/gone", 404, 2),
        ("/older", "/gone", 302, "/gone", 404, 1),
    }
    assert view("SELECT source, target, status FROM broken_links") == {
        ("/", "/old", 404),
        ("/", "/gone", 404),
        ("/", "/dead", 500),
    }
    assert view("SELECT * FROM broken_fragments") == {("/", "/a", "nope")}
    assert "5 done, 1 failed, 1 skipped" in run.stderr
    assert run.stdout == ""


def test_depth_is_the_shortest_distance_when_the_short_way_answers_last(cli, serve):
    routes = {"/": links("/slow", "/a"), "/slow": {"delay": 0.6, "body": links("/c")}}
    site = serve(
        routes | {"/a": links("/b"), "/b": links("/c"), "/c": links("/d"), "/d": links("/e")}
    )
    cli("run", site.url, "--max-depth", 3)
    assert cli.column("depth") == {"/": 0, "/slow": 1, "/a": 1, "/b": 2, "/c": 2, "/d": 3, "/e": 4}
    assert site.fetched == {"/", "/slow", "/a", "/b", "/c", "/d"}


@pytest.mark.parametrize(
    ("order", "expected"), [("breadth", "/ /a /b /a1 /b1"), ("depth", "/ /a /a1 /b /b1")]
)
def test_order(cli, serve, order, expected):
    bodies = {"/": links("/a", "/b"), "/a": links("/a1"), "/b": links("/b1")}
    site = serve({path: {"body": body, "delay": 0.2} for path, body in bodies.items()})
    cli("run", site.url, "--order", order, "--connections", 1)
    assert [seen.target for seen in site.seen[1:]] == expected.split()


def test_include_and_exclude(cli, serve):
    site = serve({"/": links("/docs/a", "/docs/a.pdf", "/docs/cdn-cgi/l/email?x", "/blog")})
    cli(
        "run",
        site.url,
        "--include",
        "/docs/",
        "--exclude",
        "cdn-cgi/l/email",
        "--exclude",
        r"\.pdf$",
    )
    assert site.fetched == {"/", "/docs/a"}


def test_max_pages_is_exact_and_a_higher_one_goes_on(cli, serve, database):
    site = serve(fan(60))
    cli("run", site.url, "--max-pages", 17, "--workers", 3, "--db", database)
    assert len(site.fetched) == 17
    cli("resume", "--max-pages", "none", "--db", database)
    assert len(site.fetched) == 61
    assert max(site.hits.values()) == 1


def test_max_time_leaves_the_rest_pending(cli, serve):
    site = serve(fan(200, delay=0.2))
    assert "crawler resume" in cli("run", site.url, "--max-time", "500ms").stderr
    assert set(cli.column("state").values()) == {"done", "pending"}


def test_resume_goes_deeper_and_wider(cli, serve):
    site = serve({"/d/": links("1", "/out"), "/d/1": links("2"), "/d/2": "", "/out": ""})
    cli("run", site.origin + "/d/", "--scope", "prefix", "--max-depth", 1)
    assert site.fetched == {"/d/", "/d/1"}
    cli("resume", "--max-depth", 5, "--scope", "host")
    assert site.hits == {"/robots.txt": 1, "/d/": 1, "/d/1": 1, "/d/2": 1, "/out": 1}


def test_a_new_exclude_applies_to_what_is_pending_and_keeps_the_old_one(cli, serve):
    site = serve({"/": links("/logout", "/a", "/b")})
    cli("run", site.url, "--exclude", "logout", "--max-pages", 1)
    cli("resume", "--exclude", "/a", "--max-pages", 10)
    assert site.fetched == {"/", "/b"}


def test_retry_failed(cli, serve):
    site = serve({"/": links("/a"), "/a": [{"status": 500}, links("/b")]})
    cli("run", site.url, "--attempts", 1)
    cli("resume")
    assert cli.column("state")["/a"] == "failed"
    cli("resume", "--retry-failed")
    assert cli.column("status") == {"/": 200, "/a": 200, "/b": 404}


def test_run_destroys_nothing_unasked(cli, serve):
    site, other, dead = serve(CHAIN), serve({"/": ""}), serve()
    dead.stop()
    cli("run", site.url)
    again = cli("run", site.url).stderr
    assert "refresh" in again and "--fresh" in again
    refusal = cli("run", other.url, status=1).stderr
    assert "--db" in refusal and "--fresh" in refusal
    cli("run", dead.url, "--fresh", status=1)
    assert len(cli.column("state")) == 4 and site.hits["/"] == 1
    cli.sql("CREATE TABLE notes AS SELECT 'mine'")
    cli("run", other.url, "--fresh")
    assert cli.sql("SELECT * FROM notes") == [("mine",)]
    assert cli.sql("SELECT url FROM urls") == [(other.url,)]


def test_a_body_without_links_is_not_downloaded(cli, serve):
    sent = []

    def endless(handler):
        handler.wfile.write(b"HTTP/1.1 200 X\r\nContent-Type: video/mp4\r\n\r\n")
        for _ in range(2000):
            sent.append(handler.wfile.write(bytes(1 << 20)))

    cli("run", serve({"/": links("/film"), "/film": endless}).url)
    assert cli.column("content_type")["/film"] == "video/mp4"
    assert len(sent) < 50


def test_a_malformed_header_costs_only_itself(cli, serve):
    def answer(head):
        return lambda handler: handler.wfile.write(b"HTTP/1.1 302 X\r\n" + head) and None

    odd = b"A b: c\r\n" + b"X: y\r\n" * 200 + b"Location:\r\n /next\r\n\r\n"
    routes = {"/odd": answer(odd), "/cut": answer(b"Location: /never\r\n")}
    cli("run", serve(routes | {"/": links(*routes)}).url, "--attempts", 1)
    assert cli.column("state") == {"/": "done", "/odd": "done", "/next": "done", "/cut": "failed"}


def test_a_start_that_leaves_the_site_says_where_it_went(cli, serve):
    other = serve()
    run = cli("run", serve({"/": redirect(other.url + "new")}).url, status=1)
    assert f"redirects to {other.url}new" in run.stderr
    assert other.seen == []
    other.routes["/new"] = ""
    cli("run", other.url + "new")


def test_a_folder_is_crawled_and_never_left(cli):
    cli.write("secret.html", "<title>secret</title>")
    escapes = [
        "/../secret.html",
        "/%2e%2e%2fsecret.html",
        "/leak.html",
        "/%00",
        f"/.//{cli.folder}/secret.html",
    ]
    cli.write("public/index.html", links("docs", "caf%C3%A9.html", *escapes))
    cli.write("public/docs/index.html", "<title>Docs</title>")
    cli.write("public/café.html", "<title>Café</title>")
    (cli.folder / "public/leak.html").symlink_to(cli.folder / "secret.html")
    cli("run", "./public")
    assert dict(cli.sql("SELECT url, title FROM urls WHERE status = 200")) == {
        "http://site.invalid/": None,
        "http://site.invalid/docs/": "Docs",
        "http://site.invalid/caf%C3%A9.html": "Café",
    }
    assert len(cli.sql("SELECT 1 FROM urls WHERE status = 404")) == len(escapes)


def test_nofollow_noindex_and_canonical(cli, serve):
    site = serve(
        {
            "/": '<a href="/n" rel="ugc NoFollow">x</a>' + links("/meta", "/header", "/theirs"),
            "/meta": '<meta name="ROBOTS" content="none"><link rel=canonical href=/>' + links("/m"),
            "/header": typed("text/html", links("/h"), **{"X-Robots-Tag": "crawler: nofollow"}),
            "/theirs": typed("text/html", **{"X-Robots-Tag": "other: noindex, nofollow"}),
        }
    )
    cli("run", site.url, "--obey-nofollow")
    assert site.fetched == {"/", "/meta", "/header", "/theirs"}
    assert cli.sql("SELECT path, canonical FROM urls WHERE noindex") == [("/meta", site.url)]
    cli("resume", "--no-obey-nofollow")
    assert site.fetched >= {"/n", "/m", "/h"}


def test_ignored_parameters(cli, serve):
    site = serve({"/": links("/a?utm_source=x&id=1", "/a?id=1&UTM_medium=y", "/b;sid=5?sid=6")})
    cli("run", site.url, "--ignore-params", "utm_*", "--ignore-params", "sid")
    assert site.fetched == {"/", "/a?id=1", "/b"}


@pytest.mark.parametrize(("start", "flags"), [("/", ["--sitemaps"]), ("/sitemap.xml", [])])
def test_a_sitemap_at_its_usual_place(cli, serve, start, flags):
    sitemap = "<urlset><url><loc>{origin}/hidden</loc></url></urlset>"
    site = serve({"/": "", "/sitemap.xml": typed("application/xml", sitemap), "/hidden": ""})
    cli("run", site.origin + start, *flags)
    assert "/hidden" in site.fetched


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_stops_it_with_nothing_to_repeat(cli, serve, number, status):
    site = serve(fan(60, delay=0.1))
    crawl = cli.start("run", site.url, "--db", "my crawl.db")
    wait_until(lambda: len(site.seen) > 10)
    os.killpg(crawl.pid, number)
    assert "crawler resume --db 'my crawl.db'" in cli.finish(crawl, status).stderr
    assert len(site.fetched) < 61
    assert "Resuming" in cli("run", site.url, "--db", "my crawl.db").stderr
    assert len(site.fetched) == 61 and max(site.hits.values()) == 1


def test_a_second_interrupt_does_not_wait_for_a_hanging_page(cli, serve):
    site = serve({"/": links("/hang"), "/hang": [{"delay": 30}, ""]})
    crawl = cli.start("run", site.url)
    wait_until(lambda: site.hits["/hang"])
    os.killpg(crawl.pid, signal.SIGINT)
    time.sleep(0.3)
    assert crawl.poll() is None
    os.killpg(crawl.pid, signal.SIGINT)
    crawl.wait(timeout=2)
    cli.finish(crawl, 130)
    assert cli.column("state") == {"/": "done", "/hang": "pending"}


def test_errors_are_logged_as_json(cli, serve):
    site = serve({"/": links("/dead"), "/dead": {"status": 502}})
    logging = ["--log-format", "json", "--log-level", "info", "--log-file", "log"]
    cli("run", site.url, "--attempts", 2, "--backoff", 0, *logging)
    entries = [json.loads(line) for line in (cli.folder / "log").read_text().splitlines()]
    assert sorted((e["attempt"], e["level"], e["kind"], e["url"]) for e in entries) == [
        (1, "info", "http", site.url + "dead"),
        (2, "warning", "http", site.url + "dead"),
    ]
    assert all(entry["worker"] for entry in entries)


def test_a_terminal_gets_live_progress(cli, serve):
    ours, theirs = pty.openpty()
    cli("run", serve(fan(40, delay=0.2)).url, stderr=theirs)
    shown = os.read(ours, 65536).decode()
    assert shown.count("\r\x1b[K") > 2 and "pending, 0 failed" in shown and "pages/s" in shown


def test_print_urls_ends_quietly_when_the_pipe_closes(cli, serve):
    site = serve(fan(500, delay=0.05))
    crawl = cli.start("run", site.url, "--print-urls")
    assert crawl.stdout.readline() == site.url + "\n"
    crawl.stdout.close()
    assert crawl.wait(timeout=30) == 0
    assert len(site.fetched) < 500
    crawl.stdout = None
