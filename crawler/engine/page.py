"""One attempt at one URL, in two steps: fetch it, then parse it."""

import re
from contextlib import closing
from dataclasses import dataclass

from crawler.engine.components import Components
from crawler.engine.reading import Reader
from crawler.engine.scheduler import Slot
from crawler.engine.sender import Sender
from crawler.errors import PageError, Refused
from crawler.fetch.base import Response
from crawler.fetch.downloads import Download
from crawler.fetch.retry import RETRIED_STATUSES, StatusError
from crawler.logs import Log
from crawler.model import (
    HTML_TYPES,
    FetchedPage,
    Outcome,
    PageTask,
    Rendering,
    Symptom,
    WitnessTask,
)
from crawler.parse.headers import redirect_target
from crawler.parse.html import TREE_LIMIT
from crawler.policy.refusals import symptom_of, why_refused
from crawler.policy.scope import Scope
from crawler.text import printable
from crawler.urls import host_of, origin_of, without_route

_MOST_RENEWAL_REDIRECTS = 4
# Some servers add this as they compress, and then know the ETag only without it.
_CODING_IN_ETAG = re.compile(r'-(?:gzip|br|deflate|zstd)(?="$)')


@dataclass(slots=True)
class Unparsed:
    """A page that has arrived whole, and needs its connection no more."""

    task: PageTask
    slot: Slot
    response: Response
    size: int
    rendering: Rendering | None = None


class PageAttempts:
    """Makes the attempts of all of a worker's threads. Whatever it raises goes to the triage."""

    def __init__(self, components: Components, scope: Scope, sender: Sender, log: Log) -> None:
        self._components = components
        self._is_logged_in = components.settings.has_credentials
        self._scope = scope
        self._sender = sender
        self._reader = Reader(components, scope)
        self._log = log
        self._renderer = None
        if components.browser:
            # Other crawls are spared these modules.
            from crawler.engine.rendering import Renderer

            self._renderer = Renderer(components, components.browser, sender)

    def fetch(self, task: PageTask, slot: Slot) -> Outcome[PageTask] | Unparsed:
        """An ordinary HTML page is left for `parse`. Anything else is read here, as it arrives."""
        url_filter = self._components.url_filter
        if url_filter and (why := url_filter(task.url)):
            raise Refused("filter", str(why))
        download = self._download_for(task)
        range_headers = download.range_headers() if download else {}
        in_scope = task.url in self._scope
        renderer = self._renderer if in_scope else None
        conditions = range_headers
        # A rendered page's document may be unchanged while the data that it shows is not.
        if not (conditions or (renderer and renderer.is_sure_of(task))):
            conditions = _conditions(task)
        rendering = None
        with closing(self._sender.send(slot, task.url, conditions | _referer(task))) as response:
            self._log.debug("fetched", url=task.url, status=response.status)
            if download and range_headers and response.status in (200, 416):
                download.discard()
            _raise_unless_final(response, asked_for_range=bool(range_headers))
            if response.status == 304 and conditions:
                return self._outcome(task, response, page=None)
            if renderer and response.status == 200 and response.media_type in HTML_TYPES:
                response, rendering = renderer.render(task, slot, response)
            if in_scope and self._reader.is_ordinary_page(response):
                size = response.buffer(TREE_LIMIT)
                if size is not None:
                    return Unparsed(task, slot, response, size, rendering)
            page = self._reader.read(task, response, in_scope, download, rendering)
        outcome = self._outcome(task, response, page)
        self._allow_for_renewal(outcome, slot, response)
        return outcome

    def parse(self, unparsed: Unparsed) -> Outcome[PageTask]:
        task = unparsed.task
        page = self._reader.read(
            task, unparsed.response, in_scope=True, download=None, rendering=unparsed.rendering
        )
        if page:
            # The download had ended before the parser began.
            page.held_up = 0
        return self._outcome(task, unparsed.response, page)

    def _download_for(self, task: PageTask) -> Download | None:
        staging = self._components.staging
        return Download(staging, task.id, task.url) if staging else None

    def _outcome(
        self, task: PageTask, response: Response, page: FetchedPage | None
    ) -> Outcome[PageTask]:
        if not page:
            revalidation = self._reader.revalidation(task, response)
            return Outcome(task, "unchanged", task.old_status, revalidation=revalidation)
        force = self._components.force
        symptom = None if force else symptom_of(task, page, self._is_logged_in)
        if error := why_refused(task, page, symptom, needs_login=self._is_logged_in and not force):
            self._log.info("refused", url=task.url, error=error)
            return Outcome(task, "failed", page.status, error=printable(error), symptom=symptom)
        return Outcome(task, "done", page.status, page, symptom=symptom)

    def _allow_for_renewal(
        self, outcome: Outcome[PageTask], slot: Slot, response: Response
    ) -> None:
        """Some sites send a visitor through a redirect or two, only to hand out a new cookie."""
        task = outcome.task
        if isinstance(task, WitnessTask):
            if self._leads_back(task.url, slot, response):
                outcome.symptom = Symptom("renewed", "a new session")
            return
        is_sent_to_login = task.had_page and outcome.symptom and outcome.symptom.kind == "login"
        if is_sent_to_login and self._leads_back(task.url, slot, response):
            raise PageError("session", "it had to be renewed")

    def _leads_back(self, start: str, slot: Slot, response: Response) -> bool:
        url = start
        for _ in range(_MOST_RENEWAL_REDIRECTS):
            target = redirect_target(url, response.status, response.headers)
            if not target or host_of(target) != host_of(start):
                return False
            if target == start:
                return url != start
            url = target
            try:
                response = self._sender.subrequest(slot, url)
            except Refused:
                return False
        return False


def _referer(task: PageTask) -> dict[str, str]:
    """By a browser's default policy: other origins learn only ours, and http nothing of https."""
    referrer = task.referrer
    if not referrer or (referrer.startswith("https:") and task.url.startswith("http:")):
        return {}
    is_same_origin = origin_of(referrer) == origin_of(task.url)
    return {"Referer": without_route(referrer) if is_same_origin else origin_of(referrer) + "/"}


def _conditions(task: PageTask) -> dict[str, str]:
    etag = task.etag
    if etag and _CODING_IN_ETAG.search(etag):
        etag += ", " + _CODING_IN_ETAG.sub("", etag)
    given = {"If-None-Match": etag, "If-Modified-Since": task.last_modified}
    return {name: value for name, value in given.items() if value and value.isprintable()}


def _raise_unless_final(response: Response, asked_for_range: bool) -> None:
    status = response.status
    if status in RETRIED_STATUSES or (status == 416 and asked_for_range):
        raise StatusError(status, response.headers)
    if status == 206 and not asked_for_range:
        raise PageError("connection", "the server sent only a part of the page")
