"""Sends the requests of one slot, with their credentials, cookies and pacing."""

from collections.abc import Callable
from contextlib import ExitStack, closing

from crawler.decoding import limited
from crawler.engine.components import Components
from crawler.engine.cookies import SharedCookies
from crawler.engine.scheduler import Slot
from crawler.errors import Refused
from crawler.fetch.base import Request, Response
from crawler.fetch.cookies import Jar
from crawler.patterns import Patterns
from crawler.policy.filters import exclude_filter
from crawler.policy.unsafe import why_request_acts
from crawler.urls import host_of, without_route


class Sender:
    """The one way from a worker to the fetcher."""

    def __init__(
        self, components: Components, jars: SharedCookies, check_robots: Callable[[str], None]
    ) -> None:
        self._components = components
        self._settings = components.settings
        self._jars = jars
        self._check_robots = check_robots
        self._followed_anyway = Patterns(self._settings.follow_unsafe)
        self._excluded = exclude_filter(self._settings.exclude)
        # Set while the latest news is that a host which used to answer does not.
        self.seems_offline = False

    def send(
        self,
        slot: Slot,
        url: str,
        extra_headers: dict[str, str] | None = None,
        method: str = "GET",
        body: bytes | None = None,
    ) -> Response:
        """The response must be closed."""
        if not self._settings.may_render:
            return self._send(slot, url, extra_headers, method, body)
        # A rendered page makes several requests at once, so a slot is no longer one connection.
        with ExitStack() as cleanup:
            cleanup.enter_context(slot.connection())
            response = self._send(slot, without_route(url), extra_headers, method, body)
            cleanup.callback(response.close)
            response.close = cleanup.pop_all().close
        return response

    def _send(
        self, slot: Slot, url: str, headers: dict[str, str] | None, method: str, body: bytes | None
    ) -> Response:
        slot.before_request()
        is_own_host = host_of(url) == slot.host.name
        jar = self._jars.jar_for(url) if is_own_host else Jar()
        request = Request(url, self._components.credentials.headers_for(url, jar), method, body)
        request.headers |= headers or {}
        response = self._components.fetch(request)
        slot.after_headers()
        self.seems_offline = False
        if response.cookies and is_own_host:
            self._jars.receive(url, response.cookies)
        return response

    def cookies_for_scripts(self, url: str) -> list[str]:
        return self._components.credentials.cookies_for_scripts(url, self._jars.jar_for(url))

    def subrequest(
        self,
        slot: Slot,
        url: str,
        headers: dict[str, str] | None = None,
        method: str = "GET",
        body: bytes | None = None,
    ) -> Response:
        """A whole answer for a URL that is not in the frontier. Raises Refused."""
        settings = self._settings
        is_own_host = host_of(url) == slot.host.name
        if not (is_own_host or settings.external_assets):
            raise Refused("scope", "it is on another host")
        acts = why_request_acts(url, method, body, is_own_host, settings.has_credentials)
        if acts and not self._followed_anyway.first_match(url):
            raise Refused("unsafe", acts)
        if excluded := self._excluded(url):
            raise Refused("excluded", f"it {excluded}")
        if is_own_host:
            self._check_robots(url)
        with closing(self.send(slot, url, headers, method, body)) as response:
            response.body = b"".join(limited(response.chunks, settings.max_size, "max_size"))
        return response
