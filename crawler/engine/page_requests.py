"""Answers what a page asks for while it is rendered, under the rules of the crawl."""

import base64
import re
import threading
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Future

from crawler.browser.tab import Answer, Asked
from crawler.config.model import Settings
from crawler.engine.scheduler import Slot
from crawler.engine.sender import Sender
from crawler.errors import PageError, Refused
from crawler.fetch.base import Response
from crawler.fetch.retry import RETRIED_STATUSES, UNREACHABLE, StatusError
from crawler.model import Loss
from crawler.text import printable
from crawler.urls import host_of, normalize

_SHARED_KINDS = ("Script", "Stylesheet")
_DATA_KINDS = ("XHR", "Fetch", "Preflight")
_MOST_REQUESTS = 1000
_MOST_SHARED_BYTES = 64 << 20
_MOST_HOPELESS = 10_000
_LONGEST_URL = 500
# The crawl sets these itself, or they would make the server send less than the whole.
_OWN_HEADER = re.compile(
    r"user-agent|accept-encoding|cookie|host|connection|content-length|if-.*|sec-.*", re.IGNORECASE
)
_HOP_HEADERS = ("content-encoding", "content-length", "transfer-encoding", "link")
_CACHING_HEADERS = ("cache-control", "expires", "pragma", "vary", "age", "date", "set-cookie")
_KEEP_IT = ("cache-control", "max-age=86400")
# Stands for every picture, so that a page which waits for one goes on.
_PIXEL = Answer(
    200,
    [("content-type", "image/gif"), ("access-control-allow-origin", "*"), _KEEP_IT],
    base64.b64decode("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"),
)
# For the reason of a refusal, the flag that would allow the request.
_FLAGS = {
    "scope": "--external-assets",
    "robots": "--no-robots",
    "unsafe": "--follow-unsafe",
    "private": "--allow-private",
    "max_size": "a higher --max-size",
    "excluded": "a narrower --exclude",
}


def answer_from(response: Response) -> Answer:
    lines = [line for line in response.header_lines if line[0] not in _HOP_HEADERS]
    return Answer(response.status, lines, b"".join(response.chunks))


class SharedFiles:
    """Owns the scripts and stylesheets that a worker's pages share. Each is fetched once."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._answers: OrderedDict[str, Future[Answer]] = OrderedDict()
        self._sizes: dict[str, int] = {}
        self._size = 0
        # The URLs that have used up a page's attempts. No other page is tried again for them.
        self.hopeless: set[str] = set()

    def get(self, url: str, fetch: Callable[[], Answer]) -> Answer:
        with self._lock:
            known = self._answers.get(url)
            shared = self._answers[url] = known or Future()
            self._answers.move_to_end(url)
        if known:
            return known.result()
        try:
            answer = fetch()
        except BaseException as error:
            self._drop(url)
            shared.set_exception(error)
            raise
        if any(name == "cache-control" and "no-store" in v for name, v in answer.header_lines):
            self._drop(url)
        else:
            # The tab then keeps it too, compiled.
            lines = [line for line in answer.header_lines if line[0] not in _CACHING_HEADERS]
            answer = answer._replace(header_lines=[*lines, _KEEP_IT])
            self._count(url, len(url) + len(answer.body))
        shared.set_result(answer)
        return answer

    def _drop(self, url: str) -> None:
        with self._lock:
            self._answers.pop(url, None)

    def _count(self, url: str, size: int) -> None:
        with self._lock:
            if url in self._answers and url not in self._sizes:
                self._sizes[url] = size
                self._size += size
            while self._size > _MOST_SHARED_BYTES:
                oldest, _ = self._answers.popitem(last=False)
                self._size -= self._sizes.pop(oldest, 0)

    def give_up_on(self, url: str) -> None:
        if len(self.hopeless) < _MOST_HOPELESS:
            self.hopeless.add(url)


class PageRequests:
    """Answers one page's requests, from several threads, and owns the list of what it lacks."""

    def __init__(
        self, settings: Settings, sender: Sender, shared: SharedFiles, slot: Slot, may_retry: bool
    ) -> None:
        self._settings = settings
        self._sender = sender
        self._shared = shared
        self._slot = slot
        self._may_retry = may_retry
        self._count = 0
        # The URLs that it has asked to GET, and those that were refused since they act.
        self.fetched: set[str] = set()
        self.unsafe: set[str] = set()
        self.losses: dict[Loss, None] = {}
        # Set if the page should be tried again, since it is not the page without this.
        self.failure: BaseException | None = None

    def answer(self, asked: Asked) -> Answer | None:
        url = normalize(asked.url)
        # The browser's own request for an icon has no kind.
        if asked.kind == "Image" or asked.headers.get("Accept", "").startswith("image/"):
            return _PIXEL
        if not url or self.failure:
            return None
        if asked.kind == "EventSource":
            self.note_loss(url, "event streams are not opened")
        if asked.kind not in (*_SHARED_KINDS, *_DATA_KINDS, "Other"):
            return None
        try:
            answer = self._shared_or_fetched(url, asked)
        except Refused as refusal:
            if refusal.reason == "unsafe":
                self.unsafe.add(url)
            self.note_loss(url, str(refusal), _FLAGS.get(refusal.reason))
        except PageError as error:
            self._note_failure(url, error)
        except BaseException as error:
            self.failure = error
        else:
            if asked.method == "GET":
                self.fetched.add(url)
            if answer.status >= 400:
                self.note_loss(url, f"it answered {answer.status}")
            return answer
        return None

    def _shared_or_fetched(self, url: str, asked: Asked) -> Answer:
        if asked.kind in _SHARED_KINDS:
            return self._shared.get(url, lambda: self._fetch(url, asked))
        return self._fetch(url, asked)

    def _fetch(self, url: str, asked: Asked) -> Answer:
        self._count += 1
        if self._count > _MOST_REQUESTS:
            raise Refused("requests", f"the page made more than {_MOST_REQUESTS:,} requests")
        headers = {k.title(): v for k, v in asked.headers.items() if not _OWN_HEADER.fullmatch(k)}
        response = self._sender.subrequest(self._slot, url, headers, asked.method, asked.body)
        if response.status in RETRIED_STATUSES:
            raise StatusError(response.status, response.headers)
        return answer_from(response)

    def _note_failure(self, url: str, error: PageError) -> None:
        is_own_host = host_of(url) == self._slot.host.name
        is_worth_a_retry = self._may_retry and url not in self._shared.hopeless
        if is_own_host and (is_worth_a_retry or error.kind in UNREACHABLE):
            self.failure = error
            return
        self._shared.give_up_on(url)
        self.note_loss(url, str(error))

    def note_loss(self, url: str, problem: str, remedy: str | None = None) -> None:
        # A script may have put a token in the query.
        address = url.partition("?")[0][:_LONGEST_URL]
        self.losses[Loss(printable(address), printable(problem), remedy)] = None
