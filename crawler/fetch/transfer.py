"""One request in flight: what libcurl receives, handed to the thread that waits for it."""

import errno
import os
import re
import socket
import time
from collections import deque
from queue import Empty, SimpleQueue
from typing import Any

import pycurl

from crawler.decoding import CHUNK_SIZE
from crawler.errors import CrawlerError, PageError
from crawler.fetch.loop import CurlLoop
from crawler.fetch.routes import Route

# A body that keeps up this many bytes a second is large, not dripping.
_HONEST_RATE = 32 << 10
_END_OF_HEAD = (b"\r\n", b"\n")
# pycurl cannot be asked for the status in a callback. A 1xx head is followed by the real one.
_FINAL_STATUS = re.compile(rb"HTTP/\S+\s+([2-9]\d\d)")
# libcurl has checked each line, and unfolded those that were continued.
_HEADER_LINE = re.compile(r"\n([^:\s]+)[ \t]*:([^\r\n]*)")
# libcurl's CURLE_PROXY, for which pycurl has no name.
_E_PROXY = 97
_ERROR_KINDS = {
    pycurl.E_COULDNT_RESOLVE_HOST: "dns",
    pycurl.E_COULDNT_RESOLVE_PROXY: "proxy",
    _E_PROXY: "proxy",
    pycurl.E_PEER_FAILED_VERIFICATION: "certificate",
    pycurl.E_SSL_CACERT_BADFILE: "certificate",
    pycurl.E_SSL_CONNECT_ERROR: "tls",
    pycurl.E_OPERATION_TIMEDOUT: "timeout",
    pycurl.E_BAD_CONTENT_ENCODING: "decode",
}


