"""A server's answer, with its head read as a browser reads it.

http.client hands the head to the e-mail parser, which is slow and, at a line that it dislikes,
drops all the headers that follow. A browser skips just that line. The body is http.client's job.
"""

import http.client
import re
from io import BufferedReader
from typing import Any

from crawler.fetch.base import Fields

_MOST_BYTES = 256 << 10
_END = re.compile(rb"\n\r?\n")
_STATUS_LINE = re.compile(r"HTTP/(1\.\d|0\.9) +([1-9]\d\d)(?!\S)")
_FOLD = re.compile(r"\n[ \t]+")
_LENGTH = re.compile(r"(\d{1,18})(?:, *\1)*", re.ASCII)


def _read_head(stream: BufferedReader) -> str:
    head = bytearray()
    while arrived := stream.peek():
        before = len(head)
        head += arrived
        if end := _END.search(head, max(0, before - 2)):
            stream.read(end.end() - before)
            return head[: end.start() + 1].decode("latin-1")
        if len(head) > _MOST_BYTES:
            raise http.client.HTTPException("the headers are over 256 kB")
        stream.read(len(arrived))
    raise http.client.HTTPException("the headers are cut short" if head else "closed, no answer")


def _fields(head: str) -> Fields:
    """Repeats are joined by commas, but cookies by line breaks."""
    head = _FOLD.sub(" ", head.replace("\r\n", "\n").replace("\r", " ").replace("\0", " "))
    fields = Fields()
    repeats: dict[str, list[str]] = {}
    for line in head.split("\n")[1:]:
        name, colon, value = line.partition(":")
        if colon:
            name, value = name.rstrip().lower(), value.strip(" \t")
            if name not in fields:
                fields[name] = value
            elif name != "location":
                repeats.setdefault(name, [fields[name]]).append(value)
    for name, values in repeats.items():
        fields[name] = ("\n" if name == "set-cookie" else ", ").join(values)
    return fields


class Answer(http.client.HTTPResponse):
    """Has just what urllib3's pool needs of a response, which costs far less than its own."""

    headers: Any
    version_string = ""
    # The pool sets these.
    _connection: Any = None
    _pool: Any = None

    def read_head(self, method: str) -> None:
        self.status = 100
        while self.status < 200:
            head = _read_head(self.fp)
            if not (line := _STATUS_LINE.match(head)):
                raise http.client.HTTPException("the answer is not HTTP")
            version, self.status = line[1], int(line[2])
        self.headers = fields = _fields(head)
        self.chunked, self.chunk_left, self.length = False, None, None
        if method == "HEAD" or self.status in (204, 304):
            self.length = 0
        elif "chunked" in fields.get("transfer-encoding", "").lower():
            self.chunked = True
        elif length := _LENGTH.fullmatch(fields.get("content-length", "")):
            self.length = int(length[1])
        elif "," in fields.get("content-length", ""):
            raise http.client.HTTPException("the answer gives two different lengths")
        wish = fields.get("connection", "").lower()
        stays_open = "close" not in wish if version == "1.1" else "keep-alive" in wish
        self.will_close = not stays_open or (self.length is None and not self.chunked)

    def _read_next_chunk_size(self) -> int:
        # http.client would take -1 to mean all that the server cares to send, in one piece.
        size: int = super()._read_next_chunk_size()  # type: ignore[misc]
        if size < 0:
            raise http.client.HTTPException("a chunk has a negative size")
        return size

    @property
    def length_remaining(self) -> int | None:
        return self.length

    def release_conn(self) -> None:
        """Give the connection back to the pool; closed, unless the whole body was read."""
        connection, self._connection = self._connection, None
        if connection:
            is_whole = self.length == 0 or (self.chunked and self.isclosed())
            if self.will_close or not is_whole:
                connection.close()
            self.close()
            self._pool._put_conn(connection)
