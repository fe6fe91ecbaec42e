"""Generated sites on loopback: one site of any size, or a whole web of them.

Run as `python -m benchmarks.server '{"pages": 1000}'`. It prints its port, and answers
/__stats with what it has seen.
"""

import asyncio
import json
import random
import resource
import socket
import sys
import time
from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Any

_WORDS = ["harbour", "lantern", "meadow", "quartz", "signal", "timber", "violet", "walnut"]
_SHELL = b'<!DOCTYPE html><title>App</title><div id="app"></div><script src="/app.js"></script>'
_APP = b"""fetch("/data" + location.pathname)
  .then((answer) => answer.json())
  .then((page) => { document.getElementById("app").innerHTML = page.markup; });"""


@dataclass(frozen=True)
class Shape:
    pages: int = 1000
    links: int = 20
    size: int = 7000
    # The least and the most seconds for an answer.
    latency: tuple[float, float] = (0, 0)
    # With faults, some pages are missing, moved or dead, and some fail at first.
    faults: bool = False
    # With several hosts, one in twenty is dead or hangs.
    hosts: int = 1
    count_hits: bool = False
    # Each page is an empty shell, which a script fills from JSON.
    drawn: bool = False


def address_of(host: int) -> str:
    return f"127.{bool(host):d}.{host // 250}.{host % 250 + 1}"


def page_path(number: int) -> str:
    return f"/p/{number % 97}/{number}.html" if number else "/"


def page(shape: Shape, number: int, host: int = 0, port: int = 0) -> bytes:
    """The first links make a tree over all pages; the others go anywhere."""
    branches = min(5, shape.links)
    mixed = number * 2654435761 + host * 40503
    targets = [(number * branches + 1 + n) % shape.pages for n in range(branches)]
    targets += [(mixed * (2 * n + 3) >> 7) % shape.pages for n in range(shape.links - branches)]
    hrefs = [page_path(target) for target in targets]
    if shape.hosts > 1:
        others = [(mixed * (2 * n + 5) >> 9) % shape.hosts for n in range(3)]
        hrefs[-3:] = [f"http://{address_of(other)}:{port}/" for other in others]
    links = "".join(f'<li><a href="{href}">{_WORDS[n % 8]} {n}</a>' for n, href in enumerate(hrefs))
    head = f"<!DOCTYPE html><title>Page {number}</title><h1>Page {number}</h1><ul>{links}</ul>"
    paragraph = f"<p>{' '.join(_WORDS * 6)} {number}</p>\n"
    return (head + paragraph * ((shape.size - len(head)) // len(paragraph))).encode()


class Web:
    def __init__(self, shape: Shape) -> None:
        self.shape, self.port = shape, 0
        self.hits: Counter[str] = Counter()
        self.in_flight: Counter[int] = Counter()
        self.stats = {"requests": 0.0, "most_in_flight": 0.0, "first_at": 0.0, "pages": 0.0}
        self.random = random.Random(1)

    def answer(self, host: int, path: str) -> tuple[int, str, bytes] | None:
        """Status, extra headers and body; None to drop the connection."""
        name = path.rpartition("/")[2].removesuffix(".html") or "0"
        if path == "/app.js":
            return 200, "Content-Type: text/javascript\r\n", _APP
        if not name.isdigit():
            return 404, "", b""
        number = int(name)
        if self.shape.drawn and path.startswith("/data/"):
            data = json.dumps({"markup": page(self.shape, number).decode()})
            return 200, "Content-Type: application/json\r\n", data.encode()
        if self.shape.drawn:
            return 200, "", _SHELL
        fault = number % 101 if self.shape.faults and number else 0
        if fault == 7:
            return 404, "", b""
        if fault == 8:
            return 301, f"Location: {page_path(number // 2)}\r\n", b""
        if fault == 9 and number % 7 == 0:
            return 500, "", b""
        if fault in (10, 11) and self.hits[path] == 1:
            return (503, "", b"") if fault == 10 else None
        return 200, "", page(self.shape, number, host, self.port)


class Connection(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self, web: Web, host: int) -> None:
        self._web, self._host = web, host
        self._received = b""
        self._busy = False

    def connection_made(self, transport: Any) -> None:
        self.transport = transport

    def connection_lost(self, exc: Exception | None) -> None:
        self._set_busy(False)

    def _set_busy(self, busy: bool) -> None:
        web = self._web
        web.in_flight[self._host] += busy - self._busy
        web.stats["most_in_flight"] = max(web.stats["most_in_flight"], web.in_flight[self._host])
        self._busy = busy

    def data_received(self, data: bytes) -> None:
        self._received += data
        if not self._received.endswith(b"\r\n\r\n"):
            return
        method, path, _ = self._received.decode("latin-1").split(" ", 2)
        self._received, web = b"", self._web
        if path == "/__stats":
            self._send((200, "", json.dumps(web.stats | {"hits": web.hits}).encode()))
            web.stats["first_at"] = 0
            return
        web.stats["requests"] += 1
        web.stats["first_at"] = web.stats["first_at"] or time.time()
        if web.shape.count_hits and method == "GET":
            web.hits[path] += 1
        self._set_busy(True)
        if self._host % 40 == 19:
            return
        answer = web.answer(self._host, path)
        if wait := web.random.uniform(*web.shape.latency):
            asyncio.get_running_loop().call_later(wait, self._send, answer, method)
        else:
            self._send(answer, method)

    def _send(self, answer: tuple[int, str, bytes] | None, method: str = "GET") -> None:
        self._set_busy(False)
        if answer is None or self.transport.is_closing():
            self.transport.abort()
            return
        status, headers, body = answer
        self._web.stats["pages"] += body.startswith(b"<")
        if "Content-Type" not in headers:
            headers += "Content-Type: text/html; charset=utf-8\r\n"
        head = f"HTTP/1.1 {status} X\r\nContent-Length: {len(body)}\r\n{headers}\r\n"
        self.transport.write(head.encode() + (body if method == "GET" else b""))


async def serve(shape: Shape) -> None:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    if shape.hosts > 1:
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    web = Web(shape)
    for host in range(shape.hosts):
        if host % 40 != 39:
            listener = socket.create_server((address_of(host), web.port), backlog=1024)
            web.port = listener.getsockname()[1]
            await asyncio.get_running_loop().create_server(
                partial(Connection, web, host), sock=listener, backlog=1024
            )
    print(web.port, flush=True)
    # It ends with whoever started it.
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(serve(Shape(**json.loads(sys.argv[1]))))
