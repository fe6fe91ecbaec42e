"""Response headers are stored whole, apart from cookies and credentials."""

import time

from tests.support.server import links, redirect

HEAD = (
    'HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: {length}\r\nETag: "1"\r\n'
    'Link: <a>; rel=next\r\nLINK: <b>; rel=prev\r\nX-Empty:\r\nX-Text: a: "b" \\ \xe9\r\n'
    "Set-Cookie: sid=c00kie\r\nX-CSRF-Token: t0ken\r\nX-Echo: {echo}\r\n"
    "Cache-Control: no-cache\r\n\r\n"
)


def headers(cli, path="/"):
    rows = cli.sql("SELECT url, name, value FROM headers")
    return sorted((name, value) for url, name, value in rows if url.endswith(path))


def test_the_headers_view(cli, serve, database):
    def page(handler):
        if handler.headers["If-None-Match"]:
            return {"status": 304, "headers": {"Cache-Control": "max-age=9", "X-New": "1"}}
        time.sleep(0.2)
        body = links("/away")
        head = HEAD.format(length=len(body), echo=handler.headers["Authorization"])
        handler.wfile.write(head.encode("latin-1"))
        time.sleep(0.5)
        handler.wfile.write(body.encode())
        return None

    site = serve({"/": page, "/away": redirect("http://bob:SESAME@outside.invalid/")})
    cli.env["TOKEN"] = "s3cret-t0ken"
    cli("run", site.url, "--db", database, "--bearer-token", "${TOKEN}")
    lasting = [
        ("content-length", "25"),
        ("content-type", "text/html"),
        ("etag", '"1"'),
        ("link", "<a>; rel=next"),
        ("link", "<b>; rel=prev"),
        ("x-empty", ""),
        ("x-text", 'a: "b" \\ é'),
    ]
    assert headers(cli) == sorted([*lasting, ("cache-control", "no-cache")])
    assert ("location", "http://***@outside.invalid/") in headers(cli, "/away")
    ((first_byte, whole),) = cli.sql("SELECT first_byte_ms, elapsed_ms FROM pages WHERE id = 1")
    assert 200 <= first_byte < whole - 200

    cli("refresh", "--db", database)
    assert headers(cli) == sorted([*lasting, ("cache-control", "max-age=9"), ("x-new", "1")])
