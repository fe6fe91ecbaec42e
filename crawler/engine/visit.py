"""One attempt at one URL, in a fetch thread: request it, read it, and judge any failure."""

import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import NamedTuple

from crawler.engine.lane import Slot
from crawler.engine.reading import REDIRECTS, Reader, header_url
from crawler.engine.toolkit import Toolkit
from crawler.errors import CrawlerError, PageError, Refused
from crawler.fetch.base import Request, Response
from crawler.fetch.body import limited
from crawler.fetch.cookies import Jar
from crawler.fetch.downloads import Download
from crawler.fetch.retry import (
    RETRIED_STATUSES,
    UNREACHABLE,
    RetryPolicy,
    StatusError,
    is_overload,
    may_be_outage,
)
from crawler.logs import Log
from crawler.model import Outcome, Page, Task
from crawler.parse.html import TREE_LIMIT
from crawler.parse.robots import LARGEST_FILE
from crawler.policy.scope import Scope
from crawler.store.hosts import scheme_bit
from crawler.text import printable
from crawler.urls import host_of, origin_of, resolve

_ROBOTS_REDIRECTS = 5
# After so many failures in a row, find out whether the whole host is down.
_FAILURES_BEFORE_PROBE = 8
_LEAST_OUTAGE_PAUSE = 0.1


class Unparsed(NamedTuple):
    """A page that has arrived whole, and needs its connection no more."""

    size: int
    parse: Callable[[], Outcome]


