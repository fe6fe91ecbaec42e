"""Each rule finds its fault, and a sound page has none."""

import json
import random
import ssl
from collections import Counter

import pytest
import trustme
from lxml import etree

from benchmarks.harness import ROOT
from crawler.audit.output import rules_table
from crawler.audit.ranks import page_ranks
from crawler.audit.rules import RULES
from tests.support.server import links, redirect, typed
from tests.test_traps import prose

VIEWPORT = '<meta name="viewport" content="width=device-width">'


def text(seed):
    return " ".join(prose((seed, n)) for n in range(20))


def sound(name, head="", body="", words=None):
    return f"""<html lang="en"><title>{name}</title>{VIEWPORT}
    <meta name="description" content="About {name}">{head}
    <nav><a href="/">Home</a> <a href="/sound">Sound</a></nav>
    <main><h1>Heading</h1><p>{text(name) if words is None else words}</p>{body}</main>"""


def canonical(href):
    return f'<link rel="canonical" href="{href}">'


def alternate(language, href):
    return f'<link rel="alternate" hreflang="{language}" href="{href}">'


# Each path is named for the one rule that it breaks.
FAULTY = {
    "/broken-link": sound("a", body=links("/gone")),
    "/broken-asset": sound("b", body='<img alt="" src="/gone.png">'),
    "/broken-fragment": sound("c", body=links("/sound#none")),
    "/unverified-link": sound("d", body=links("/closed")),
    "/link-to-redirect": sound("e", body=links("/redirect-chain")),
    "/soft-404": sound("Page not found", words=" ".join(text(0).split()[:60])),
    "/empty-link-text": sound("f", body='<a href="/"><svg></svg></a>'),
    "/dead-end": sound("g").replace("<a href", "<b data"),
    "/missing-title": sound("h").replace("<title>h</title>", ""),
    "/repeated-title": sound("i", head="<title>Again</title>"),
    "/duplicate-title": sound("j").replace("<title>j", "<title>Same"),
    "/duplicate-title/2": sound("k").replace("<title>k", "<title>Same"),
    "/long-title": sound("l" * 80),
    "/missing-description": sound("m").replace("About m", " "),
    "/repeated-description": sound("n", head='<meta name="Description" content="Again">'),
    "/duplicate-description": sound("o").replace("About o", "Same"),
    "/duplicate-description/2": sound("p").replace("About p", "Same"),
    "/long-description": sound("q").replace("About q", "q" * 200),
    "/missing-h1": sound("r").replace("h1>", "h2>"),
    "/thin-page": sound("s", words="Little"),
    "/exact-duplicate": sound("t", words=text(1)),
    "/exact-duplicate/2": sound("u", words=text(1)),
    "/near-duplicate": sound("v", words=text(2)),
    "/near-duplicate/2": sound("w", words=text(2) + " and more"),
    "/conflicting-canonicals": typed(
        "text/html",
        sound("x", canonical("/conflicting-canonicals")),
        Link="</sound>; rel=canonical",
    ),
    "/bad-canonical": sound("y", canonical("/unindexable-in-sitemap")),
    "/invalid-hreflang": sound("z", alternate("en-UK", "") + alternate("zh-Hant-TW", "")),
    "/one-way-hreflang": sound("A", alternate("de", "/sound")),
    "/invalid-json-ld": sound("B", '<script type="application/ld+json">{,}</script>'),
    "/missing-viewport": sound("C").replace(VIEWPORT, ""),
    "/missing-language": sound("D").replace(' lang="en"', ""),
    "/image-without-alt": sound("E", body='<img src="/small.png">'),
    "/large-image": sound("F", body='<img alt="Sea" src="/large.png">'),
    "/mixed-content": sound("G", '<script src="http://plain.invalid/a.js"></script>'),
    "/slow-answer": {"body": sound("H"), "delay": 1.1},
    "/uncompressed-answer": sound("I", words=text(3) + text(4)),
}
OTHERS = {
    "/robots.txt": "User-agent: *\nDisallow: /closed",
    "/sitemap.xml": typed("text/plain", "{origin}/orphan-page\n{origin}/unindexable-in-sitemap"),
    "/sound": sound("Sound", body=links("/2") + '<a href="/"><img src="/small.png" alt="Up"></a>'),
    "/2": sound("2", body=links("/3")),
    "/3": sound("3", body=links("/4")),
    "/4": sound("4", body=links("/deep-page", "/unindexable-in-sitemap")),
    "/deep-page": sound("5"),
    "/orphan-page": sound("6"),
    "/unindexable-in-sitemap": sound("7", '<meta name="robots" content="noindex">'),
    "/redirect-chain": redirect("/hop"),
    "/hop": redirect("/sound"),
    "/small.png": typed("image/png", b"x"),
    "/large.png": typed("image/png", bytes(600_000)),
}