class Transfer:
    """The head and the body of one answer, and the clocks that end the wait for them.

    The methods named `_on_...` run in the loop's thread. They put the head, and then each chunk of
    the body, in a queue for the reader. libcurl is paused until the reader has taken a chunk.
    """

    def __init__(
        self, loop: CurlLoop, curl: pycurl.Curl, route: Route, timeout: float, deadline: float
    ) -> None:
        self.status = 0
        self.header_lines: list[tuple[str, str]] = []
        self.first_byte_seconds: float | None = None
        self._loop = loop
        self._curl = curl
        self._route = route
        self._timeout = timeout
        self._deadline = deadline
        self._started_at = time.monotonic()
        # None until there is a connection. libcurl itself limits the wait for that.
        self._heard_at: float | None = None
        self._head: list[bytes] = []
        self._chunk = bytearray()
        self._received = 0
        self._socket_error: int | None = None
        # The head, the chunks of the body, and then an empty chunk or an error.
        self._arrived: deque[bytes | Exception] = deque()
        self._wake_ups: SimpleQueue[None] = SimpleQueue()
        self.has_ended = False
        curl.setopt(pycurl.OPENSOCKETFUNCTION, self._on_open_socket)
        curl.setopt(pycurl.PREREQFUNCTION, self._on_connected)
        curl.setopt(pycurl.HEADERFUNCTION, self._on_header_line)
        curl.setopt(pycurl.WRITEFUNCTION, self._on_data)

    def start(self) -> None:
        """Send the request, and wait for the head of the answer."""
        self._loop.start(self._curl, self._on_end)
        self.header_lines = _HEADER_LINE.findall(self._take().decode("latin-1"))

    def read(self) -> bytes:
        """The next chunk of the body, still encoded. Empty at the end."""
        chunk = self._take()
        if not self.has_ended:
            # The pause was ours, so it does not count as silence.
            self._heard_at = time.monotonic()
            self._loop.resume(self._curl)
        return chunk

    def close(self) -> None:
        if not self.has_ended:
            self._loop.cancel(self._curl)

    def _take(self) -> bytes:
        while not self._arrived:
            try:
                self._wake_ups.get(timeout=self._seconds_left())
            except Empty:
                continue
        # The end stays in the queue, for whoever reads on.
        first = self._arrived[0]
        if isinstance(first, Exception):
            raise first
        if first:
            self._arrived.popleft()
        return first

    def _wake_reader(self) -> None:
        self._wake_ups.put(None)

    def _seconds_left(self) -> float:
        """How long to wait before looking at the clocks again. Raises if one has run out."""
        now = time.monotonic()
        to_deadline = self._started_at + self._deadline + self._received / _HONEST_RATE - now
        to_timeout = (self._heard_at or now) + self._timeout - now
        if to_deadline > 0 and to_timeout > 0:
            return min(to_deadline, to_timeout)
        self._loop.cancel(self._curl, distrust_connection=True)
        if to_timeout <= 0:
            raise PageError("timeout", "timed out")
        raise PageError("deadline", f"no complete answer in {self._deadline:g} s")

    def _on_open_socket(self, _purpose: int, wanted: Any) -> socket.socket | int:
        # libcurl was given the vetted addresses. This holds even if it looks the name up again.
        if wanted.addr[0] not in self._route.addresses:
            return pycurl.SOCKET_BAD
        try:
            return socket.socket(wanted.family, wanted.socktype, wanted.protocol)
        except OSError as error:
            self._socket_error = error.errno
            return pycurl.SOCKET_BAD

    def _on_connected(self, *_addresses: object) -> int:
        self._heard_at = time.monotonic()
        return pycurl.PREREQFUNC_OK

    def _on_header_line(self, line: bytes) -> None:
        # Before there is a connection, the lines are a proxy's. After the head, they are trailers.
        if self._heard_at is None or self.status:
            return
        self._heard_at = time.monotonic()
        if self.first_byte_seconds is None:
            self.first_byte_seconds = self._heard_at - self._started_at
        if line not in _END_OF_HEAD:
            self._head.append(line)
            return
        head = b"".join(self._head)
        self._head.clear()
        final = _FINAL_STATUS.match(head)
        if final:
            self.status = int(final[1])
            self._arrived.append(head)
            # Most bodies come with their head. Waking the reader once for both saves much CPU.
            self._loop.call_soon(self._wake_reader)

    def _on_data(self, data: bytes) -> int | None:
        self._heard_at = time.monotonic()
        if len(self._chunk) >= CHUNK_SIZE:
            self._hand_over_chunk()
            self._wake_reader()
            # libcurl brings the same data again when it is resumed.
            return pycurl.WRITEFUNC_PAUSE
        self._chunk += data
        self._received += len(data)
        return None

    def _hand_over_chunk(self) -> None:
        if self._chunk and self.status:
            self._arrived.append(bytes(self._chunk))
        self._chunk.clear()

    def _on_end(self, code: int, message: str) -> None:
        self.has_ended = True
        # Even after a failure: a download goes on later from the last byte that came.
        self._hand_over_chunk()
        if code != pycurl.E_OK:
            self._arrived.append(self._failure(code, message))
        elif not self.status:
            self._arrived.append(PageError("connection", "the headers are cut short"))
        else:
            self._arrived.append(b"")
        self._wake_reader()

    def _failure(self, code: int, message: str) -> Exception:
        if self._socket_error in (errno.EMFILE, errno.ENFILE):
            # That is no fault of the host's or of the page's.
            return CrawlerError("too many files are open. Lower --max-connections, then resume")
        kind = _ERROR_KINDS.get(code, "connection")
        if code == pycurl.E_COULDNT_CONNECT:
            kind = "connect"
            number = self._socket_error or self._curl.getinfo(pycurl.OS_ERRNO)
            if number:
                message = os.strerror(number)
        elif code == pycurl.E_OPERATION_TIMEDOUT:
            message = "timed out"
            if not self._curl.getinfo(pycurl.CONNECT_TIME):
                kind = "connect"
        failed_at_proxy = self._route.proxy and self._heard_at is None
        if failed_at_proxy and kind in ("connect", "connection"):
            kind = "proxy"
        return PageError(kind, message[:200])