class Visitor:
    def __init__(
        self, toolkit: Toolkit, scope: Scope, check_robots: Callable[[str], None], log: Log
    ) -> None:
        self._toolkit, self._settings = toolkit, toolkit.settings
        self._scope, self._check_robots, self._log = scope, check_robots, log
        self._reader = Reader(toolkit, scope)
        self._retries = RetryPolicy(toolkit.settings)
        # Set while the latest news is that a host which used to answer does not.
        self._offline = False

    def visit(self, task: Task, slot: Slot) -> Outcome | Unparsed:
        try:
            return self._page(task, slot) if task.id else self._robots_txt(task, slot)
        except BaseException as error:
            return self._judge(task, slot, error)

    def _judge(self, task: Task, slot: Slot, error: BaseException) -> Outcome:
        if isinstance(error, CrawlerError):
            raise error
        if isinstance(error, Refused):
            return Outcome(task, "skipped", reason=error.reason, detail=printable(str(error)))
        if not isinstance(error, PageError):
            kind = "plugin" if self._settings.plugins else "internal"
            error = PageError(kind, f"{type(error).__name__}: {error}")
        return self._failure(task, slot, error)

    def _send(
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
            request.subrequest = partial(self._subrequest, slot)
            request.receive_cookies = partial(slot.lane.receive_cookies, url)
        slot.before_request()
        response = self._toolkit.fetch(request)
        slot.after_headers()
        self._offline = False
        if response.cookies and own_host:
            slot.lane.receive_cookies(url, response.cookies)
        return response

    def _subrequest(self, slot: Slot, url: str) -> Response:
        if host_of(url) == slot.lane.host.name:
            self._check_robots(url)
        elif not self._settings.external_assets:
            raise Refused("scope", f"{url} is on another host")
        with closing(self._send(slot, url)) as response:
            response.body = b"".join(limited(response.chunks, self._settings.max_size, "max_size"))
        return response

    def _page(self, task: Task, slot: Slot) -> Outcome | Unparsed:
        toolkit = self._toolkit
        if toolkit.url_filter and (why := toolkit.url_filter(task.url)):
            raise Refused("filter", str(why))
        download = Download(toolkit.staging, task.id, task.url) if toolkit.staging else None
        ranged = download.range_headers() if download else {}
        extra = ranged or _conditions(task)
        in_scope = task.url in self._scope
        response = self._send(slot, task.url, extra, as_page=in_scope)
        with closing(response):
            status = response.status
            if download and ranged and status in (200, 416):
                download.discard()
            if status in RETRIED_STATUSES or (ranged and status == 416):
                raise StatusError(status, response.headers)
            if status == 206 and not ranged:
                raise PageError("connection", "the server sent only a part of the page")
            if status == 304 and extra:
                return self._outcome(task, response, None)
            is_usual = in_scope and status == 200 and self._reader.has_own_parser(response)
            if is_usual and (size := response.buffer(TREE_LIMIT)) is not None:
                return Unparsed(size, partial(self._parse, task, slot, response, download))
            return self._outcome(task, response, self._reader.read(task, response, download))

    def _parse(
        self, task: Task, slot: Slot, response: Response, download: Download | None
    ) -> Outcome:
        try:
            page = self._reader.read(task, response, download)
        except BaseException as error:
            return self._judge(task, slot, error)
        if page:
            page.held_up = 0
        return self._outcome(task, response, page)

    def _outcome(self, task: Task, response: Response, page: Page | None) -> Outcome:
        status = response.status
        self._log.debug("fetched", url=task.url, status=status)
        if page:
            return Outcome(task, "done", 200 if status == 206 else status, page)
        etag = response.headers.get("etag", task.etag)
        modified = response.headers.get("last-modified", task.last_modified)
        return Outcome(
            task._replace(etag=etag, last_modified=modified), "unchanged", task.old_status
        )

    def _robots_txt(self, task: Task, slot: Slot) -> Outcome:
        url: str | None = task.url
        body, status = b"", 0
        for _ in range(_ROBOTS_REDIRECTS + 1):
            if not url:
                break
            with closing(self._send(slot, url)) as response:
                status = response.status
                if status >= 500 or status == 429:
                    raise StatusError(status, response.headers)
                for chunk in response.chunks if status < 300 else ():
                    if len(body := body + chunk) > LARGEST_FILE:
                        body = body[: body.rfind(b"\n", 0, LARGEST_FILE) + 1]
                        break
            moved = status in REDIRECTS and response.headers.get("location")
            url = resolve(url, header_url(moved)) if moved else None
        text = body.decode("utf-8-sig", "replace").replace("\0", "")
        return Outcome(task, "done", status, robots_text=text)

    def _failure(self, task: Task, slot: Slot, error: PageError) -> Outcome:
        attempt = task.attempts + 1
        wait = self._retries.next_wait(error, attempt)
        only_checked = self._settings.external and not self._scope.covers_host(host_of(task.url))
        if only_checked and isinstance(error, StatusError):
            wait = None
        outcome = Outcome(
            task,
            "failed" if wait is None else "retry",
            error.status if isinstance(error, StatusError) else None,
            error=printable(str(error))[:500],
            wait=wait or 0,
            pause=self._retries.host_pause(error),
            overloaded=is_overload(error),
        )
        slot.lane.failures_in_a_row += outcome.overloaded
        if not only_checked and self._is_outage(task, slot, error, last_attempt=wait is None):
            self._offline = True
            outcome.verdict = "outage"
            outcome.pause = max(self._settings.backoff, _LEAST_OUTAGE_PAUSE)
        elif not task.id:
            # robots.txt has no row in the frontier to wait in, and nothing can go before it.
            outcome.pause = max(outcome.pause, outcome.wait)
        event = {"failed": "failed", "retry": "will retry", "outage": "host is down"}[
            outcome.verdict
        ]
        emit = self._log.info if outcome.verdict == "retry" or not task.id else self._log.warning
        emit(event, url=task.url, kind=error.kind, error=outcome.error, attempt=attempt)
        return outcome

    def _is_outage(self, task: Task, slot: Slot, error: PageError, last_attempt: bool) -> bool:
        lane = slot.lane
        has_answered = bool(lane.host.answered & scheme_bit(task.url))
        if error.kind in UNREACHABLE:
            # A host that never answered is taken for dead, unless the network itself is in doubt.
            return has_answered or (self._offline and not lane.host.answered)
        if not (has_answered and may_be_outage(error) and lane.host.canary):
            return False
        in_doubt = lane.host.down or lane.failures_in_a_row >= _FAILURES_BEFORE_PROBE
        if not (in_doubt or last_attempt) or not slot.held:
            return False
        if self._answers(slot, lane.host.canary):
            lane.failures_in_a_row = 0
            return False
        return True

    def _answers(self, slot: Slot, canary: str) -> bool:
        """Whether a URL that worked before still does. One error is no outage, so it gets two."""
        for _ in range(2):
            try:
                with closing(self._send(slot, canary, method="HEAD")) as response:
                    status = response.status
                if status in (405, 501):
                    with closing(self._send(slot, f"{origin_of(canary)}/robots.txt")) as response:
                        status = response.status
            except Exception:
                status = 599
            if status < 500:
                return True
            time.sleep(min(self._settings.backoff, 0.5))
        return False


def _conditions(task: Task) -> dict[str, str]:
    given = {"If-None-Match": task.etag, "If-Modified-Since": task.last_modified}
    return {name: value for name, value in given.items() if value and value.isprintable()}
