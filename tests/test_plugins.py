import csv
import json

import pytest

from tests.support.server import links, typed

PLUGINS = """
import json, pathlib
from crawler import Link, Parsed, Response

pathlib.Path("imported").touch()

def feed(document):
    data = json.loads(document.read())
    return Parsed([Link(url) for url in data["next"]], title=data["name"])

def no_drafts(url):
    return "a draft" if "draft" in url else 1 / 0 if "boom" in url else None

def last_letter_first(url, depth):
    return -ord(url[-1]) / ("!" not in url)

class Canned:
    def __call__(self, request):
        body = b'<a href="/a"></a>' if request.url.endswith("/") else b"<title>A</title>"
        return Response(200, {"Content-Type": "text/html"}, body)
"""


@pytest.fixture(autouse=True)
def plugins(cli):
    cli.write("mine.py", PLUGINS)


def test_a_parser_and_a_filter_whose_faults_fail_one_page_each(cli, serve):
    feed = typed("application/json", json.dumps({"name": "Feed", "next": ["b", "/draft"]}))
    site = serve(
        {
            "/": links("/feed", "/bad", "/boom"),
            "/feed": feed,
            "/bad": typed("application/json", "{"),
        }
    )
    cli("run", site.url, "--parser", "application/json=mine:feed", "--url-filter", "mine:no_drafts")
    assert cli.column("coalesce(title, detail, substr(error, 1, 12), status)") == {
        "/": 200,
        "/feed": "Feed",
        "/b": 404,
        "/draft": "a draft",
        "/bad": "plugin: JSON",
        "/boom": "plugin: Zero",
    }


def test_an_ordering(cli, serve):
    site = serve({"/": links("/a", "/c", "/b", "/!")})
    cli("run", site.url, "--order", "mine:last_letter_first", "--connections", 1, "--no-robots")
    assert [seen.target for seen in site.seen] == ["/", "/c", "/b", "/a"]
    assert cli.column("state")["/!"] == "failed"


def test_a_fetcher_and_no_code_is_loaded_on_the_databases_word(cli, serve):
    site = serve()
    cli("run", site.url, "--fetcher", "mine:Canned", "--max-pages", 1)
    (cli.folder / "imported").unlink()
    for command in ("report", "status", "check"):
        cli(command)
    assert "mine:Canned" in cli("resume", status=2).stderr
    assert not (cli.folder / "imported").exists()
    cli("resume", "--fetcher", "mine:Canned", "--max-pages", 5)
    assert cli.column("title")["/a"] == "A" and site.seen == []


def test_a_plugin_is_checked_before_the_crawl(cli):
    assert "argument" in cli("run", ".", "--order", "mine:no_drafts", status=2).stderr
    assert not (cli.folder / "crawl.db").exists()


def test_extract(cli):
    cli.write("site/index.html", '<h1>A <b>B</b></h1><li>1<li>2<img src="x.png" alt="=cmd">')
    cli.write(
        "c.yaml", "extract:\n  head: h1\n  items: //li\n  alt: img::attr(alt)\n  n: count(//li)\n"
    )
    cli("run", "./site", "--config", "c.yaml")
    assert cli.sql("SELECT url, value FROM extracted WHERE name = 'head'") == [
        ("http://site.invalid/", "A B")
    ]
    record = json.loads(cli("report", "-f", "json").stdout.splitlines()[0])
    assert record["extracted"] == {
        "alt": ["=cmd"],
        "head": ["A B"],
        "items": ["1", "2"],
        "n": ["2"],
    }
    row = next(csv.DictReader(cli("report", "-f", "csv").stdout.splitlines()))
    assert (row["items"], row["alt"]) == ("1 | 2", "'=cmd")
