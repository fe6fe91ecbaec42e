import csv
import io
import json
import shutil
import subprocess

import networkx
import pytest
from lxml import etree

import crawler
from crawler.report import sitemap
from tests.support.server import Site, links, redirect

HOSTILE = '=1+1 "q" \\N </script><img src=x onerror=alert(1)> &amp; \x1b[31m\u202e'
SHOWN = HOSTILE.replace("\x1b", "\ufffd").replace("\u202e", "\ufffd")
HOSTILE_HTML = HOSTILE.replace("&", "&amp;").replace("<", "&lt;")
ROUTES = {
    "/": "<title>Home</title>"
    + links("/all", "/docs/", "/old", "/gone", "http://outside.invalid/"),
    "/all": "<title>Index</title>" + links("/docs/a", "/docs/b?x=%22&y=[1]"),
    "/docs/": "<title>Docs</title>" + links("a", "b?x=%22&y=[1]", "/"),
    "/docs/a": f'<title>{HOSTILE_HTML}</title><a href="/#{"@x"}">{HOSTILE_HTML}</a>',
    "/docs/b?x=%22&y=[1]": "<title>Docs</title>",
    "/old": redirect("/new", 301),
    "/new": '<meta name="robots" content="noindex">',
}


@pytest.fixture(scope="module")
def crawled(tmp_path_factory):
    site = Site(ROUTES)
    result = crawler.crawl(site.url, database=tmp_path_factory.mktemp("reports") / "crawl.db")
    site.stop()
    result.origin = site.origin
    return result


def in_folder(cli, pages):
    for name, body in pages.items():
        cli.write(f"site/{name}", body)
    return crawler.crawl(cli.folder / "site", database=cli.folder / "crawl.db")


def test_the_tree(cli, crawled):
    assert cli("report", "--db", crawled.database).stdout == (
        f"{crawled.origin}/  Home\n"
        "├── /all  Index\n"
        "├── /docs/  Docs\n"
        f"│   ├── /docs/a  {SHOWN}\n"
        "│   └── /docs/b?x=%22&y=[1]  Docs\n"
        "├── /gone  [broken: 404]\n"
        "└── /old  [301 → /new]\n"
        "    └── /new\n"
    )


def test_under_depth_and_backrefs(crawled):
    assert crawled.report(under="docs", max_depth=0) == f"{crawled.origin}/docs/  Docs\n"
    assert "/docs/a" not in crawled.report(max_depth=1) and "── /new" in crawled.report(max_depth=1)
    assert "├── /all  Index\n│   ├── ↩ /docs/a\n│   └── ↩ /docs/b" in crawled.report(
        show_backrefs=True
    )
    with pytest.raises(crawler.CrawlerError, match="no page"):
        crawled.report(under="/doc")


def test_flat(crawled):
    lines = crawled.report("flat", max_depth=0).replace(crawled.origin, "").splitlines()
    assert lines == [
        "/  Home",
        *("  -> /all", "  -> /docs/", "  -> /gone  [broken: 404]", "  -> /old  [301 → /new]"),
        "  -> http://outside.invalid/",
    ]


def test_a_parent_is_linked_back_to_then_has_the_fewest_links(cli):
    pages = {
        "index.html": links("a.html", "b.html", "c.html"),
        "x.html": links("b.html"),
        "y.html": "",
    }
    pages |= {
        "a.html": links("x.html", "y.html", "c.html"),
        "b.html": links("x.html", "y.html", "a.html"),
    }
    tree = in_folder(cli, pages | {"c.html": links("x.html", "y.html")}).report()
    assert "/b.html\n│   └── /x.html\n└── /c.html\n    └── /y.html" in tree


def test_a_very_deep_site(cli):
    pages = {f"{n}.html": links(f"{n + 1}.html") for n in range(1200)}
    result = in_folder(cli, pages | {"index.html": links("0.html")})
    assert result.report().splitlines()[-1].endswith("└── (1201) /1200.html  [broken: 404]")
    assert max(map(len, result.report().splitlines())) < 220
    assert len(result.why("/1200.html").splitlines()) == 1205
    assert "folded by link" in result.report("dot")


def test_every_report_is_the_same_on_either_database_and_any_workers(cli, serve, postgres):
    site = serve(ROUTES)
    one = crawler.crawl(site.url, database=cli.folder / "one.db", workers=1)
    many = crawler.crawl(site.url, database=postgres.new_database(), workers=4, order="depth")
    for format in ("tree", "flat", "dot", "graphml", "sitemap"):
        assert one.report(format) == many.report(format)
    assert one.report("csv", table="links") == many.report("csv", table="links")
    assert one.check() == many.check()


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_graphviz_shows_text_as_text(crawled):
    svg = subprocess.run(
        ["dot", "-Tsvg"], input=crawled.report("dot").encode(), capture_output=True
    )
    assert svg.stderr == b""
    assert SHOWN[:43] + "…" in etree.fromstring(svg.stdout).itertext()


