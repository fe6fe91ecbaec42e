import os
import random
import signal

import pytest

from tests.support.command import wait_until
from tests.support.server import links, redirect, typed

IMAGE = '<svg xmlns="http://www.w3.org/2000/svg" width="7" height="7"/>'
SVG = typed("image/svg+xml", IMAGE)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and "crawl.db" not in path.name)
    return {str(path.relative_to(folder)).partition("/")[2]: path.read_bytes() for path in files}


def home(cli, site, folder="copy"):
    return cli.folder / folder / f"127.0.0.1_{site.port}"


def test_the_copy_browses_with_the_server_gone(cli, serve, tab):
    page = """<base href="/static/"><title>Start</title>
    <link rel="stylesheet" href="style?v=1" integrity="sha384-stale" crossorigin>
    <img id="plain" src="/img/a b.svg"><img id="set" srcset="/img/c,1.svg 1x" data-src="lazy.svg">
    <a id="next" href="/docs/old#part">next</a> <a id="out" href="/blog?a=1&amp;b=2">out</a>"""
    site = serve(
        {
            "/docs/index.html": page,
            "/docs/old": redirect("/docs/page?id=1"),
            "/docs/page?id=1": typed(
                "text/html; charset=koi8-r", "<meta charset=utf-8><title>Мир</title>"
            )
            | {"charset": "koi8-r"},
            "/static/style?v=1": typed(
                "text/css", '@import "/more.css"; p { background: image-set("/img/set.svg" 1x) }'
            ),
            "/more.css": typed(
                "text/css", "body { color: rgb(1, 2, 3); background: url(/img/c,1.svg) }"
            ),
            **dict.fromkeys(
                ["/img/a%20b.svg", "/img/c,1.svg", "/static/lazy.svg", "/img/set.svg"], SVG
            ),
        }
    )
    assert "Saved 8 files" in cli("mirror", site.url + "docs/index.html", "copy").stderr
    site.stop()
    failed = []
    tab.on("requestfailed", lambda request: failed.append(request.url))
    tab.goto((home(cli, site) / "docs/index.html").as_uri())
    assert tab.evaluate("getComputedStyle(document.body).color") == "rgb(1, 2, 3)"
    assert tab.evaluate("[...document.images].map(image => image.naturalWidth)") == [7, 7]
    assert tab.get_attribute("#out", "href") == site.url + "blog?a=1&b=2"
    tab.click("#next")
    assert (tab.title(), tab.url.rpartition("/")[2], failed) == ("Мир", "page@id=1.html#part", [])


def test_no_convert_keeps_the_bytes_and_converting_needs_no_request(cli, serve):
    site = serve(
        {"/": links("/a"), "/a": b"\xff<img src='/gone.png'><img src=//cdn.invalid/x.png>"}
    )
    missing = cli("mirror", site.url, "copy", "--no-convert").stderr
    assert "gone.png  [404]" in missing and "cdn.invalid/x.png  [on another host" in missing
    exact = contents(cli.folder / "copy")
    assert exact == {"index.html": links("/a").encode(), "a.html": site.routes["/a"]}
    requests = len(site.seen)
    cli("mirror", site.url, "copy")
    assert contents(cli.folder / "copy")["index.html"] == links("a.html").encode()
    cli("mirror", site.url, "copy", "--no-convert")
    assert contents(cli.folder / "copy") == exact and len(site.seen) == requests


def test_assets_on_other_hosts_are_an_option(cli, serve):
    cdn = serve({"/a.svg": SVG})
    site = serve({"/": f'<img src="{cdn.url}a.svg">' + links(cdn.url)})
    cli("mirror", site.url, "copy", "--external-assets")
    assert cdn.fetched == {"/a.svg"}
    assert f'"../127.0.0.1_{cdn.port}/a.svg"' in (home(cli, site) / "index.html").read_text()


CLASHING = [
    "/doc",
    "/doc.html",
    "/DOC.html",
    "/data",
    "/data/x",
    "/q?a/b",
    "/q?a_b",
    "/..%2f..%2fx",
]


def clashing_site(serve, extra=0):
    paths = CLASHING + [f"/n/{n}" for n in range(extra)]
    routes = {path: {"body": f"I am {path}" + links("/doc"), "delay": 0.02} for path in paths}
    routes |= {
        path: typed("application/x-data", f"I am {path}") for path in ["/data", *paths[9::2]]
    }
    return serve(routes | {"/": links(*paths)})


