"""A worker's copy of the cookies that sites have set."""

from collections import deque
from collections.abc import Iterable

from crawler.fetch.cookies import Jar
from crawler.model import Cookie
from crawler.urls import host_of, hostname_of, site_of

_NO_COOKIES = Jar()


def _site_of(host: str) -> str:
    return site_of(hostname_of(host))


class SharedCookies:
    """Owns a jar for each site that is being crawled, and the changes that are not yet stored.

    Fetch threads call `jar_for` and `receive`. The rest is for the main thread.
    """

    def __init__(self) -> None:
        self._jars: dict[str, Jar] = {}
        self._changes: deque[Cookie] = deque()
        # For each site, the commit up to which its jar has the stored cookies.
        self._serials: dict[str, int] = {}

    def jar_for(self, url: str) -> Jar:
        """The cookies to send."""
        if not self._jars:
            return _NO_COOKIES
        return self._jars.get(_site_of(host_of(url)), _NO_COOKIES)

    def receive(self, url: str, headers: list[str]) -> None:
        site = _site_of(host_of(url))
        jar = self._jars.get(site) or self._jars.setdefault(site, Jar())
        self._changes.extend(jar.receive(url, headers, site))

    def take_changes(self) -> list[Cookie]:
        return [self._changes.popleft() for _ in range(len(self._changes))]

    def outdated(self, hosts: Iterable[str], serial: int) -> dict[str, int]:
        """The sites of these hosts that may have newer cookies stored, each with its serial."""
        if not serial:
            return {}
        seen = {site: self._serials.get(site, 0) for site in map(_site_of, hosts)}
        return {site: own for site, own in seen.items() if own < serial}

    def catch_up(self, hosts: Iterable[str], stored: list[Cookie], serial: int) -> None:
        """Take in what a commit has read for these hosts, and forget the sites of all others."""
        if not (serial or self._jars):
            return
        sites = set(map(_site_of, hosts))
        for site in set(self._jars) - sites:
            del self._jars[site]
        self._serials = dict.fromkeys(sites, serial)
        # A cookie that changed here since the commit began is newer than the stored one.
        newer = {cookie.key for cookie in list(self._changes)}
        for cookie in stored:
            if cookie.key not in newer:
                self._jars.setdefault(cookie.site, Jar()).restore(cookie)
