"""Who may talk to the server."""

import ipaddress
import secrets
import socket
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from crawler.urls import hostname_of
from crawler.web.jobs import Refusal


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name.strip("[]"))
    except ValueError:
        return None


def is_loopback(name: str) -> bool:
    address = _address(name)
    return address.is_loopback if address else name == "localhost"


@dataclass(frozen=True)
class Access:
    bound_to: str
    token: str | None = None
    other_names: Iterable[str] = ()

    def _is_own(self, name: str) -> bool:
        """A page from elsewhere can only reach us under a DNS name of its own, so names count."""
        if is_loopback(name) or name in map(str.lower, [self.bound_to, *self.other_names]):
            return True
        is_public = not is_loopback(self.bound_to)
        return is_public and (_address(name) is not None or name == socket.gethostname().lower())

    def check(self, headers: Mapping[str, str], needs_token: bool) -> None:
        host = headers.get("host", "").lower()
        if not self._is_own(hostname_of(host)):
            raise Refusal(403, "this Host is not the server's; --allow-host adds a name")
        own_origins = (f"http://{host}", f"https://{host}")
        if headers.get("origin", own_origins[0]).lower() not in own_origins:
            raise Refusal(403, "requests from other sites are refused")
        given, expected = headers.get("authorization", ""), f"Bearer {self.token}"
        is_known = secrets.compare_digest(given.encode("latin-1"), expected.encode())
        if self.token and needs_token and not is_known:
            raise Refusal(401, "this server needs its token, as `Authorization: Bearer TOKEN`")
