"""Reads response headers as a browser does.

http.client hands them to the e-mail parser, which takes a fifth of a request's CPU time and, at
a line that it dislikes, drops all the headers that follow. A browser skips just that line.
"""

import http.client
from typing import Any

_MOST_BYTES = 256 << 10


def _parse_headers(stream: Any, _class: Any = http.client.HTTPMessage) -> Any:
    fields: list[list[str]] = []
    room = _MOST_BYTES
    while (line := stream.readline(room)) not in (b"\r\n", b"\n"):
        room -= len(line)
        if not line.endswith(b"\n"):
            raise http.client.HTTPException("the headers are cut short, or over 256 kB")
        text = line.decode("latin-1").replace("\r", " ")
        if text[0] in " \t" and fields:
            fields[-1][1] += " " + text.strip(" \t\n")
        elif (field := text.partition(":"))[1]:
            fields.append([field[0].rstrip(), field[2].strip(" \t\n")])
    message = _class()
    for name, value in fields:
        message.set_raw(name, value)
    return message


def install() -> None:
    """For a worker process only: http.client has no hook for this but its module attribute."""
    http.client.parse_headers = _parse_headers  # type: ignore[assignment]
