"""Sends the requests of one slot, with their credentials, cookies and pacing."""

from collections.abc import Callable
from contextlib import closing
from functools import partial

from crawler.engine.lane import Slot
from crawler.engine.toolkit import Toolkit
from crawler.errors import Refused
from crawler.fetch.base import Request, Response
from crawler.fetch.body import limited
from crawler.fetch.cookies import Jar
from crawler.patterns import Patterns
from crawler.policy.unsafe import why_acting
from crawler.urls import host_of


class Sender:
    def __init__(self, toolkit: Toolkit, check_robots: Callable[[str], None]) -> None:
        self._toolkit, self._settings = toolkit, toolkit.settings
        self._check_robots = check_robots
        # Set while the latest news is that a host which used to answer does not.
        self.offline = False

    def send(
        self,
        slot: Slot,
        url: str,
        extra: dict[str, str] | None = None,
        method: str = "GET",
        as_page: bool = False,
    ) -> Response:
        own_host = host_of(url) == slot.lane.host.name
        headers = self._toolkit.credentials.headers_for(url, slot.lane.jar if own_host else Jar())
        request = Request(url, headers | extra if extra else headers, method)
        if as_page:
            request.subrequest = partial(self.subrequest, slot)
            request.receive_cookies = partial(slot.lane.receive_cookies, url)
        slot.before_request()
        response = self._toolkit.fetch(request)
        slot.after_headers()
        self.offline = False
        if response.cookies and own_host:
            slot.lane.receive_cookies(url, response.cookies)
        return response

    def subrequest(self, slot: Slot, url: str) -> Response:
        acts = self._settings.has_credentials and why_acting(url)
        if acts and not Patterns(self._settings.follow_unsafe).first_match(url):
            raise Refused("unsafe", f"{url} was not requested, since {acts}")
        if host_of(url) == slot.lane.host.name:
            self._check_robots(url)
        elif not self._settings.external_assets:
            raise Refused("scope", f"{url} is on another host")
        with closing(self.send(slot, url)) as response:
            response.body = b"".join(limited(response.chunks, self._settings.max_size, "max_size"))
        return response
