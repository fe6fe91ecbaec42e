"""One tab, which shows page after page: it has their requests answered, and waits for their end."""

import base64
import json
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from crawler.browser.chromium import BrowserError, Chromium, Message
from crawler.config.model import Settings
from crawler.urls import without_route

_WATCH_SCRIPT = Path(__file__).with_name("watch.js").read_text()
_WIDTH = 1280
_HEIGHT = 1000
# As many as a browser sends to one host.
_REQUESTS_AT_ONCE = 6
# A page that never stops changing is taken as it is after so many seconds. Waits for answers do
# not count, and each scroll adds a little.
_LONGEST_SETTLING = 5.0
_SETTLING_A_SCROLL = 0.5
_SECONDS_A_LOOK = 0.25
# Chromium reports no end for a body that the page does not read.
_LONGEST_UNREAD = 0.5
_LONGEST_CLOSING = 10
_DOCUMENT = "Document"


class Asked(NamedTuple):
    """A request of the page. `kind` is Chromium's word, such as Script, XHR or Image."""

    url: str
    kind: str
    method: str
    headers: dict[str, str]
    body: bytes | None


class Answer(NamedTuple):
    """What the browser is given for a request."""

    status: int
    header_lines: list[tuple[str, str]]
    body: bytes


# Gives None to refuse. It is called from several threads at once.
Answerer = Callable[[Asked], Answer | None]


@dataclass
class View:
    """A page once its scripts have run."""

    markup: str = ""
    # Each URL, with its text, that the page opened or showed only for a while.
    passing_links: list[tuple[str, str]] = field(default_factory=list)
    # Where a script sent the browser.
    left_for: str | None = None
    # Each URL that it asked to GET, even if the tab had it from an earlier page.
    loaded: set[str] = field(default_factory=set)
    sockets: list[str] = field(default_factory=list)
    has_more_below: bool = False
    has_open_requests: bool = False


class _Visit:
    """What is known of the page that a tab shows. The reader's thread changes it."""

    def __init__(self, document: Answer, answerer: Answerer) -> None:
        # None once the browser has been given it.
        self.document: Answer | None = document
        self.answerer = answerer
        self.view = View()
        self.changed = threading.Condition()
        # The requests that the page has begun and not finished, and those being answered.
        self.open: set[str] = set()
        self.answering: set[Future[None]] = set()
        # How many have begun or ended so far.
        self.events = 0
        self.loader: str | None = None


