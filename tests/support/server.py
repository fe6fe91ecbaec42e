"""A real HTTP server on loopback whose answers a test scripts."""

import gzip
import socket
import struct
import threading
import time
import zlib
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import brotli

PACKERS = {
    "gzip": ("gzip", gzip.compress),
    "gzip-file": (None, gzip.compress),
    "deflate": ("deflate", zlib.compress),
    "raw-deflate": ("deflate", lambda body: zlib.compress(body, wbits=-15)),
    "br": ("br", brotli.compress),
}


def links(*hrefs):
    return "".join(f'<a href="{href}">link</a>\n' for href in hrefs)


def redirect(location, status=302, **headers):
    return {"status": status, "headers": {"Location": location, **headers}}


def typed(content_type, body="", **headers):
    return {"headers": {"Content-Type": content_type, **headers}, "body": body}


@dataclass
class Seen:
    method: str
    target: str
    headers: object
    at: float
    in_flight: int
    status: int | None = None


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        self.server.site.sockets.add(self.connection)
        with suppress(OSError):
            super().handle()

    def do_GET(self):
        site = self.server.site
        self.target = self.requestline.split(" ")[1]
        with site.lock:
            site.in_flight += 1
            site.hits[self.target] += self.command == "GET"
            seen = Seen(self.command, self.target, self.headers, time.monotonic(), site.in_flight)
            site.seen.append(seen)
            turn = site.hits[self.target]
        try:
            answer = self.choose(site.routes.get(self.target, site.otherwise), turn)
            if answer:
                time.sleep(answer.get("delay", 0))
        finally:
            with site.lock:
                site.in_flight -= 1
        if answer is None:
            self.close_connection = True
        else:
            seen.status = answer.get("status", 200)
            self.send(answer)

    do_HEAD = do_GET

    def do_POST(self):
        sent = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.form = dict(parse_qsl(sent))
        self.do_GET()

    def choose(self, route, turn):
        """A route is a body, a dict, successive answers, or a function that gives one."""
        if isinstance(route, list):
            return self.choose(route[min(turn, len(route)) - 1], turn)
        if callable(route):
            return self.choose(route(self), turn)
        if isinstance(route, str | bytes):
            return {"body": route}
        gate = route and route.get("needs_cookie")
        if gate and gate["cookie"] not in self.headers.get("Cookie", ""):
            return gate["otherwise"]
        return route if route is None else {"body": "", **route}

    def send(self, answer):
        fill = self.server.site.fill
        headers = {"Content-Type": "text/html; charset=utf-8", **answer.get("headers", {})}
        body = answer.get("body", b"")
        if isinstance(body, str):
            body = fill(body).encode(answer.get("charset", "utf-8"))
        if "compress" in answer:
            headers["Content-Encoding"], pack = PACKERS[answer["compress"]]
            body = pack(body)
        if answer.get("chunked"):
            headers["Transfer-Encoding"] = "chunked"
            parts = [body[start : start + 9] for start in range(0, len(body), 9)]
            body = b"".join(b"%x\r\n%b\r\n" % (len(part), part) for part in [*parts, b""])
        else:
            headers.setdefault("Content-Length", len(body))
        lines = [f"{name}: {fill(str(v))}\r\n" for name, v in headers.items() if v is not None]
        head = f"HTTP/1.1 {answer.get('status', 200)} X\r\n{''.join(lines)}\r\n".encode()
        self.wfile.write(head + (b"" if self.command == "HEAD" else body))
        self.close_connection = answer.get("close", False)

    def reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.connection.close()


class Listener(ThreadingHTTPServer):
    request_queue_size = 256


class Site:
    def __init__(self, routes=None, otherwise=None, tls=None):
        self.routes = routes or {}
        self.otherwise = otherwise or {"status": 404}
        self.other = ""
        self.lock = threading.Lock()
        self.hits, self.seen, self.sockets = Counter(), [], set()
        self.in_flight = self.port = 0
        self._tls = tls
        self.start()
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.url = self.origin + "/"

    def start(self):
        self._listener = Listener(("127.0.0.1", self.port), Handler)
        self._listener.site, self.port = self, self._listener.server_port
        if self._tls:
            self._listener.socket = self._tls.wrap_socket(self._listener.socket, server_side=True)
        threading.Thread(target=self._listener.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        self._listener.shutdown()
        self._listener.server_close()
        for connection in list(self.sockets):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def fill(self, text):
        return text.replace("{origin}", self.origin).replace("{other}", self.other)

    @property
    def fetched(self):
        return {target for target, hits in self.hits.items() if hits} - {"/robots.txt"}

    @property
    def most_in_flight(self):
        return max(seen.in_flight for seen in self.seen)

    @property
    def gaps(self):
        return [b.at - a.at for a, b in zip(self.seen, self.seen[1:], strict=False)]


def fan(count, **answer):
    """Routes for a start page that links to so many others."""
    pages = {f"/{n}": {"body": f"<title>Page {n}</title>", **answer} for n in range(count)}
    return {"/": links(*pages), **pages}


def tree(count):
    """Routes for so many pages, each with its own text and up to ten children."""

    def page(number):
        children = range(10 * number + 1, min(10 * number + 11, count))
        return f"<title>Page {number}</title>" + links(*(f"/p{child}" for child in children))

    return {f"/p{number}" if number else "/": page(number) for number in range(count)}
