import csv
import json

import pytest

import crawler

SHOP = """<meta charset=utf-8><base href="/shop/">
<script type="application/ld+json">{"@graph": [{"@type": "Shop"}, {"@type": ["A", "B"]}]}</script>
<script type="application/ld+json">{oops</script>
<div class=item><h2>Crème</h2><b class=price>=1</b><a href="a#x">a</a></div>
<div class=item><h2><div>Two</div><div>lines</div></h2><a href="/b">b</a></div>
<div class=item><h2>Th<i>ree</i></h2><b class=price>3</b></div>"""
CONFIG = """items:
  products:
    Each: .item
    fields: {name: h2, price: //b, link: "a::attr(href)", stock: .none}
"""
PAGE = "http://site.invalid/"
ROWS = [
    {"url": PAGE, "name": "Crème", "price": "=1", "link": f"{PAGE}shop/a#x", "stock": None},
    {"url": PAGE, "name": "Two lines", "price": None, "link": f"{PAGE}b", "stock": None},
    {"url": PAGE, "name": "Three", "price": "3", "link": None, "stock": None},
]


@pytest.fixture(autouse=True)
def shop(cli):
    cli.write("site/index.html", SHOP)
    cli.write("items.yaml", CONFIG.replace("\n", "\r\n").encode("utf-8-sig"))


def test_selectors_are_applied_to_a_finished_crawl(cli, database):
    cli("run", "./site", "--db", database)
    tried = cli("extract", "--db", database, "--config", "items.yaml", "--extract", "none=.x")
    assert "products: 3 rows on 1 page" in tried.stdout and "price: in 2" in tried.stdout
    assert "products.stock" in tried.stderr and "of none, .x, matches nothing" in tried.stderr
    report = ["report", "--db", database, "--table", "products", "--format"]
    assert list(map(json.loads, cli(*report, "json").stdout.splitlines())) == ROWS
    assert "products.stock" in cli(*report, "csv", "--output", "out.csv").stderr
    saved = (cli.folder / "out.csv").read_text()
    assert saved.startswith("\ufeffurl,name,price,link,stock\n")
    assert list(csv.reader(saved.splitlines()))[1][1:3] == ["Crème", "'=1"]
    header = cli("report", "--db", database, "--format", "csv").stdout.splitlines()[0]
    assert header.startswith("url,") and header.endswith(",none")

    result = crawler.load(database)
    assert [row["type"] for row in result.records("json_ld")] == ["Shop", "A, B"]
    assert cli.sql("SELECT count(*) FROM json_ld WHERE error IS NOT NULL") == [(1,)]
    assert result.extract(items={"t": {"each": "a", "fields": {"url": "::attr(href)"}}}) != []
    assert [row["extracted_url"] for row in result.records("t")] == [f"{PAGE}shop/a#x", f"{PAGE}b"]


def test_a_crawl_with_items_fills_the_view(cli):
    assert "products.stock" in cli("run", "./site", "--config", "items.yaml").stderr
    assert cli.sql("SELECT json_extract(fields, '$.price') FROM items") == [
        ("=1",),
        (None,),
        ("3",),
    ]
    assert "choose from" in cli("report", "-f", "csv", "--table", "x", status=2).stderr


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("items: {t: {each: a}}", "`fields`"),
        ("items: {t: {each: 'a[', fields: {x: b}}}", "t: each: bad selector"),
        ("items: {links: {each: a, fields: {x: b}}}", "a table already"),
    ],
)
def test_bad_items_are_refused_before_the_crawl(cli, config, cause):
    cli.write("bad.yaml", config)
    assert cause in cli("run", "./site", "--config", "bad.yaml", status=2).stderr
    assert not (cli.folder / "crawl.db").exists()
