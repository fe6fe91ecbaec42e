"""Answers that are too large, too slow or hostile meet a limit."""

import gzip
import resource
import time

from tests.support.server import links, typed


def drip(head):
    def answer(handler):
        handler.wfile.write(head)
        for _ in range(600):
            handler.wfile.write(b"x")
            time.sleep(0.05)

    return answer


def test_limits_hold_under_a_memory_cap_and_can_be_raised(cli, serve):
    bomb = gzip.compress(b"word " * (2 << 20)) * 200
    routes = {
        "/bomb": {"body": bomb, "headers": {"Content-Encoding": "gzip"}},
        "/links": links(*(f"#{n}" for n in range(3000))),
        "/unbalanced": "<div>" * 300_000 + "</p></b>" * 300_000,
        "/attribute": f'<img alt="{"x" * (11 << 20)}">' + links("/after"),
        "/drip-body": drip(b"HTTP/1.0 200 X\r\nContent-Type: text/html\r\n\r\n<a href=/never>"),
        "/drip-headers": drip(b"HTTP/1.0 200 X\r\nX: "),
    }
    site = serve(routes | {"/": links(*routes, "/" + "long" * 2000), "/after": ""})

    def cap_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (600 << 20, 600 << 20))

    limits = ["--max-links", 2000, "--max-parse-time", 1, "--deadline", 2, "--attempts", 1]
    cli("run", site.url, *limits, preexec_fn=cap_memory)
    assert cli.column("coalesce(reason, substr(error, 1, 8), state)") == {
        "/": "done",
        "/bomb": "max_size",
        "/links": "max_links",
        "/unbalanced": "max_parse_time",
        "/attribute": "done",
        "/after": "done",
        "/drip-body": "deadline",
        "/drip-headers": "deadline",
        "/" + "long" * 2000: "trap",
    }
    assert cli.sql("SELECT count(*) FROM pages") == [(3,)]
    cli("resume", "--max-links", 3000, "--max-url-length", 9000)
    assert cli.column("status")["/links"] == 200
    assert cli.column("status")["/" + "long" * 2000] == 404
    assert site.hits["/bomb"] == 1


def test_a_sitemap_expands_no_entities(cli, serve):
    secret = cli.write("secret.txt", "leak")
    sitemap = f"""<!DOCTYPE urlset [<!ENTITY a "expanded"><!ENTITY b SYSTEM "file://{secret}">]>
    <urlset><url><loc>{{origin}}/&a;</loc></url><url><loc>{{origin}}/&b;</loc></url>
    <url><loc>{{origin}}/plain</loc></url></urlset>"""
    site = serve({"/map.xml": typed("text/xml", sitemap)})
    cli("run", site.url + "map.xml")
    assert site.fetched == {"/map.xml", "/plain"}


def test_large_stylesheets_take_turns_in_memory(cli, serve):
    filler = b"/*" + b" " * (40 << 20) + b"*/"
    sheets = {f"/{n}.css": typed("text/css", b"a{b:url(/%d.png)}" % n + filler) for n in range(8)}
    site = serve({"/": "".join(f"<link rel=stylesheet href={path}>" for path in sheets), **sheets})

    def cap_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (450 << 20, 450 << 20))

    cli("run", site.url, "--assets", "--workers", 1, preexec_fn=cap_memory)
    assert site.fetched == {"/", *sheets, *(f"/{n}.png" for n in range(8))}
