import pytest

import crawler
from tests.support.server import links

PAGES = {
    "/path": "<title>os.path</title>Join names with os.path.join",
    "/apart": "The os has a path. Tables of the tide. C is older than C#.",
    "/cpp": "Written in C++ at the Café Ørsted. See os.path for <b>tide</b> tables.",
    "/east": "<p>東京都の天気は晴れです</p><p>我们在北京工作，用Python写</p>",
    "/long": "filler " * 20_000 + "late phrase \x1b[31m",
}
SEARCHES = {
    "os.path": ["/path", "/cpp"],
    '"tide tables"': ["/cpp"],
    "C++": ["/cpp"],
    "c# older": ["/apart"],
    "CAFE orsted": ["/cpp"],
    "cafe\u0301": ["/cpp"],
    "天気": ["/east"],
    "北京 python": ["/east"],
    "京北": [],
    '"late phrase"': ["/long"],
    "NOT \"tide (OR* : ' ; --": [],
}


def test_search(cli, serve, database):
    site = serve(PAGES | {"/": links(*PAGES)})
    cli("run", site.url, "--db", database)
    result = crawler.load(database)
    found = {words: result.search(words) for words in SEARCHES}
    assert {
        w: [hit.url.removeprefix(site.origin) for hit in h] for w, h in found.items()
    } == SEARCHES
    (hit,) = found["北京 python"]
    assert [hit.snippet[start:end] for start, end in hit.highlights] == ["北京", "Python"]
    assert "at the **Café** Ørsted" in cli("search", "cafe", "--db", database).stdout
    assert "\x1b" not in cli("search", "late", "--db", database).stdout
    with pytest.raises(crawler.SettingsError):
        result.search("?!")

    site.routes["/cpp"] = "Rewritten in Rust"
    cli("refresh", "--db", database)
    assert (len(result.search("rust")), result.search("c++")) == (1, [])
    cli("copy", database, "copy.db")
    assert "/cpp" in cli("search", "rust", "--db", "copy.db").stdout


def test_a_crawl_without_bodies_is_refused(cli):
    cli.write("site/index.html", "Text")
    cli("run", "./site", "--no-store-bodies")
    assert "refresh --store-bodies" in cli("search", "text", status=1).stderr
