"""HTTP as servers really send it, on scripted sockets."""

import gzip
import socketserver
import threading
import time
import tracemalloc
import zlib
from contextlib import closing
from random import Random

import brotli
import pytest
import zstandard

from crawler.config.model import Settings
from crawler.decoding import CHUNK_SIZE
from crawler.errors import PageError
from crawler.fetch.base import Request, Response
from crawler.fetch.guard import Guard
from crawler.fetch.http import HttpFetcher

OK = b"HTTP/1.1 200 OK\r\n"
SIZED = b"Content-Length: 2\r\n\r\nhi"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n"
ZIPPED = gzip.compress(b"hi")
HANG_UP = None


class Script(socketserver.StreamRequestHandler):
    """Answers each request with the pieces: bytes to send, seconds to wait, or HANG_UP."""

    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections += 1
        while head := b"".join(iter(self.next_line, b"")):
            self.server.heads.append(head)
            for piece in self.server.pieces:
                if piece is HANG_UP:
                    return
                if isinstance(piece, float):
                    time.sleep(piece)
                    continue
                self.wfile.write(piece)
                self.server.sent += len(piece)
                time.sleep(0.002)

    def next_line(self):
        return b"" if (line := self.rfile.readline()) == b"\r\n" else line


class Wire(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Script)
        self.connections = self.sent = 0
        self.heads = []
        self.pieces = []
        self.host = f"127.0.0.1:{self.server_address[1]}"
        self.fetcher = HttpFetcher(Settings(timeout=0.5), Guard((), True))

    def handle_error(self, *_):
        pass

    def open(self, *pieces, target="/", method="GET", headers=None):
        self.pieces = pieces
        request = Request(f"http://{self.host}{target}", headers or {}, method)
        return closing(self.fetcher(request))

    def get(self, *pieces, read=True, **request):
        with self.open(*pieces, **request) as response:
            response.body = b"".join(response.chunks) if read else b""
        return response


@pytest.fixture
def wire():
    with Wire() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.fetcher.close()
        server.shutdown()