def test_clashing_names_lose_nothing_and_your_files_are_safe(cli, serve):
    site = clashing_site(serve)
    mine = cli.write(home(cli, site) / "data/x.html", "mine")
    cli("mirror", site.url, "copy")
    saved = contents(cli.folder / "copy")
    assert sorted(body.split(b"<")[0].decode() for body in saved.values()) == sorted(
        ["", "mine", *(f"I am {path}" for path in CLASHING)]
    )
    assert len({name.lower() for name in saved}) == len(saved)
    assert saved["doc.html"].startswith(b"I am /doc.html") and mine.read_text() == "mine"

    edited = cli.write(home(cli, site) / "doc.html", "my edit")
    deleted = [name for name in saved if name.startswith(("data~", "index"))]
    for name in deleted:
        (home(cli, site) / name).unlink()
    site.hits.clear()
    assert "doc.html" in cli("mirror", site.url, "copy").stderr
    assert contents(cli.folder / "copy") == saved | {edited.name: b"my edit"}
    assert len(deleted) == 2 and site.fetched == {"/data"}


def test_a_symbolic_link_does_not_lead_the_mirror_out(cli, serve):
    site = serve({"/": links("/a/b"), "/a/b": ""})
    (cli.folder / "elsewhere").mkdir()
    home(cli, site).mkdir(parents=True)
    (home(cli, site) / "a").symlink_to(cli.folder / "elsewhere")
    assert "in the way" in cli("mirror", site.url, "copy").stderr
    assert list((cli.folder / "elsewhere").iterdir()) == []


def test_a_killed_mirror_ends_as_the_uninterrupted_one(cli, serve):
    site = clashing_site(serve, extra=300)
    cli("mirror", site.url, "clean")
    for requests, number in [(40, signal.SIGKILL), (60, signal.SIGINT), (120, signal.SIGKILL)]:
        site.seen.clear()
        mirror = cli.start("mirror", site.url, "copy")
        wait_until(lambda: len(site.seen) > requests)  # noqa: B023
        os.killpg(mirror.pid, number)
        mirror.wait()
        if number == signal.SIGINT:
            partial = (home(cli, site) / "index.html").read_text()
            assert 'href="doc.html"' in partial and f'href="{site.url}n/' in partial
    cli("mirror", site.url, "copy")
    assert contents(cli.folder / "copy") == contents(cli.folder / "clean")
    assert sorted(path.name for path in (cli.folder / "copy").iterdir()) == [
        home(cli, site).name,
        "crawl.db",
    ]


@pytest.mark.parametrize("changes", [False, True])
def test_a_large_file_continues_where_it_was_cut(cli, serve, changes):
    first, second = (random.Random(seed).randbytes(3 << 20) for seed in (1, 1 + changes))
    cut = typed("application/zip", first[: 2 << 20], ETag='"1"', **{"Content-Length": len(first)})

    def rest(handler):
        assert handler.headers["If-Range"] == '"1"'
        start = int(handler.headers["Range"].removeprefix("bytes=").rstrip("-"))
        assert start > 1 << 20
        if changes:
            return typed("application/zip", second, ETag='"2"')
        span = {"Content-Range": f"bytes {start}-{len(first) - 1}/{len(first)}"}
        return typed("application/zip", first[start:], **span) | {"status": 206}

    site = serve({"/": links("/big.zip"), "/big.zip": [cut | {"close": True}, rest]})
    cli("mirror", site.url, "copy", "--backoff", 0)
    assert (home(cli, site) / "big.zip").read_bytes() == second
    assert site.hits["/big.zip"] == 2


def test_refreshing_a_mirror(cli, serve):
    routes = {
        "/": links("/a", "/b.bin"),
        "/a": "old",
        "/b.bin": typed("application/octet-stream", "1"),
    }
    site = serve(routes)
    cli("mirror", site.url, "copy")
    before = contents(cli.folder / "copy")
    site.stop()
    cli("refresh", "--db", "copy/crawl.db", "--max-outage", 0, status=1)
    assert contents(cli.folder / "copy") == before
    site.routes = {
        "/": links("/c", "/b.bin"),
        "/c": "new",
        "/b.bin": typed("application/octet-stream", "2"),
    }
    site.start()
    current = {"index.html": links("c.html", "b.bin").encode(), "c.html": b"new", "b.bin": b"2"}
    summary = cli("refresh", "--db", "copy/crawl.db").stderr
    assert contents(cli.folder / "copy") == current | {"a.html": b"old"}
    assert "Saved 3 files" in summary and "--prune deletes them (1):" in summary
    summary = cli("mirror", site.url, "copy", "--prune").stderr
    assert contents(cli.folder / "copy") == current
    assert "Deleted, since their pages are gone (1):" in summary
