"""HTTP as servers really send it, on scripted sockets."""

import gzip
import socketserver
import threading
import time
from contextlib import closing

import pytest

from crawler.config.model import Settings
from crawler.errors import PageError
from crawler.fetch.base import Request
from crawler.fetch.guard import Guard
from crawler.fetch.http import HttpFetcher

OK = b"HTTP/1.1 200 OK\r\n"
SIZED = b"Content-Length: 2\r\n\r\nhi"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n"
ZIPPED = gzip.compress(b"hi")
HANG_UP = None


class Script(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections += 1
        while head := b"".join(iter(self.next_line, b"")):
            self.server.heads.append(head)
            for piece in self.server.pieces:
                if piece is HANG_UP:
                    return
                self.wfile.write(piece)
                time.sleep(0.002)

    def next_line(self):
        return b"" if (line := self.rfile.readline()) == b"\r\n" else line


class Wire(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Script)
        self.connections, self.heads, self.pieces = 0, [], []
        self.host = f"127.0.0.1:{self.server_address[1]}"
        self.fetcher = HttpFetcher(Settings(timeout=0.5), Guard((), True))

    def handle_error(self, *_):
        pass

    def get(self, *pieces, target="/", method="GET", headers=None, read=True):
        self.pieces = pieces
        request = Request(f"http://{self.host}{target}", headers or {}, method)
        with closing(self.fetcher(request)) as response:
            response.body = b"".join(response.chunks) if read else b""
        return response


@pytest.fixture
def wire():
    with Wire() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


WHOLE = {
    "sized": ([OK + SIZED], 1),
    "byte by byte": ([bytes([byte]) for byte in OK + SIZED], 1),
    "bare line feeds": ([b"HTTP/1.1 200\nContent-Length: 2\n\nhi"], 1),
    "after early hints": ([b"HTTP/1.1 103 Early\r\nLink: <a>\r\n\r\n" + OK + SIZED], 1),
    "one length twice": ([OK + b"Content-Length: 2\r\n" + SIZED], 1),
    "bytes after the body": ([OK + SIZED + b"\r\n"], 1),
    "chunks outrank a length": (
        [CHUNKED + b"Content-Length: 9\r\n\r\n1;x\r\nh\r\n", b"1\r\ni\r\n0\r\nA: b\r\n\r\n"],
        1,
    ),
    "gzip": ([OK + b"Content-Encoding: GZIP\r\nContent-Length: 22\r\n\r\n" + ZIPPED], 1),
    "gzip in chunks": (
        [CHUNKED + b"Content-Encoding: gzip\r\n\r\n16\r\n" + ZIPPED, b"\r\n0\r\n\r\n"],
        1,
    ),
    "unknown encoding": ([OK + b"Content-Encoding: utf-8\r\n" + SIZED], 1),
    "1.0 kept alive": ([b"HTTP/1.0 200 OK\r\nConnection: Keep-Alive\r\n" + SIZED], 1),
    "1.0": ([b"HTTP/1.0 200 OK\r\n" + SIZED], 2),
    "asks to close": ([OK + b"Connection: close\r\n" + SIZED], 2),
    "ends by closing": ([OK + b"\r\nhi", HANG_UP], 2),
    "a length that is no number": ([OK + b"Content-Length: x\r\n\r\nhi", HANG_UP], 2),
}


@pytest.mark.parametrize(("pieces", "connections"), WHOLE.values(), ids=WHOLE)
def test_a_whole_answer_is_read_and_its_connection_reused_if_it_may_be(wire, pieces, connections):
    answers = [wire.get(*pieces) for _ in range(2)]
    assert [(answer.status, answer.body) for answer in answers] == [(200, b"hi")] * 2
    assert wire.connections == connections


BROKEN = {
    "nothing": ([HANG_UP], "connection"),
    "not HTTP": ([b"SSH-2.0-x\r\n\r\n"], "connection"),
    "half a head": ([OK + b"A: b\r\n", HANG_UP], "connection"),
    "an endless head": ([OK + b"A: b\r\n" * 50_000], "connection"),
    "two lengths": ([OK + b"Content-Length: 1\r\n" + SIZED], "connection"),
    "half a body": ([OK + SIZED[:-1], HANG_UP], "connection"),
    "no last chunk": ([CHUNKED + b"\r\n2\r\nhi\r\n", HANG_UP], "connection"),
    "a bad chunk": ([CHUNKED + b"\r\nzz\r\n"], "connection"),
    "a negative chunk": ([CHUNKED + b"\r\n-1\r\nhi"], "connection"),
    "half a gzip": ([OK + b"Content-Encoding: gzip\r\n\r\n" + ZIPPED[:-9], HANG_UP], "connection"),
    "no gzip": ([OK + b"Content-Encoding: gzip\r\n" + SIZED], "decode"),
    "a silent head": ([], "timeout"),
    "a silent body": ([OK + SIZED[:-1]], "timeout"),
    "silent gzip chunks": ([CHUNKED + b"Content-Encoding: gzip\r\n\r\n"], "timeout"),
}


@pytest.mark.parametrize(("pieces", "kind"), BROKEN.values(), ids=BROKEN)
def test_a_broken_answer_fails_and_does_not_spoil_the_next(wire, pieces, kind):
    with pytest.raises(PageError) as failure:
        wire.get(*pieces)
    assert failure.value.kind == kind
    assert (wire.get(OK + SIZED).body, wire.connections) == (b"hi", 2)


@pytest.mark.parametrize(("method", "status"), [("HEAD", 200), ("GET", 204), ("GET", 304)])
def test_an_answer_without_a_body_is_not_waited_for(wire, method, status):
    head = b"HTTP/1.1 %d X\r\nContent-Length: 5\r\n\r\n" % status
    assert wire.get(head, method=method).body == b""
    assert (wire.get(OK + SIZED).body, wire.connections) == (b"hi", 1)


@pytest.mark.parametrize(
    ("rest", "connections"),
    [(SIZED, 1), (b"Content-Length: 99999\r\n\r\n", 2), (b"Transfer-Encoding: chunked\r\n\r\n", 2)],
)
def test_a_body_that_is_not_wanted_is_never_taken_for_the_next_answer(wire, rest, connections):
    wire.get(OK + rest, read=False)
    assert (wire.get(OK + SIZED).body, wire.connections) == (b"hi", connections)


def test_headers_are_read_as_a_browser_reads_them(wire):
    lines = [b"no colon", b"A : 1", b"a:2", b"B: x", b"\ty\0", b"Location: /1", b"Location: /2"]
    cookies = [b"Set-Cookie: k=v; Expires=Wed, 21 Oct 2099", b"set-cookie: l=w"]
    answer = wire.get(OK + b"\r\n".join([*lines, *cookies, SIZED]))
    assert [answer.headers[name] for name in ("a", "b", "location")] == ["1, 2", "x y", "/1"]
    assert answer.cookies == ["k=v; Expires=Wed, 21 Oct 2099", "l=w"]


def test_the_request_goes_out_as_it_was_given(wire):
    wire.get(OK + SIZED, target="/%7e%2c[]?", headers={"A": "b"})
    assert wire.heads == [f"GET /%7e%2c[]? HTTP/1.1\r\nHost: {wire.host}\r\nA: b\r\n".encode()]
    with pytest.raises(PageError):
        wire.get(OK + SIZED, headers={"A": "b\r\nInjected: c"})
    assert len(wire.heads) == 1
