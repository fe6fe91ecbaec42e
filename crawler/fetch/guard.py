"""Keeps a crawl of the public web away from private networks."""

import ipaddress
import socket
from collections.abc import Collection

from crawler.errors import Refused
from crawler.urls import host_of, hostname_of

_NAT64 = ipaddress.ip_network("64:ff9b::/96")


def is_private(address: str) -> bool:
    ip = ipaddress.ip_address(address.partition("%")[0])
    if isinstance(ip, ipaddress.IPv6Address):
        if ip in _NAT64:
            ip = ipaddress.IPv4Address(int(ip) & 0xFFFFFFFF)
        elif ip.is_site_local:
            return True
        else:
            ip = ip.ipv4_mapped or ip.sixtofour or ip
    return not ip.is_global or ip.is_multicast


def addresses_of(hostname: str) -> list[str]:
    found = socket.getaddrinfo(hostname.strip("[]"), None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


def is_on_private_network(url: str) -> bool:
    try:
        return all(map(is_private, addresses_of(hostname_of(host_of(url)))))
    except (OSError, UnicodeError):
        return False


class Guard:
    """`trusted` hosts may be private. With `open_to_all`, any host may."""

    def __init__(self, trusted: Collection[str], open_to_all: bool) -> None:
        self._trusted = trusted
        self._open = open_to_all

    def allowed_addresses(self, host: str) -> list[str]:
        """The caller must connect to one of these, and not look the name up again."""
        addresses = addresses_of(hostname_of(host))
        if self._open or host in self._trusted:
            return addresses
        if public := [address for address in addresses if not is_private(address)]:
            return public
        raise Refused("private", f"{host} is at the private address {addresses[0]}")

    def check_proxied(self, host: str) -> None:
        """A proxy looks names up by itself, so only what the name gives away can be judged."""
        name = hostname_of(host).strip("[]").rstrip(".")
        try:
            private = is_private(name)
        except ValueError:
            private = name == "localhost" or name.endswith(".localhost")
        if private and not self._open and host not in self._trusted:
            raise Refused("private", f"{host} is a private address")
