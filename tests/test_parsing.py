from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawler.config.model import Settings
from crawler.parse.css import css_urls
from crawler.parse.document import Document
from crawler.parse.html import parse_html
from crawler.parse.markup import rewrite_html
from crawler.parse.resolver import Resolver
from crawler.parse.robots import Robots
from crawler.patterns import Pattern
from crawler.policy.scope import Scope
from crawler.urls import normalize, resolve

SETTINGS = Settings()
BASE = "http://a.test/dir/page?q=1"


def parse(markup, piece=None):
    body = markup.encode()
    chunks = [body[n : n + piece] for n in range(0, len(body), piece)] if piece else [body]
    parsed = parse_html(Document(BASE, "text/html; charset=utf-8", iter(chunks), SETTINGS))
    return replace(parsed, links=list(parsed.links))


def texts(*pieces):
    return st.lists(st.sampled_from(pieces), max_size=12).map("".join)


HREFS = texts(*"/\\?#.:@ \t\né%aA;[", "..", "//", "http:", "https:", "%2e", "b.test")


@given(HREFS | texts("a", "B_-", "/", ".", "..", "1.html"))
def test_shared_resolution_is_plain_resolution(rest):
    for origin in ("http://a.test", "https://a.test", "http://c.test"):
        for path in ("/", "/dir/", "/dir/page?x/y", "/other/", "/dir/sub/", "/dir//", "/*/"):
            for href in ("../" * steps + rest for steps in range(4)):
                assert Resolver(origin + path)(href)[0] == resolve(origin + path, href)


@given(st.lists(HREFS | texts("a", "#", "%41", ":~:", "/"), max_size=4))
def test_a_page_of_hrefs_resolves_as_each_does_alone(hrefs):
    assert list(zip(*Resolver(BASE).many(hrefs), strict=True)) == list(map(Resolver(BASE), hrefs))


@given(HREFS)
def test_a_resolved_url_is_normal_and_holds_no_password(href):
    if url := resolve(BASE, href):
        assert normalize(url) == url and url.isascii() and url.isprintable()
        assert "#" not in url and "@" not in url.split("/")[2]


@pytest.mark.parametrize(
    "before",
    ["<div>" * 5000, "<template><td><div></TEMPLATE>", "é" * 1_100_000, "</html><!-- -->"],
    ids=["deep", "template", "large", "ended"],
)
def test_a_link_is_found_after(before):
    link = parse(before + "<a href='/é'>go <b>on</b></a>", piece=4099).links[-1]
    assert (link.url, link.text) == ("http://a.test/%C3%A9", "go on")


def test_a_link_ends_where_the_next_begins():
    links = parse("<a href=x>one <b><a href=y>two").links
    assert [link.text for link in links] == ["one", "two"]


def test_the_title_as_a_browser_shows_it():
    assert (
        parse("<svg><title>icon</title></svg><title>\n A\t&amp; <b>\xa0B </title><title>2").title
        == "A & <b>\xa0B"
    )


@pytest.mark.parametrize(
    ("markup", "kind"),
    [
        ("<meta http-equiv=refresh content='5;url=x'>", "redirect"),
        ("<meta http-equiv=refresh content='1800;url=x'>", "link"),
        ("<meta http-equiv=refresh content='5;url=page?q=1'>", "link"),
        ("<noscript><meta http-equiv=refresh content='0;url=x'></noscript>", "link"),
    ],
)
def test_which_refreshes_are_redirects(markup, kind):
    assert [link.kind for link in parse(markup).links] == [kind]


def test_an_absurd_character_reference_does_not_stop_rewriting():
    markup = f'<img src="&#{"9" * 5000};">'
    assert rewrite_html(markup, lambda *_: "x") == '<img src="x">'


def test_urls_in_css():
    css = r"""@import/**/"a"; @import url(b) print; @namespace x url(no); /* url(no) */
    p { content: "url(no)"; background: URL( 'c' ), url(d\29 e), url(#no), myurl(no);
    mask: -webkit-image-set("f" 1x type("image/no"), url("g") 2x) }"""
    assert [span.href for span in css_urls(css)] == ["a", "b", "c", "d)e", "f", "g"]


@pytest.mark.parametrize(
    ("text", "target", "allowed"),
    [
        ("User-agent: crawler/1.0\nDisallow: /", "/", False),
        ("User-agent: crawler\nCrawl-delay: 1\nUser-agent: b\nDisallow: /", "/", False),
        ("User-agent: crawler\nDisallow:\nUser-agent: *\nDisallow: /", "/", True),
        ("User-agent: *\rDisallow: /é", "/%c3%a9", False),
        ("User-agent: *\nDisallow: /%62ar", "/bar", False),
        ("User-agent: *\nDisallow: /a%2Fb", "/a/b", True),
        ("User-agent: *\nDisallow: /a%2A", "/a*", False),
        ("User-agent: *\nDisallow: /ab*b$", "/ab", True),
        ("User-agent: *\nDisallow: /" + "*a" * 200 + "*b", "/" + "a" * 3000, True),
        ("Disallow: /\nUser-agent: *", "/", True),
    ],
    ids=range(10),
)
def test_robots_rules(text, target, allowed):
    assert (Robots(text).forbidding_line(target) is None) == allowed


@pytest.mark.parametrize(
    ("pattern", "matching", "other"),
    [
        ("?sort=", "/a?sort=1", "/resort=1"),
        ("/blog/*/edit", "/blog/1/edit", "/blog/edit"),
        ("tag[]=", "/?tag[]=1", "/?tag=1"),
        ("/Foo_(bar)", "/Foo_(bar)", "/Foo"),
        ("^/docs", "/docs/a", "/a/docs"),
        ("café", "/caf%C3%A9", "/cafe"),
    ],
)
def test_patterns(pattern, matching, other):
    assert [Pattern(pattern).matches("http://a.test" + path) for path in (matching, other)] == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("kind", "start", "inside", "outside"),
    [
        ("prefix", "a.test/docs/index.html", "a.test/docs/x", "a.test/docs2"),
        ("prefix", "a.test/docs/3.11", "a.test/docs/3.11/x", "a.test/docs/3.12"),
        ("host", "a.test/x", "a.test/", "www.a.test/"),
        ("domain", "www.a.test/", "blog.a.test:81/", "nota.test/"),
    ],
)
def test_scopes(kind, start, inside, outside):
    scope = Scope(kind, [f"https://{start}"])
    assert f"http://{inside}" in scope and f"https://{outside}" not in scope