class Tab:
    """Owns a tab in a browser context of its own, so that a crash takes no other tab along."""

    def __init__(self, chromium: Chromium, settings: Settings) -> None:
        self.chromium = chromium
        self.pages_shown = 0
        self._settings = settings
        self._threads = ThreadPoolExecutor(_REQUESTS_AT_ONCE)
        self._visit: _Visit | None = None
        self._address = ""
        self._session: str | None = None
        self._context = self._call("Target.createBrowserContext")["browserContextId"]
        self._frame = self._call(
            "Target.createTarget",
            url="about:blank",
            browserContextId=self._context,
            width=_WIDTH,
            height=_HEIGHT,
        )["targetId"]
        session = self._call("Target.attachToTarget", targetId=self._frame, flatten=True)
        self._session = session["sessionId"]
        chromium.listen(session["sessionId"], self._on_event)
        self._send("Page.enable")
        self._send("Inspector.enable")
        # Nothing here reads bodies back, so Chromium need not keep them.
        self._send("Network.enable", maxTotalBufferSize=1, maxResourceBufferSize=1)
        self._send("Network.setUserAgentOverride", userAgent=settings.user_agent)
        self._send("Page.addScriptToEvaluateOnNewDocument", source=_WATCH_SCRIPT)
        self._call("Fetch.enable")

    @property
    def is_usable(self) -> bool:
        return self.chromium.has_session(self._session)

    def _send(self, method: str, **parameters: Any) -> None:
        self.chromium.send(method, self._session, **parameters)

    def _call(self, method: str, **parameters: Any) -> Message:
        timeout = self._settings.timeout
        return self.chromium.call(method, self._session, timeout=timeout, **parameters)

    def _run(self, function: str, *arguments: object) -> Any:
        """Call a function of watch.js."""
        expression = f"__crawler.{function}(...{json.dumps(arguments)})"
        reply = self._call(
            "Runtime.evaluate", expression=expression, awaitPromise=True, returnByValue=True
        )
        if "exceptionDetails" in reply:
            raise BrowserError(f"the page cannot be read: {reply['result'].get('description')}")
        return reply["result"].get("value")

    def show(self, url: str, document: Answer, answerer: Answerer) -> View:
        """After a BrowserError, the tab must be closed."""
        # What an earlier page left in this tab must not change this one.
        self._call("Network.clearBrowserCookies")
        view = self._load(url, document, answerer)
        # Some pages set a cookie, and show themselves only after a reload.
        if view.left_for and without_route(view.left_for) == without_route(url):
            return self._load(url, document, answerer)
        return view

    def _load(self, url: str, document: Answer, answerer: Answerer) -> View:
        self.pages_shown += 1
        address = without_route(url)
        if "#" in url and address == self._address:
            # The browser would only move within the page that it has.
            self._call("Page.navigate", url="about:blank")
        self._address = address
        visit = self._visit = _Visit(document, answerer)
        try:
            opened = self._call("Page.navigate", url=url)
            if "errorText" in opened:
                raise BrowserError(opened["errorText"])
            self._settle_and_scroll(visit)
            page = self._run("finish", self._settings.max_size + 1)
        finally:
            self._visit = None
            self._end_requests(visit)
        visit.view.markup = page["markup"]
        visit.view.passing_links = page["links"]
        return visit.view

    def _settle_and_scroll(self, visit: _Visit) -> None:
        settings = self._settings
        give_up_at = time.monotonic() + settings.answer_deadline
        seconds_left = self._settle(visit, _LONGEST_SETTLING, give_up_at)
        for _ in range(settings.max_scrolls):
            if visit.view.left_for or visit.view.has_open_requests or not self._run("scroll"):
                return
            seconds_left = self._settle(visit, seconds_left + _SETTLING_A_SCROLL, give_up_at)
        visit.view.has_more_below = settings.max_scrolls > 0 and self._run("scroll")

    def _settle(self, visit: _Visit, seconds_left: float, give_up_at: float) -> float:
        """Until the page has no request open and has stopped changing. Returns the time left."""
        events_seen = None
        while seconds_left > 0:
            self._await_requests(visit)
            # A page that polls slowly could go on for ever. With a delay, the wait is our own.
            if time.monotonic() > give_up_at + visit.events * self._settings.delay:
                visit.view.has_open_requests = True
                break
            has_had_answers = visit.events != events_seen
            events_seen = visit.events
            started_at = time.monotonic()
            is_still = self._run("settle", 1000 * _SECONDS_A_LOOK, has_had_answers)
            seconds_left -= min(time.monotonic() - started_at, _SECONDS_A_LOOK)
            if is_still and visit.events == events_seen and not visit.answering:
                break
        self._await_requests(visit)
        return max(seconds_left, 0)

    def _await_requests(self, visit: _Visit) -> None:
        with visit.changed:
            while visit.open or visit.answering:
                if not visit.changed.wait(_LONGEST_UNREAD) and not visit.answering:
                    visit.open.clear()

    def _end_requests(self, visit: _Visit) -> None:
        """They use the page's slot, so none may outlast it."""
        with visit.changed:
            unfinished = list(visit.answering)
        wait([each for each in unfinished if not each.cancel()])

    def close(self) -> None:
        self._threads.shutdown(wait=False)
        self.chromium.end_session(self._session or "", "the tab was closed")
        try:
            self.chromium.call(
                "Target.disposeBrowserContext",
                timeout=_LONGEST_CLOSING,
                browserContextId=self._context,
            )
        except BrowserError:
            if self.chromium.is_alive:
                self.chromium.kill()

    # The rest runs in the reader's thread, apart from `_answer`.

    def _on_event(self, name: str, event: Message) -> None:
        visit = self._visit
        if name == "Fetch.requestPaused":
            self._on_request(visit, event)
        elif name == "Page.javascriptDialogOpening":
            # No question is agreed to, but a page may always be left.
            self._send("Page.handleJavaScriptDialog", accept=event["type"] == "beforeunload")
        elif name == "Inspector.targetCrashed":
            self.chromium.end_session(self._session, "the tab crashed")
        elif visit:
            with visit.changed:
                self._note_progress(visit, name, event)

    def _note_progress(self, visit: _Visit, name: str, event: Message) -> None:
        if name == "Network.requestWillBeSent" and event.get("frameId") == self._frame:
            if event.get("type") == _DOCUMENT:
                visit.loader = visit.loader or event["loaderId"]
            elif event["loaderId"] == visit.loader and event["request"]["url"].startswith("http"):
                visit.open.add(event["requestId"])
                visit.events += 1
                if _is_file_of_the_page(event):
                    visit.view.loaded.add(event["request"]["url"])
        elif name in ("Network.loadingFinished", "Network.loadingFailed"):
            if event["requestId"] in visit.open:
                visit.open.remove(event["requestId"])
                visit.events += 1
                visit.changed.notify()
        elif name == "Network.webSocketCreated":
            visit.view.sockets.append(event["url"])

    def _on_request(self, visit: _Visit | None, event: Message) -> None:
        id = event["requestId"]
        if not visit:
            self._reply(id, None)
        elif event["resourceType"] == _DOCUMENT:
            self._reply(id, self._document_for(visit, event))
        elif visit.document:
            # It comes from the page before.
            self._reply(id, None)
        else:
            with visit.changed, suppress(RuntimeError):
                answering = self._threads.submit(self._answer, visit, event)
                visit.answering.add(answering)
                answering.add_done_callback(lambda done: _note_answered(visit, done))

    def _document_for(self, visit: _Visit, event: Message) -> Answer:
        """Any page but the first is another task. A 204 keeps the browser where it is."""
        request = event["request"]
        if event["frameId"] == self._frame:
            if document := visit.document:
                visit.document = None
                return document
            if request["method"] == "GET" and not visit.view.left_for:
                visit.view.left_for = request["url"] + request.get("urlFragment", "")
        return Answer(204, [], b"")

    def _answer(self, visit: _Visit, event: Message) -> None:
        request = event["request"]
        parts = [base64.b64decode(e.get("bytes", "")) for e in request.get("postDataEntries", ())]
        body = b"".join(parts) if request["method"] == "POST" else None
        asked = Asked(
            request["url"], event["resourceType"], request["method"], request["headers"], body
        )
        answer = None
        try:
            answer = visit.answerer(asked)
        finally:
            self._reply(event["requestId"], answer)

    def _reply(self, id: str, answer: Answer | None) -> None:
        if answer is None:
            self._send("Fetch.failRequest", requestId=id, errorReason="Aborted")
            return
        lines = "\0".join(f"{name}: {value}" for name, value in answer.header_lines)
        self._send(
            "Fetch.fulfillRequest",
            requestId=id,
            responseCode=answer.status,
            responsePhrase="-",
            binaryResponseHeaders=base64.b64encode(lines.encode("latin-1", "replace")).decode(),
            body=base64.b64encode(answer.body).decode(),
        )


def _note_answered(visit: _Visit, answering: Future[None]) -> None:
    with visit.changed:
        visit.answering.discard(answering)
        visit.changed.notify()


def _is_file_of_the_page(event: Message) -> bool:
    kind = event.get("type")
    is_browsers_own = kind == "Other" and event["request"]["url"].endswith("/favicon.ico")
    is_file = kind not in ("EventSource", "Ping")
    return event["request"]["method"] == "GET" and is_file and not is_browsers_own
