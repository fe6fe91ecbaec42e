"""One attempt at one URL, be it a page or a robots.txt: request it, and read the answer."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import NamedTuple

from crawler.engine.lane import Slot
from crawler.engine.reading import Reader
from crawler.engine.sender import Sender
from crawler.engine.toolkit import Toolkit
from crawler.engine.triage import Triage
from crawler.errors import PageError, Refused
from crawler.fetch.base import Response
from crawler.fetch.downloads import Download
from crawler.fetch.retry import RETRIED_STATUSES, StatusError
from crawler.logs import Log
from crawler.model import Outcome, Page, Role, Symptom, Task
from crawler.parse.headers import redirect_target
from crawler.parse.html import TREE_LIMIT
from crawler.parse.robots import LARGEST_FILE
from crawler.policy.refusals import GONE, is_login_url, symptom_of
from crawler.policy.scope import Scope
from crawler.text import printable
from crawler.urls import host_of

_ROBOTS_REDIRECTS = 5
_RENEWAL_REDIRECTS = 4


class Unparsed(NamedTuple):
    """A page that has arrived whole, and needs its connection no more."""

    size: int
    parse: Callable[[], Outcome]


class Visitor:
    def __init__(
        self, toolkit: Toolkit, scope: Scope, check_robots: Callable[[str], None], log: Log
    ) -> None:
        self._toolkit, self._scope, self._log = toolkit, scope, log
        self._logged_in = toolkit.settings.has_credentials
        self._sender = Sender(toolkit, check_robots)
        self._reader = Reader(toolkit, scope)
        self._triage = Triage(toolkit.settings, scope, self._sender, log)

    def visit(self, task: Task, slot: Slot) -> Outcome | Unparsed:
        try:
            return self._page(task, slot) if task.id else self._robots_txt(task, slot)
        except BaseException as error:
            return self._triage.judge(task, slot, error)

    def _page(self, task: Task, slot: Slot) -> Outcome | Unparsed:
        toolkit = self._toolkit
        if toolkit.url_filter and (why := toolkit.url_filter(task.url)):
            raise Refused("filter", str(why))
        download = Download(toolkit.staging, task.id, task.url) if toolkit.staging else None
        ranged = download.range_headers() if download else {}
        extra = ranged or _conditions(task)
        in_scope = task.url in self._scope
        response = self._sender.send(slot, task.url, extra, as_page=in_scope)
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
            read = partial(self._reader.read, task, in_scope, response, download)
            is_usual = in_scope and status == 200 and self._reader.has_own_parser(response)
            if is_usual and (size := response.buffer(TREE_LIMIT)) is not None:
                return Unparsed(size, partial(self._parse, task, slot, response, read))
            outcome = self._outcome(task, response, read())
        is_sent_to_login = task.had_page and outcome.symptom and outcome.symptom.kind == "login"
        if (task.is_witness or is_sent_to_login) and self._renews_session(task, slot, response):
            if not task.is_witness:
                raise PageError("session", "it had to be renewed")
            outcome.symptom = Symptom("renewed", "a new session")
        return outcome

    def _renews_session(self, task: Task, slot: Slot, response: Response) -> bool:
        """Whether its redirects lead back to it, as when a site hands out a new cookie."""
        url = task.url
        for _ in range(_RENEWAL_REDIRECTS):
            target = redirect_target(url, response.status, response.headers)
            if not target or host_of(target) != host_of(task.url):
                return False
            if target == task.url:
                return url != target
            url = target
            try:
                response = self._sender.subrequest(slot, url)
            except Refused:
                return False
        return False

    def _parse(
        self, task: Task, slot: Slot, response: Response, read: Callable[[], Page | None]
    ) -> Outcome:
        try:
            page = read()
        except BaseException as error:
            return self._triage.judge(task, slot, error)
        if page:
            # The download had ended before the parser began.
            page.held_up = 0
        return self._outcome(task, response, page)

    def _outcome(self, task: Task, response: Response, page: Page | None) -> Outcome:
        status = response.status
        self._log.debug("fetched", url=task.url, status=status)
        if page:
            return self._judge(task, 200 if status == 206 else status, page)
        etag = response.headers.get("etag", task.etag)
        modified = response.headers.get("last-modified", task.last_modified)
        return Outcome(
            task._replace(etag=etag, last_modified=modified), "unchanged", task.old_status
        )

    def _judge(self, task: Task, status: int, page: Page) -> Outcome:
        """A refusal is a failure where storing it would replace or pose as a good answer."""
        symptom = None if self._toolkit.force else symptom_of(task, status, page, self._logged_in)
        if error := self._why_refused(task, status, page, symptom):
            self._log.info("refused", url=task.url, error=error)
            return Outcome(task, "failed", status, error=printable(error), symptom=symptom)
        return Outcome(task, "done", status, page, symptom=symptom)

    def _why_refused(
        self, task: Task, status: int, page: Page, symptom: Symptom | None
    ) -> str | None:
        if task.had_good_answer and status >= 400 and status not in GONE:
            return f"http: status {status}"
        if task.had_good_answer and 300 <= status < 400 and not page.location:
            return "redirect without a valid Location"
        if task.had_page and symptom and symptom.kind == "login":
            return f"login: it now gives {symptom.text}"
        if page.parsed.login_form == "page" and task.roles & Role.START and self._logged_in:
            is_asked_for = task.roles & Role.SEED and is_login_url(task.url)
            return None if is_asked_for or self._toolkit.force else "login: this is a login page"
        return None

    def _robots_txt(self, task: Task, slot: Slot) -> Outcome:
        url: str | None = task.url
        body, status = b"", 0
        for _ in range(_ROBOTS_REDIRECTS + 1):
            if not url:
                break
            with closing(self._sender.send(slot, url)) as response:
                status = response.status
                if status >= 500 or status == 429:
                    raise StatusError(status, response.headers)
                for chunk in response.chunks if status < 300 else ():
                    if len(body := body + chunk) > LARGEST_FILE:
                        body = body[: body.rfind(b"\n", 0, LARGEST_FILE) + 1]
                        break
            url = redirect_target(url, response.status, response.headers)
        text = body.decode("utf-8-sig", "replace").replace("\0", "")
        return Outcome(task, "done", status, robots_text=text)


def _conditions(task: Task) -> dict[str, str]:
    given = {"If-None-Match": task.etag, "If-Modified-Since": task.last_modified}
    return {name: value for name, value in given.items() if value and value.isprintable()}
