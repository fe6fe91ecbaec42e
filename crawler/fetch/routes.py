"""The way to each origin: directly or through a proxy, and to which addresses."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import unquote_to_bytes, urlsplit
from urllib.request import getproxies

from requests.utils import should_bypass_proxies

from crawler.errors import PageError, SettingsError
from crawler.fetch.guard import Guard, addresses_of
from crawler.urls import host_of, hostname_of, normalize

_DEFAULT_PORTS = {"http": 80, "https": 443} | dict.fromkeys(
    ["socks4", "socks4a", "socks5", "socks5h"], 1080
)
# These proxies are given an address. The others are given a name, and look it up themselves.
_GIVEN_AN_ADDRESS = ("socks4", "socks5")
_ROUTE_SECONDS = 60
_MOST_ROUTES = 10_000


class Proxy:
    """A proxy's URL, taken apart so that its password is in nothing that a message may quote."""

    def __init__(self, typed: str) -> None:
        if "://" not in typed:
            typed = f"http://{typed}"
        scheme, _, rest = typed.partition("://")
        self.scheme = scheme.lower()
        checked = normalize(f"http://{rest}")
        # A slash in the password would make the user name look like the host.
        has_stray_slash = "@" in rest.partition("/")[2]
        if self.scheme not in _DEFAULT_PORTS or not checked or has_stray_slash:
            raise SettingsError("the proxy should be an http://, https:// or socks5h:// URL")
        try:
            parts = urlsplit(typed)
            self.port = parts.port or _DEFAULT_PORTS[self.scheme]
        except ValueError:
            raise SettingsError("the proxy should be a URL, its password percent-encoded") from None
        self.is_http = self.scheme in ("http", "https")
        self.hostname = hostname_of(host_of(checked))
        self.url = f"{self.scheme}://{self.hostname}:{self.port}"
        self.user = unquote_to_bytes(parts.username or "")
        self.password = unquote_to_bytes(parts.password or "")


@dataclass(slots=True)
class Route:
    """How to reach one origin, for the next minute."""

    proxy: Proxy | None
    expires_at: float
    # The only addresses that a socket may be opened to.
    addresses: list[str] = field(default_factory=list)
    # The names that were looked up, in the form of libcurl's RESOLVE option.
    lookups: list[str] = field(default_factory=list)

    def add_lookup(self, hostname: str, port: int, addresses: list[str]) -> None:
        if hostname.strip("[]") not in addresses:
            # With the plus sign, libcurl forgets the entry in time.
            self.lookups.append(f"+{hostname}:{port}:{','.join(addresses)}")


class Routes:
    """Chooses proxies, looks names up, asks the guard, and remembers the result for a while.

    Names are looked up here, in the thread that asks, so that a slow one holds up no other.
    """

    def __init__(self, guard: Guard, proxy: str | None) -> None:
        self._guard = guard
        self._proxy = Proxy(proxy) if proxy else None
        self._proxies_from_environment = getproxies()
        self._known: dict[str, Route] = {}

    def to(self, origin: str) -> Route:
        """Raises Refused if the guard forbids the origin."""
        route = self._known.get(origin)
        if route is None or route.expires_at < time.monotonic():
            route = self._find(origin)
            if len(self._known) >= _MOST_ROUTES:
                self._known.clear()
            self._known[origin] = route
        return route

    def forget(self, origin: str) -> None:
        self._known.pop(origin, None)

    def _find(self, origin: str) -> Route:
        host = host_of(origin)
        proxy = self._proxy_for(origin)
        route = Route(proxy, expires_at=time.monotonic() + _ROUTE_SECONDS)
        if proxy:
            self._guard.check_proxied(host)
        if not proxy or proxy.scheme in _GIVEN_AN_ADDRESS:
            parts = urlsplit(origin)
            port = parts.port or _DEFAULT_PORTS[parts.scheme]
            route.addresses = _look_up(self._guard.allowed_addresses, host, "dns")
            route.add_lookup(hostname_of(host), port, route.addresses)
        if proxy:
            route.addresses = _look_up(addresses_of, proxy.hostname, "proxy")
            route.add_lookup(proxy.hostname, proxy.port, route.addresses)
        return route

    def _proxy_for(self, origin: str) -> Proxy | None:
        if self._proxy:
            return self._proxy
        found = self._proxies_from_environment
        typed = found.get(origin.partition(":")[0]) or found.get("all")
        if not typed or should_bypass_proxies(origin + "/", None):
            return None
        return Proxy(typed)


def _look_up(resolver: Callable[[str], list[str]], name: str, error_kind: str) -> list[str]:
    try:
        return resolver(name)
    except OSError as error:
        raise PageError(error_kind, error.strerror or str(error)) from None
    except UnicodeError as error:
        raise PageError(error_kind, str(error)[:200]) from None