def test_a_large_site_is_folded_by_directory(cli):
    names = [f"d{d}/p{p}.html" for d in range(12) for p in range(d + 1)]
    result = in_folder(cli, dict.fromkeys(names, "") | {"index.html": links(*names)})
    picture = result.report("dot", max_nodes=8)
    assert picture.count("[label=") == 8
    assert "folded by directory" in picture and r'"d11/\n12 pages"' in picture and "more" in picture
    assert result.report("dot", full=True).count(" -> ") == len(names)


def test_json_csv_and_graphml(crawled):
    page = crawled.origin + "/docs/a"
    records = {r["url"]: r for r in map(json.loads, crawled.report("json").splitlines())}
    assert (records[page]["title"], records[page]["inlinks"]) == (HOSTILE, 2)
    assert records[page]["links"] == [crawled.origin + "/"]
    edges = list(map(json.loads, crawled.report("json", table="links").splitlines()))
    assert [(e["text"], e["fragment"]) for e in edges if e["source"] == page] == [(HOSTILE, "@x")]

    def rows(table):
        return list(csv.DictReader(io.StringIO(crawled.report("csv", table=table))))

    assert [row["title"] for row in rows("pages") if row["url"] == page] == ["'" + SHOWN]
    assert [(r["text"], r["fragment"]) for r in rows("links") if r["source"] == page] == [
        ("'" + SHOWN, "'@x")
    ]
    graph = networkx.parse_graphml(crawled.report("graphml"))
    assert (graph.nodes[page]["title"], graph.nodes[page]["depth"]) == (SHOWN, 2)
    assert set(graph.edges) == {(edge["source"], edge["target"]) for edge in edges}


def locations(xml):
    return [element.text for element in etree.fromstring(xml.encode()).iter("{*}loc")]


def test_the_sitemap_has_indexable_pages_only(crawled):
    paths = ["/", "/all", "/docs/", "/docs/a", "/docs/b?x=%22&y=%5B1%5D"]
    assert locations(crawled.report("sitemap")) == [crawled.origin + path for path in paths]


def test_a_large_sitemap_is_split(crawled, monkeypatch, tmp_path):
    from crawler.store.connect import reading

    monkeypatch.setattr(sitemap, "MOST_URLS", 2)
    with pytest.raises(crawler.CrawlerError, match="--output"):
        crawled.report("sitemap")
    with reading(crawled.database) as db:
        index = "".join(sitemap.sitemap(db, tmp_path / "map.xml"))
    assert locations(index) == [f"{crawled.origin}/map-{n}.xml" for n in (1, 2, 3)]
    assert [len(locations(path.read_text())) for path in sorted(tmp_path.iterdir())] == [2, 2, 1]


def test_output_never_replaces_the_database_and_a_closed_pipe_is_fine(cli, crawled):
    cli("report", "--db", crawled.database, "--output", crawled.database, status=2)
    report = cli.start("report", "--db", crawled.database)
    report.stdout.close()
    assert (report.wait(), report.stderr.read()) == (0, "")
    report.stdout = None


def test_why(cli, serve):
    routes = {
        "/": links("/go", "/private/x", "/x.zip"),
        "/go": redirect("/a"),
        "/robots.txt": "User-agent: *\nDisallow: /priv",
    }
    site = serve(routes | {"/a": [{"status": 503}, links("/b")], "/b": links("/c")})
    cli("run", site.url, "--exclude", "*.zip", "--max-depth", 2, "--backoff", 0)
    lines = cli("why", "/a").stdout.replace(site.origin, "").splitlines()
    assert [line.split() for line in lines[2:5]] == [
        ["start", "/"],
        ["link", "/go"],
        ["redirect", "/a"],
    ]
    assert lines[5].endswith("status 503") and lines[6].startswith("Answered 200 on attempt 2")
    why = crawler.load(cli.folder / "crawl.db").why
    assert why("/private/x").endswith("robots.txt line 2: Disallow: /priv")
    assert why(site.url + "x.zip").endswith("exclude pattern *.zip")
    assert why("/c").endswith("its depth is 3, and max_depth is 2")
    assert "never saw" in cli("why", "/nowhere", status=1).stderr
