"""Sends the requests of one slot, with their credentials, cookies and pacing."""

from collections.abc import Callable
from contextlib import closing
from functools import partial

from crawler.decoding import limited
from crawler.engine.components import Components
from crawler.engine.cookies import SharedCookies
from crawler.engine.scheduler import Slot
from crawler.errors import Refused
from crawler.fetch.base import Request, Response
from crawler.fetch.cookies import Jar
from crawler.patterns import Patterns
from crawler.policy.unsafe import why_acting
from crawler.urls import host_of


class Sender:
    """The one way from a worker to the fetcher."""

    def __init__(
        self, components: Components, jars: SharedCookies, check_robots: Callable[[str], None]
    ) -> None:
        self._components = components
        self._settings = components.settings
        self._jars = jars
        self._check_robots = check_robots
        # Set while the latest news is that a host which used to answer does not.
        self.seems_offline = False

    def send(
        self,
        slot: Slot,
        url: str,
        extra_headers: dict[str, str] | None = None,
        method: str = "GET",
        may_render: bool = False,
    ) -> Response:
        is_own_host = host_of(url) == slot.host.name
        jar = self._jars.jar_for(url) if is_own_host else Jar()
        request = Request(url, self._components.credentials.headers_for(url, jar), method)
        request.headers |= extra_headers or {}
        if may_render:
            request.subrequest = partial(self.subrequest, slot)
            request.receive_cookies = partial(self._jars.receive, url)
        slot.before_request()
        response = self._components.fetch(request)
        slot.after_headers()
        self.seems_offline = False
        if response.cookies and is_own_host:
            self._jars.receive(url, response.cookies)
        return response

    def subrequest(self, slot: Slot, url: str) -> Response:
        """A whole answer for a URL that is not in the frontier. Raises Refused."""
        acts = self._settings.has_credentials and why_acting(url)
        if acts and not Patterns(self._settings.follow_unsafe).first_match(url):
            raise Refused("unsafe", f"{url} was not requested, since {acts}")
        if host_of(url) == slot.host.name:
            self._check_robots(url)
        elif not self._settings.external_assets:
            raise Refused("scope", f"{url} is on another host")
        with closing(self.send(slot, url)) as response:
            response.body = b"".join(limited(response.chunks, self._settings.max_size, "max_size"))
        return response
