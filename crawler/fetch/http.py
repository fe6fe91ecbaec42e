"""Fetches over HTTP with requests."""

import os
import ssl
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from http.client import HTTPException
from typing import Any

import requests
import urllib3
from urllib3.exceptions import (
    ConnectTimeoutError,
    DecodeError,
    HTTPError,
    InsecureRequestWarning,
    NameResolutionError,
    NewConnectionError,
    ProxyError,
    ReadTimeoutError,
)

from crawler.config.model import Settings
from crawler.config.secrets import expand
from crawler.errors import PageError, SettingsError
from crawler.fetch.adapter import Adapter, SocketTimeout, proxy_url, tls_context
from crawler.fetch.answer import Answer
from crawler.fetch.base import Request, Response
from crawler.fetch.connection import sending
from crawler.fetch.guard import Guard
from crawler.fetch.watchdog import Watch, Watchdog

_CHUNK = 256 << 10
# Reading this much is cheaper than a new connection.
_MOST_DRAINED = 32 << 10
# A body that keeps up this many bytes a second is large, not dripping.
_HONEST_RATE = 32 << 10
_FAILURES = (requests.RequestException, HTTPError, HTTPException, OSError, ValueError)
_KINDS: dict[type[BaseException], str] = {
    ssl.SSLCertVerificationError: "certificate",
    ProxyError: "proxy",
    NameResolutionError: "dns",
    NewConnectionError: "connect",
    ConnectTimeoutError: "connect",
    ReadTimeoutError: "timeout",
    TimeoutError: "timeout",
    DecodeError: "decode",
    ssl.SSLError: "tls",
}


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        # urllib3 wraps some errors without chaining them.
        wrapped = next((part for part in error.args if isinstance(part, BaseException)), None)
        error = error.__cause__ or error.__context__ or wrapped


def _page_error(error: BaseException) -> PageError:
    causes = list(_causes(error))
    kinds = (kind for known, kind in _KINDS.items() if any(isinstance(c, known) for c in causes))
    kind = next(kinds, "connection")
    root = causes[-1]
    message = getattr(root, "verify_message", None) or getattr(root, "strerror", None) or str(root)
    return PageError(kind, message[:200] or type(root).__name__)


def _decoder(answer: Answer) -> urllib3.HTTPResponse:
    headers = {"content-encoding": answer.headers["content-encoding"]}
    return urllib3.HTTPResponse(answer, headers, preload_content=False, auto_close=False)


def _stops_midstream(raw: urllib3.HTTPResponse) -> bool:
    """urllib3 takes a gzip or brotli stream that just stops for a whole one."""
    decoder: Any = raw._decoder
    stream = getattr(decoder, "_obj", None)
    # A state other than 0 means that a gzip member has ended.
    if stream is None or not raw.tell() or vars(decoder).get("_state"):
        return False
    return not (stream.is_finished() if hasattr(stream, "is_finished") else stream.eof)


class HttpFetcher:
    def __init__(self, settings: Settings, guard: Guard) -> None:
        proxy = settings.proxy and proxy_url(expand(settings.proxy, "proxy"))
        if settings.ca_bundle:
            try:
                tls_context(settings, settings.ca_bundle)
            except OSError as error:
                raise SettingsError(f"ca_bundle: {settings.ca_bundle}: {error.strerror}") from None
        if not settings.verify_tls:
            warnings.simplefilter("ignore", InsecureRequestWarning)
        from_environment = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("SSL_CERT_FILE")
        self._adapter = Adapter(settings, guard, proxy, settings.ca_bundle or from_environment)
        self._guard = guard
        self._timeout = SocketTimeout(settings.timeout)
        self._deadline = settings.deadline or 4 * settings.timeout
        self._watchdog = Watchdog()

    def __call__(self, request: Request) -> Response:
        # Filled in by hand, since `prepare` would rewrite the URL.
        prepared = requests.PreparedRequest.__new__(requests.PreparedRequest)
        vars(prepared).update(
            method=request.method, url=request.url, headers=request.headers, body=request.body
        )
        watch = self._watchdog.watch(self._deadline)
        sending.url, sending.watch, sending.guard = request.url, watch, self._guard
        try:
            raw = self._adapter.send(prepared, stream=True, timeout=self._timeout).raw  # type: ignore[arg-type]
        except BaseException as error:
            self._watchdog.release(watch)
            raise self._failure(error, watch) if isinstance(error, _FAILURES) else error from None

        if watch.expired:
            self._release(raw, watch)
            raise self._failure(TimeoutError(), watch)
        cookies = raw.headers["set-cookie"].split("\n") if "set-cookie" in raw.headers else []
        close = partial(self._close, raw, watch)
        return Response(raw.status, raw.headers, self._chunks(raw, watch), cookies, close)

    def _release(self, answer: Answer, watch: Watch) -> None:
        # In this order: a connection that is back in the pool is no longer ours to shut.
        self._watchdog.release(watch)
        answer.release_conn()

    def _close(self, answer: Answer, watch: Watch) -> None:
        if not answer.isclosed() and 0 < (answer.length_remaining or 0) <= _MOST_DRAINED:
            with suppress(*_FAILURES):
                answer.read()
        self._release(answer, watch)

    def _chunks(self, answer: Answer, watch: Watch) -> Iterator[bytes]:
        decoder = _decoder(answer) if "content-encoding" in answer.headers else None
        try:
            while chunk := (decoder or answer).read(_CHUNK):
                watch.deadline += len(chunk) / _HONEST_RATE
                if answer.isclosed():
                    self._release(answer, watch)
                yield chunk
        except _FAILURES as error:
            answer.will_close = True
            raise self._failure(error, watch) from None
        self._release(answer, watch)
        if watch.expired:
            raise self._failure(TimeoutError(), watch)
        if answer.length_remaining or (decoder and _stops_midstream(decoder)):
            raise PageError("connection", "the body is cut short")

    def _failure(self, error: BaseException, watch: Watch) -> PageError:
        if watch.expired:
            return PageError("deadline", f"no complete answer in {self._deadline:g} s")
        return _page_error(error)

    def close(self) -> None:
        """Leave no thread and no connection, so that the process may fork. It can be used again."""
        self._watchdog.stop()
        self._adapter.close()
