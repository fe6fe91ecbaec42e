"""The requests adapter: a pool of connections for each origin, with its proxy and TLS."""

import ssl
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.request import getproxies

import requests
from requests.adapters import HTTPAdapter
from requests.utils import DEFAULT_CA_BUNDLE_PATH, should_bypass_proxies
from urllib3 import HTTPConnectionPool, PoolManager, Timeout
from urllib3._collections import RecentlyUsedContainer
from urllib3.util import create_urllib3_context

from crawler.config.model import Settings
from crawler.errors import SettingsError
from crawler.fetch.connection import Connection, SecureConnection
from crawler.fetch.guard import Guard
from crawler.urls import host_of, normalize, origin_of


def proxy_url(typed: str) -> str:
    """The message leaves the address out, since it may hold a password."""
    url = typed if "://" in typed else f"http://{typed}"
    if not normalize(url) or "@" in "".join(url.split("/", 3)[3:]):
        raise SettingsError("the proxy should be an http:// or https:// URL")
    return url


def tls_context(settings: Settings, ca_bundle: str | None) -> ssl.SSLContext:
    if not settings.verify_tls:
        return create_urllib3_context(cert_reqs=ssl.CERT_NONE)
    context = create_urllib3_context()
    trusted = ca_bundle or DEFAULT_CA_BUNDLE_PATH
    context.load_verify_locations(*((None, trusted) if Path(trusted).is_dir() else (trusted,)))
    return context


class SocketTimeout(Timeout):
    """One limit on each wait. It keeps no clock, so it needs no copy for each request."""

    def __init__(self, seconds: float) -> None:
        super().__init__(connect=seconds, read=seconds)

    def clone(self) -> Timeout:
        return self

    def start_connect(self) -> float:
        return 0


class Adapter(HTTPAdapter):
    """Does once for each origin what requests does for each request."""

    def __init__(
        self, settings: Settings, guard: Guard, proxy: str | None, ca_bundle: str | None
    ) -> None:
        super().__init__()
        self._settings, self._guard = settings, guard
        self._proxy, self._ca_bundle = proxy, ca_bundle
        self._proxies_from_environment = getproxies()
        most_hosts = settings.max_connections // settings.worker_count + 16
        self._pools: RecentlyUsedContainer[str, HTTPConnectionPool] = RecentlyUsedContainer(
            most_hosts, lambda pool: pool.close()
        )

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return tls_context(self._settings, self._ca_bundle)

    def proxy_for(self, origin: str) -> str | None:
        found = self._proxies_from_environment
        proxy = self._proxy or found.get(origin.partition(":")[0]) or found.get("all")
        if not proxy or (not self._proxy and should_bypass_proxies(origin + "/", None)):
            return None
        return proxy_url(proxy)

    def get_connection_with_tls_context(self, request: Any, *_: Any, **__: Any) -> Any:
        origin = origin_of(request.url)
        with self._pools.lock:
            if (pool := self._pools.get(origin)) is None:
                pool = self._pools[origin] = self._new_pool(origin)
        return pool

    def _new_pool(self, origin: str) -> HTTPConnectionPool:
        options: dict[str, Any] = {"maxsize": self._settings.connections}
        if origin.startswith("https:"):
            checks = "CERT_REQUIRED" if self._settings.verify_tls else "CERT_NONE"
            options |= {"ssl_context": self._tls, "cert_reqs": checks}
        if proxy := self.proxy_for(origin):
            self._guard.check_proxied(host_of(origin))
            tls = self._tls if proxy.lower().startswith("https:") else None
            manager = self.proxy_manager_for(proxy, proxy_ssl_context=tls)
        else:
            manager = PoolManager()
        pool: HTTPConnectionPool = manager.connection_from_url(origin, options)
        # The pool is ours to close, not the manager's.
        manager.clear()
        pool.ConnectionCls = SecureConnection if pool.scheme == "https" else Connection
        return pool

    def close(self) -> None:
        self._pools.clear()

    def cert_verify(self, *_: Any, **__: Any) -> None:
        """The pool's TLS context has the certificates, loaded once."""

    def request_url(self, *_: Any, **__: Any) -> str:
        """A placeholder: the connection writes the real target."""
        return "/"

    def build_response(self, req: Any, resp: Any) -> requests.Response:
        # Skips cookies and charset guessing, which the crawler does in its own way.
        response = requests.Response.__new__(requests.Response)
        response.status_code, response.raw, response.request = resp.status, resp, req
        response.headers = resp.headers
        return response