WHOLE = {
    "sized": ([OK + SIZED], 1),
    "byte by byte": ([bytes([byte]) for byte in OK + SIZED], 1),
    "bare line feeds": ([b"HTTP/1.1 200\nContent-Length: 2\n\nhi"], 1),
    "after early hints": ([b"HTTP/1.1 103 Early\r\nLink: <a>\r\n\r\n" + OK + SIZED], 1),
    "one length twice": ([OK + b"Content-Length: 2\r\n" + SIZED], 1),
    "bytes after the body": ([OK + SIZED + b"\r\n"], 2),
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
    "a length that is no number": ([OK + b"Content-Length: x\r\n\r\nhi"], "connection"),
    "a line with no colon": ([OK + b"no colon\r\n" + SIZED], "connection"),
    "two locations": ([OK + b"Location: /1\r\nLocation: /2\r\n" + SIZED], "connection"),
    "a NUL in a header": ([OK + b"A: \0\r\n" + SIZED], "connection"),
    "an unknown transfer coding": ([OK + b"Transfer-Encoding: \xff\r\n\r\nhi"], "decode"),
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
    lines = [b"A : 1", b"a:2", b"B: x", b"\ty", b"Location: /1", b"Location: /1"]
    cookies = [b"Set-Cookie: k=v; Expires=Wed, 21 Oct 2099", b"set-cookie: l=w"]
    answer = wire.get(OK + b"\r\n".join([*lines, *cookies, SIZED]))
    assert [answer.headers[name] for name in ("a", "b", "location")] == ["1, 2", "x y", "/1"]
    assert answer.cookies == ["k=v; Expires=Wed, 21 Oct 2099", "l=w"]
    assert answer.header_lines == [
        ("a", "1"),
        ("a", "2"),
        ("b", "x y"),
        ("location", "/1"),
        ("location", "/1"),
        ("set-cookie", "k=v; Expires=Wed, 21 Oct 2099"),
        ("set-cookie", "l=w"),
        ("content-length", "2"),
    ]


def test_interim_heads_and_trailers_are_not_headers(wire):
    hints = b"HTTP/1.1 103 Early\r\nLink: <a>\r\n\r\n"
    answer = wire.get(hints + CHUNKED + b"\r\n0\r\nA: b\r\n\r\n")
    assert answer.header_lines == [("transfer-encoding", "chunked")]


def test_a_plugin_need_not_give_header_lines():
    response = Response(200, {"X-A": "b\0c"}, cookies=["k=v"])
    assert response.headers == {"x-a": "b c"}
    assert response.header_lines == [("x-a", "b c"), ("set-cookie", "k=v")]
    assert response.first_byte_seconds is None


def test_the_time_to_the_first_byte_leaves_out_the_rest(wire):
    started = time.monotonic()
    answer = wire.get(0.1, OK, 0.2, SIZED)
    assert 0.1 <= answer.first_byte_seconds <= time.monotonic() - started - 0.1


def test_the_request_goes_out_as_it_was_given(wire):
    wire.get(OK + SIZED, target="/%7e%2c/../[]?", headers={"A": "\xe9", "Empty": ""})
    head = f"GET /%7e%2c/../[]? HTTP/1.1\r\nHost: {wire.host}\r\nA: \xe9\r\nEmpty:\r\n"
    assert wire.heads == [head.encode("latin-1")]
    with pytest.raises(PageError):
        wire.get(OK + SIZED, headers={"A": "b\r\nInjected: c"})
    assert len(wire.heads) == 1


def test_a_stale_connection_is_replaced_without_a_failure(wire):
    wire.get(OK + SIZED, 0.2, HANG_UP)
    # This goes out on the connection that the server is about to close.
    assert (wire.get(OK + SIZED).body, wire.connections) == (b"hi", 2)


def test_a_post_is_never_sent_twice(wire):
    wire.get(OK + SIZED)
    with pytest.raises(PageError):
        wire.get(HANG_UP, method="POST")
    assert [head.split()[0] for head in wire.heads] == [b"GET", b"POST"]


@pytest.mark.parametrize("start", [OK, OK + b"\r\n"], ids=["head", "body"])
def test_a_drip_ends_at_the_deadline(wire, start):
    wire.fetcher = HttpFetcher(Settings(deadline=0.3), Guard((), True))
    with pytest.raises(PageError, match=r"deadline: no complete answer in 0\.3 s"):
        wire.get(start, *[b"A: b\r\n", 0.05] * 100)


def test_a_body_that_keeps_coming_outlasts_the_deadline(wire):
    wire.fetcher = HttpFetcher(Settings(deadline=0.3), Guard((), True))
    answer = wire.get(OK + b"\r\n", *[bytes(32 << 10), 0.1] * 6, HANG_UP)
    assert len(answer.body) == 6 * (32 << 10)


def test_a_large_body_waits_for_its_reader_and_that_is_no_silence(wire):
    megabyte = Random(1).randbytes(1 << 20)
    chunk = b"100000\r\n" + megabyte + b"\r\n"
    with wire.open(CHUNKED + b"\r\n", *[chunk] * 60, b"0\r\n\r\n") as response:
        time.sleep(0.7)
        assert wire.sent < 30 << 20
        chunks = list(response.chunks)
    assert b"".join(chunks) == megabyte * 60
    assert max(map(len, chunks)) <= 2 * CHUNK_SIZE


def test_the_bytes_before_a_cut_are_handed_over(wire):
    with wire.open(OK + SIZED[:-1], HANG_UP) as response:
        chunks = iter(response.chunks)
        assert next(chunks) == b"h"
        with pytest.raises(PageError):
            next(chunks)


def encoded(label, body):
    head = f"Content-Encoding: {label}\r\nContent-Length: {len(body)}\r\n\r\n"
    return OK + head.encode() + body


# Several chunks long, encoded or not.
TEXT = Random(1).randbytes(600_000).hex().encode()
PACKERS = {
    "gzip": lambda body: gzip.compress(body, 1),
    "deflate": lambda body: zlib.compress(body, 1),
    "br": lambda body: brotli.compress(body, quality=1),
    "zstd": zstandard.compress,
}
DECODABLE = {
    **{label: (label, pack) for label, pack in PACKERS.items()},
    "x-gzip": ("x-gzip", PACKERS["gzip"]),
    "bare deflate": ("deflate", lambda body: zlib.compress(body, 1, wbits=-15)),
    "gzip members": ("gzip", lambda body: gzip.compress(body[:9]) + gzip.compress(body[9:])),
    "padded gzip": ("gzip", lambda body: gzip.compress(body) + b"\r\n\0"),
    "zstd frames": ("zstd", lambda b: zstandard.compress(b[:9]) + zstandard.compress(b[9:])),
    "two codings": ("gzip, utf-8, zstd", lambda body: zstandard.compress(gzip.compress(body))),
    **{f"label {label}": (label, bytes) for label in ("identity", "none", "UTF-8", "")},
}


@pytest.mark.parametrize(("label", "pack"), DECODABLE.values(), ids=DECODABLE)
def test_a_content_coding_is_undone(wire, label, pack):
    with wire.open(encoded(label, pack(TEXT))) as response:
        chunks = list(response.chunks)
    assert b"".join(chunks) == TEXT
    assert len(chunks[0]) >= CHUNK_SIZE


@pytest.mark.parametrize("label", PACKERS)
def test_a_cut_or_false_coding_is_an_error_and_an_empty_body_is_not(wire, label):
    with pytest.raises(PageError, match="connection: the body is cut short"):
        wire.get(encoded(label, PACKERS[label](TEXT)[:-5]))
    with pytest.raises(PageError, match=f"decode: the body is not valid {label}"):
        wire.get(encoded(label, b"<!DOCTYPE html><title>Not encoded at all</title>" * 9))
    assert wire.get(encoded(label, b"")).body == b""


@pytest.mark.parametrize("label", ["compress", "dcb", "compress, gzip", "gzip," * 6])
def test_a_coding_that_cannot_be_undone_is_an_error(wire, label):
    with pytest.raises(PageError, match=r"decode: .* coding"):
        wire.get(encoded(label, ZIPPED))


@pytest.mark.parametrize("label", PACKERS)
def test_a_bomb_is_never_whole_in_memory(wire, label):
    size = 100 << 20
    with wire.open(encoded(label, PACKERS[label](bytes(size)))) as response:
        tracemalloc.start()
        try:
            assert sum(map(len, response.chunks)) == size
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert peak < size / 4
