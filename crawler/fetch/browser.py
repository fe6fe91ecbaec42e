"""A fetcher that runs each page's JavaScript in Chromium.

Chromium has no network of its own here. Every request that a page makes is answered by the
crawler, so scope, robots.txt, pacing, credentials and the address guard all hold.
"""

import importlib.util
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from typing import TYPE_CHECKING

from w3lib.encoding import html_to_unicode

from crawler.config.model import Settings
from crawler.decoding import limited
from crawler.errors import CrawlerError, PageError, Refused, SettingsError, missing_extra
from crawler.fetch.base import Fetcher, Request, Response
from crawler.fetch.retry import RETRIED_STATUSES, StatusError
from crawler.model import HTML_TYPES
from crawler.urls import normalize, resolve

if TYPE_CHECKING:
    from playwright.sync_api import Browser, Page, Route

_PROGRAMS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")
_FLAGS = (
    # Whatever gets past the routes, such as a WebSocket or a prefetch, leads nowhere.
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-quic",
)
_NEEDED = ("script", "xhr", "fetch")
_HOP_HEADERS = ("content-encoding", "content-length", "transfer-encoding", "set-cookie", "link")
# A page is taken as finished once it has been still for so many seconds, or after the longer time.
_STILL, _LONGEST_SETTLING = 0.3, 5.0
_MOST_SUBREQUESTS = 300
_MOST_CACHED_BYTES = 32 << 20


def _find_program(settings: Settings) -> str:
    if not importlib.util.find_spec("playwright"):
        raise missing_extra("render", "browser")
    names = [settings.browser] if settings.browser else _PROGRAMS
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        raise SettingsError(
            f"render: cannot find {names[0]}; install it, or name it with --browser"
        )
    return program


class BrowserFetcher:
    """Owns Chromium, its thread, and the scripts that pages share."""

    def __init__(self, settings: Settings, plain: Fetcher) -> None:
        self._settings, self._plain = settings, plain
        self._program = _find_program(settings)
        # Playwright belongs to the thread that started it.
        self._thread = ThreadPoolExecutor(1)
        self._browser: Browser | None = None
        self._scripts: dict[str, Response] = {}

    def __call__(self, request: Request) -> Response:
        # The document may be unchanged while the data that it shows is not.
        headers = {k: v for k, v in request.headers.items() if not k.startswith("If-")}
        may_render = request.subrequest and "Range" not in headers
        response = self._plain(Request(request.url, headers) if may_render else request)
        if not (may_render and response.status == 200 and response.media_type in HTML_TYPES):
            return response
        with closing(response):
            body = b"".join(limited(response.chunks, self._settings.max_size, "max_size"))
        if request.receive_cookies:
            request.receive_cookies(response.cookies)
        text = html_to_unicode(response.headers.get("content-type"), body)[1]
        visit = _Visit(request, text, self._scripts)
        rendered = self._thread.submit(self._render, visit).result()
        kept = {k: v for k, v in response.headers.items() if k not in _HOP_HEADERS[:4]}
        kept["content-type"] = "text/html; charset=utf-8"
        if visit.left_for:
            kept["refresh"] = f"0; url={visit.left_for}"
        return Response(
            200,
            kept,
            rendered.encode(errors="replace"),
            header_lines=response.header_lines,
            first_byte_seconds=response.first_byte_seconds,
        )

    def _launch(self) -> "Browser":
        from playwright.sync_api import Error, sync_playwright

        if self._browser and self._browser.is_connected():
            return self._browser
        kind = self._browser.browser_type if self._browser else sync_playwright().start().chromium
        try:
            # Chromium's sandbox cannot run as root, and guards everyone else from hostile pages.
            self._browser = kind.launch(
                executable_path=self._program, args=_FLAGS, chromium_sandbox=os.geteuid() != 0
            )
        except Error as error:
            raise CrawlerError(f"cannot start {self._program}: {error.message[:600]}") from None
        return self._browser

    def _render(self, visit: "_Visit") -> str:
        from playwright.sync_api import Error

        context = self._launch().new_context(
            service_workers="block", accept_downloads=False, user_agent=self._settings.user_agent
        )
        try:
            context.set_default_timeout(self._settings.timeout * 1000)
            context.route("**/*", visit.answer)
            return visit.run(context.new_page())
        except Error as error:
            raise PageError("render", error.message.splitlines()[0]) from None
        finally:
            with suppress(Error):
                context.close()


class _Visit:
    """One page in one tab: answers its requests, and decides when it is finished."""

    def __init__(self, request: Request, document: str, scripts: dict[str, Response]) -> None:
        self._request, self._document, self._scripts = request, document, scripts
        self._opened = False
        self._requests = 0
        self._active_at = 0.0
        self._failure: PageError | None = None
        self.left_for: str | None = None

    def run(self, page: "Page") -> str:
        page.goto(self._request.url, wait_until="commit")
        started = self._active_at = time.monotonic()
        markup = ""
        while time.monotonic() - self._active_at < _STILL:
            page.wait_for_timeout(50)
            # Unlike page.content(), this gives up on a script that never yields.
            latest = page.wait_for_function("document.documentElement.outerHTML").json_value()
            if latest != markup and time.monotonic() - started < _LONGEST_SETTLING:
                self._active_at = time.monotonic()
            markup = latest
        # A page whose script or data did not arrive is not the page.
        if self._failure:
            raise self._failure
        return "<!DOCTYPE html>\n" + markup

    def answer(self, route: "Route") -> None:
        asked = route.request
        is_needed = asked.method == "GET" and asked.resource_type in _NEEDED
        is_script = asked.resource_type == "script"
        if asked.is_navigation_request() and not asked.frame.parent_frame:
            if self._opened:
                # Another page is another task. A 204 keeps the browser where it is.
                self.left_for = self.left_for or asked.url
                route.fulfill(status=204)
            else:
                self._opened = True
                route.fulfill(content_type="text/html; charset=utf-8", body=self._document)
        elif is_needed and (response := self._fetch(normalize(asked.url), cache=is_script)):
            headers = {k: v for k, v in response.headers.items() if k not in _HOP_HEADERS}
            route.fulfill(status=response.status, headers=headers, body=b"".join(response.chunks))
            self._active_at = time.monotonic()
        else:
            route.abort()

    def _fetch(self, url: str | None, cache: bool) -> Response | None:
        first = url or ""
        if cache and first in self._scripts:
            return self._scripts[first]
        while url and self._request.subrequest and self._requests < _MOST_SUBREQUESTS:
            self._requests += 1
            try:
                response = self._request.subrequest(url)
                if response.status in RETRIED_STATUSES:
                    raise StatusError(response.status, response.headers)
            except Refused:
                return None
            except PageError as error:
                self._failure = error
                return None
            # The browser would follow a redirect by itself, past the routes.
            if not 300 <= response.status < 400:
                if cache:
                    self._remember(first, response)
                return response
            location = response.headers.get("location")
            url = None if location is None else resolve(url, location)
        return None

    def _remember(self, url: str, response: Response) -> None:
        size = sum(len(chunk) for kept in self._scripts.values() for chunk in kept.chunks)
        if size > _MOST_CACHED_BYTES:
            self._scripts.clear()
        self._scripts[url] = response
