"""What a page and its headers really say."""

import json

import pytest

from crawler.model import FetchedPage
from crawler.parse.headers import apply_headers
from crawler.parse.robots import Robots
from tests.support.server import links, redirect, typed
from tests.test_parsing import BASE, parse


@pytest.mark.parametrize(
    ("markup", "found"),
    [
        ("<link rel=Canonical href=x>", [("x", "link")]),
        ("<link rel=canonical href='?q=1'>", []),
        ("<link rel=alternate hreflang=de href=x><link rel=alternate href=feed>", [("x", "link")]),
        ("<link rel='next prefetch' href=x>", [("x", "link")]),
        (
            "<meta property=og:image content=x><meta property=og:image:width content=9>",
            [("x", "asset")],
        ),
        ("<meta name=twitter:image content=x>", [("x", "asset")]),
        ("<svg><a xlink:href=x><feImage href=y /></a></svg>", [("x", "link"), ("y", "asset")]),
        (
            "<object data=x.svg></object><embed src=y.html>",
            [("x.svg", "asset"), ("y.html", "frame")],
        ),
        (
            "<iframe srcdoc='<a href=x data-confirm=1><a href=#a><img src=&quot;y&quot;>'>",
            [("x", "action"), ("y", "asset")],
        ),
        ("<iframe srcdoc='<meta http-equiv=refresh content=0;url=x>'>", [("x", "link")]),
    ],
)
def test_links_besides_the_plain_ones(markup, found):
    assert [(link.url.rpartition("/")[2], link.kind) for link in parse(markup).links] == found


@pytest.mark.parametrize(
    ("values", "canonical", "linked"),
    [
        (['<a,b;c>; REL="Canonical other"'], "a,b;c", ["a,b;c"]),
        (['<a>; title="x, <b>; rel=canonical \\" y"; rel=next'], None, ["a"]),
        (["<a>; rel=preload, <b>;rel = canonical", "<c>; rel=canonical"], "b", ["b", "c"]),
        (["<a>; rel=alternate; hreflang=de; rel=canonical"], None, ["a"]),
        (['<a>; rel=canonical; anchor="/other"', "nonsense", "<"], None, []),
    ],
)
def test_link_headers(values, canonical, linked):
    page = FetchedPage(status=200, in_scope=True)
    apply_headers(page, BASE, [("link", value) for value in values])
    assert page.parsed.canonical == (canonical and f"http://a.test/dir/{canonical}")
    assert [url.removeprefix("http://a.test/dir/") for url in page.links.urls] == linked


def test_each_robots_header_stands_alone():
    page = FetchedPage(status=200, in_scope=True)
    apply_headers(page, BASE, [("x-robots-tag", "otherbot: nofollow"), ("x-robots-tag", "noindex")])
    assert page.parsed.noindex and not page.parsed.nofollow


@pytest.mark.parametrize(("agent", "is_ours"), [("Crawler4j", False), ("Crawler/0.1", True)])
def test_a_robots_group_is_ours_only_by_its_whole_name(agent, is_ours):
    assert bool(Robots(f"User-agent: {agent}\nDisallow: /").forbidding_line("/x")) == is_ours


def test_a_product_that_only_its_variants_name_reaches_the_sitemap(cli, serve):
    shoe = '<link rel="canonical" href="/shoe">'
    site = serve({"/": links("/shoe?red"), "/shoe?red": shoe, "/shoe": shoe})
    cli("run", site.url)
    sitemap = cli("report", "--format", "sitemap").stdout
    assert sitemap.count("<loc>") == 2 and "/shoe</loc>" in sitemap


def test_an_asset_that_answers_with_html_is_broken(cli, serve, database):
    sound = {
        "/pixel": "",
        "/config.php": "var config = {};",
        "/thumb.php": b"\x89PNG\r\n\x1a\n\0\0",
    }
    images = "".join(f"<img src={path}>" for path in [*sound, "/a.png", "/b.png", "/page"])
    routes = {"/a.png": "Not found", "/b.png": redirect("/page"), "/page": links("/", "/page")}
    site = serve(sound | routes | {"/": images})
    found = json.loads(cli("check", site.url, "--db", database, "-f", "json", status=1).stdout)
    expected = [(site.url, site.origin + path) for path in routes]
    assert [(r["page"], f["url"]) for f in found["broken"] for r in f["referrers"]] == expected
    assert cli.sql("SELECT source, target FROM broken_links ORDER BY 2") == expected


def test_a_refresh_gets_its_304_in_spite_of_a_coding_in_the_etag(cli, serve):
    def page(handler):
        if '"v1"' in handler.headers.get("If-None-Match", "").split(", "):
            return {"status": 304}
        return typed("text/html", "Page", ETag='"v1-gzip"')

    site = serve({"/": page})
    cli("run", site.url)
    cli("refresh")
    assert [seen.status for seen in site.seen if seen.target == "/"] == [200, 304]
