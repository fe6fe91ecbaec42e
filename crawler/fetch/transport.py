"""A transport adapter for requests that sends through libcurl."""

import math
import os
import ssl
import threading
from functools import lru_cache
from itertools import starmap
from pathlib import Path
from typing import Any, NamedTuple

import pycurl
import requests
from requests.adapters import BaseAdapter
from requests.utils import DEFAULT_CA_BUNDLE_PATH

from crawler.config.model import Settings
from crawler.config.secrets import expand
from crawler.errors import PageError, SettingsError
from crawler.fetch.capacity import most_connections
from crawler.fetch.guard import Guard
from crawler.fetch.loop import CurlLoop
from crawler.fetch.retry import UNREACHABLE
from crawler.fetch.routes import Route, Routes
from crawler.fetch.transfer import Transfer
from crawler.urls import origin_of, target_of

_READ_SIZE = 128 << 10
# Each request brings its addresses, and libcurl goes through its whole cache after each.
_SECONDS_IN_DNS_CACHE = 2
# A name with no value keeps libcurl from adding that header by itself.
_NO_DEFAULT_HEADERS = [b"Accept:", b"Content-Type:", b"Expect:"]


class _TlsOptions(NamedTuple):
    """libcurl has each of these options twice: for the site, and for an https proxy."""

    file: int
    folder: int
    verify_peer: int
    verify_host: int


_SITE_TLS = _TlsOptions(pycurl.CAINFO, pycurl.CAPATH, pycurl.SSL_VERIFYPEER, pycurl.SSL_VERIFYHOST)
_PROXY_TLS = _TlsOptions(
    pycurl.PROXY_CAINFO,
    pycurl.PROXY_CAPATH,
    pycurl.PROXY_SSL_VERIFYPEER,
    pycurl.PROXY_SSL_VERIFYHOST,
)


class CurlAdapter(BaseAdapter):
    """Turns a prepared request into a libcurl transfer, which becomes the response's `raw`.

    Proxies, TLS and time limits come from the crawl's settings. Every body is streamed. The
    headers are in `raw.header_lines`, since the mapping of requests cannot keep repeats apart.
    """

    def __init__(self, settings: Settings, guard: Guard) -> None:
        super().__init__()
        self._routes = Routes(guard, settings.proxy and expand(settings.proxy, "proxy"))
        self._verify_tls = settings.verify_tls
        self._trusted = _trusted_certificates(settings)
        self._trusted_is_folder = Path(self._trusted).is_dir()
        self._timeout = settings.timeout
        self._deadline = settings.answer_deadline
        self._most_connections = most_connections(settings)
        self._loop: CurlLoop | None = None
        self._loop_lock = threading.Lock()

    def send(self, request: requests.PreparedRequest, *_: Any, **__: Any) -> requests.Response:
        url = str(request.url)
        origin = origin_of(url)
        route = self._routes.to(origin)
        curl = pycurl.Curl()
        self._set_connection(curl, origin, route)
        try:
            _set_request(curl, request, route)
        except ValueError:
            # The error itself may quote a secret.
            raise PageError("connection", "the request has a forbidden character") from None
        transfer = Transfer(self.open(), curl, route, self._timeout, self._deadline)
        try:
            transfer.start()
        except PageError as error:
            if error.kind in UNREACHABLE:
                # The host may have moved.
                self._routes.forget(origin)
            raise
        response = requests.Response()
        response.request = request
        response.url = url
        response.status_code = transfer.status
        response.raw = transfer
        return response

    def close(self) -> None:
        with self._loop_lock:
            if self._loop:
                self._loop.close()
                self._loop = None

    def open(self) -> CurlLoop:
        # Started late, because the process that makes an adapter has yet to fork.
        with self._loop_lock:
            if not self._loop:
                self._loop = CurlLoop(self._most_connections)
            return self._loop

    def _set_connection(self, curl: pycurl.Curl, origin: str, route: Route) -> None:
        curl.setopt(pycurl.URL, origin)
        # pycurl's own name would go to a proxy, and with any request that has none.
        curl.setopt(pycurl.USERAGENT, "")
        curl.setopt(pycurl.NOSIGNAL, True)
        curl.setopt(pycurl.BUFFERSIZE, _READ_SIZE)
        curl.setopt(pycurl.CONNECTTIMEOUT_MS, math.ceil(self._timeout * 1000))
        curl.setopt(pycurl.DNS_CACHE_TIMEOUT, _SECONDS_IN_DNS_CACHE)
        if route.lookups:
            curl.setopt(pycurl.RESOLVE, route.lookups)
        if origin.startswith("https:"):
            self._set_tls(curl, _SITE_TLS)
        # The empty strings keep libcurl from reading the environment by its own rules.
        proxy = route.proxy
        if not proxy:
            curl.setopt(pycurl.PROXY, "")
            return
        curl.setopt(pycurl.PROXY, proxy.url)
        curl.setopt(pycurl.NOPROXY, "")
        if proxy.user:
            curl.setopt(pycurl.PROXYUSERNAME, proxy.user)
            curl.setopt(pycurl.PROXYPASSWORD, proxy.password)
        if proxy.scheme == "https":
            self._set_tls(curl, _PROXY_TLS)

    def _set_tls(self, curl: pycurl.Curl, options: _TlsOptions) -> None:
        # Trust nothing that libcurl was built with. With no folder, it also loads a file only once.
        curl.unsetopt(options.file)
        curl.unsetopt(options.folder)
        if not self._verify_tls:
            curl.setopt(options.verify_peer, False)
            curl.setopt(options.verify_host, False)
        elif self._trusted_is_folder:
            curl.setopt(options.folder, os.fsencode(self._trusted))
        else:
            curl.setopt(options.file, os.fsencode(self._trusted))