def test_each_rule_finds_its_fault_and_nothing_else(cli, serve, database):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(tls)
    home = {"body": sound("Home", body=links(*FAULTY)), "compress": "gzip"}
    routes = FAULTY | OTHERS | {"/": home}
    site = serve(routes, tls=tls)
    cli("audit", site.url, "--no-verify-tls", "--db", database)
    found = {
        (url.removeprefix(site.origin), rule)
        for url, rule in cli.sql("SELECT url, rule FROM findings")
    }
    expected = {(path, path.split("/")[1]) for path in routes if path.split("/")[1] in RULES}
    assert found == expected | {("/", "missing-security-headers")}
    assert {rule for _, rule in found} == set(RULES)

    rows = cli("report", "--db", database, "-f", "json", "--table", "audit").stdout.splitlines()
    pages = {row["url"].removeprefix(site.origin): row for row in map(json.loads, rows)}
    assert pages["/near-duplicate/2"]["duplicate_group"] == site.url + "near-duplicate"
    assert pages["/unindexable-in-sitemap"]["not_indexable"] == "noindex"
    assert pages["/3"]["headings"] == [[1, "Heading"]] and pages["/3"]["words"] == 162
    assert max(pages, key=lambda path: pages[path]["pagerank"]) in ("/", "/sound")


def test_a_fault_of_the_template_is_shown_once_and_a_baseline_lets_it_pass(cli):
    for name in "abcdefg":
        cli.write(f"site/{name}.html", sound(name, body=links("/lost")))
    cli.write("site/index.html", sound("Home", body=links(*(f"{n}.html" for n in "abcdefg"))))
    cli.write("site/sound", sound("Sound").replace(VIEWPORT, ""))
    told = cli("audit", "./site", "--db", "crawl.db").stdout
    assert told.count("/lost") == 1 and "/lost [404]  on 7 pages" in told
    first = json.loads(cli("audit", "-f", "json", "--fail-on", "error", status=1).stdout)[
        "findings"
    ][0]
    assert (first["rule"], first["count"]) == ("broken-link", 7)
    assert etree.fromstring(cli("audit", "-f", "junit").stdout.encode())[0].get("failures") == "1"
    assert cli("audit", "-f", "csv").stdout.count("broken-link") == 7

    cli("check", "--baseline", "known.txt", "--update-baseline")
    cli("audit", "--baseline", "known.txt", "--fail-on", "error")
    cli("audit", "--baseline", "known.txt", "--fail-on", "Warning", status=1)
    cli("audit", "--baseline", "known.txt", "--update-baseline")
    cli("audit", "--baseline", "known.txt", "--fail-on", "notice")
    cli("check", "--baseline", "known.txt")


@pytest.mark.parametrize("seed", range(3))
def test_page_rank_is_where_a_random_visitor_stays(seed):
    pick = random.Random(seed)
    graph = {n: sorted(set(pick.sample(range(20), pick.randrange(4))) - {n}) for n in range(20)}
    visits = Counter()
    page = 0
    for _ in range(100_000):
        follows = graph[page] and pick.random() < 0.85
        page = pick.choice(graph[page] if follows else range(20))
        visits[page] += 1e-5
    assert page_ranks(graph) == pytest.approx(dict(visits), abs=0.006)


def test_the_manual_lists_the_rules():
    assert "".join(rules_table()) in (ROOT / "docs/audit.md").read_text(), "run `make rules`"
