"""Fetches over HTTP, with a requests session."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import requests
from requests.structures import CaseInsensitiveDict

from crawler.config.model import Settings
from crawler.decoding import decoded
from crawler.errors import PageError
from crawler.fetch.base import Request, Response
from crawler.fetch.guard import Guard
from crawler.fetch.transfer import Transfer
from crawler.fetch.transport import CurlAdapter

# Reading this much is cheaper than a new connection.
_MOST_DRAINED = 32 << 10


class _Session(requests.Session):
    """A session that leaves redirects to the crawl, and takes nothing from the environment."""

    def __init__(self, adapter: CurlAdapter) -> None:
        super().__init__()
        self.trust_env = False
        self.mount("http://", adapter)
        self.mount("https://", adapter)

    def resolve_redirects(self, *_: Any, **__: Any) -> Any:
        # Even when it follows none, requests would read a redirect's whole body into memory.
        return iter(())


class HttpFetcher:
    """Owns a process's session, and through it all its connections. Many threads may call it."""

    def __init__(self, settings: Settings, guard: Guard) -> None:
        self._adapter = CurlAdapter(settings, guard)
        self._session = _Session(self._adapter)

    def open(self) -> None:
        """Start its thread now. By the first request, the system may have none left."""
        self._adapter.open()

    def __call__(self, request: Request) -> Response:
        # Filled in directly, since `prepare` would rewrite the escapes in the URL.
        prepared = requests.PreparedRequest()
        prepared.method = request.method
        prepared.url = request.url
        prepared.headers = CaseInsensitiveDict(request.headers)
        prepared.body = request.body
        try:
            received = self._session.send(prepared, stream=True, proxies={})
        except requests.RequestException as error:
            # libcurl's own failures are PageErrors already.
            raise PageError("connection", str(error)) from None

        transfer: Transfer = received.raw
        response = Response(
            received.status_code,
            header_lines=transfer.header_lines,
            first_byte_seconds=transfer.first_byte_seconds,
        )
        if "set-cookie" in response.headers:
            response.cookies = response.headers["set-cookie"].split("\n")
        chunks: Iterator[bytes] = iter(transfer.read, b"")
        if "content-encoding" in response.headers:
            chunks = decoded(chunks, response.headers["content-encoding"])
        response.body = chunks
        response.close = partial(_close, transfer, response.headers.get("content-length", ""))
        return response

    def close(self) -> None:
        """Leave no thread and no connection, so that the process may fork. It can be used again."""
        self._session.close()


def _close(transfer: Transfer, content_length: str) -> None:
    """Stop the transfer, unless its body is so short that the connection is worth the wait."""
    if transfer.has_ended:
        return
    with suppress(ValueError, PageError):
        if int(content_length) <= _MOST_DRAINED:
            transfer.read()
    transfer.close()