def _trusted_certificates(settings: Settings) -> str:
    """The path of their file or folder."""
    if not settings.ca_bundle:
        from_environment = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("SSL_CERT_FILE")
        return from_environment or DEFAULT_CA_BUNDLE_PATH
    if settings.verify_tls and not Path(settings.ca_bundle).is_dir():
        # libcurl would find a bad file only at each request.
        try:
            ssl.create_default_context(cafile=settings.ca_bundle)
        except OSError as error:
            raise SettingsError(f"ca_bundle: {settings.ca_bundle}: {error.strerror}") from None
    return settings.ca_bundle


def _set_request(curl: pycurl.Curl, request: requests.PreparedRequest, route: Route) -> None:
    """Raises ValueError if the target or a header cannot be sent."""
    target = str(request.url).replace(" ", "%20")
    # Only an HTTP proxy that opens no tunnel is sent the whole URL.
    is_forwarded = route.proxy and route.proxy.is_http and target.startswith("http:")
    if not is_forwarded:
        target = target_of(target)
    # Unlike a path in the URL option, this goes out byte for byte.
    curl.setopt(pycurl.REQUEST_TARGET, _one_line(target))

    lines = list(starmap(_header_line, request.headers.items()))
    curl.setopt(pycurl.HTTPHEADER, lines + _NO_DEFAULT_HEADERS)

    if request.method == "HEAD":
        curl.setopt(pycurl.NOBODY, True)
    elif request.method != "GET":
        curl.setopt(pycurl.CUSTOMREQUEST, request.method)
        curl.setopt(pycurl.POSTFIELDS, request.body or b"")
        # libcurl sends a request again if a reused connection dies, and this one may have acted.
        curl.setopt(pycurl.FRESH_CONNECT, True)


@lru_cache(maxsize=64)
def _header_line(name: str, value: str) -> bytes:
    # The semicolon is libcurl's way to write an empty header.
    return _one_line(f"{name}: {value}" if value else f"{name};")


def _one_line(text: str) -> bytes:
    if "\r" in text or "\n" in text:
        raise ValueError("a line break")
    return text.encode("latin-1")
