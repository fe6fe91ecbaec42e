"""Between fetch and parse: turns a page as it was sent into the page that a visitor sees."""

import threading
from contextlib import closing, nullcontext
from dataclasses import replace

from w3lib.encoding import html_encoding

from crawler.browser.tab import Answer, View
from crawler.browser.tabs import Tabs
from crawler.decoding import limited
from crawler.engine.components import Components
from crawler.engine.page_requests import PageRequests, SharedFiles
from crawler.engine.scheduler import Slot
from crawler.engine.sender import Sender
from crawler.fetch.base import Response
from crawler.links import Link
from crawler.model import PageTask, Parsed, Rendering
from crawler.parse.document import Document
from crawler.parse.html import parse_html
from crawler.parse.resolver import Resolver
from crawler.parse.rules import LONGEST_LINK_TEXT
from crawler.parse.shell import is_shell
from crawler.parse.tree import Tree
from crawler.payloads import Payload
from crawler.policy.script_kinds import Sampler, has_gained, script_kind
from crawler.text import printable
from crawler.urls import normalize, without_route

_RENDERED_TYPE = "text/html; charset=utf-8"
_OF_THE_OLD_BODY = ("content-encoding", "content-length", "transfer-encoding")
_MOST_LOSSES = 20


class Renderer:
    """Owns a worker's browser, and the choice of the pages that go through it."""

    def __init__(self, components: Components, program: str, sender: Sender) -> None:
        self._settings = settings = components.settings
        self._is_mirror = components.staging is not None
        self._sender = sender
        self._tabs = Tabs(program, settings)
        self._shared = SharedFiles()
        self._sampler = Sampler()
        # Samples take turns in one tab, since a new tab costs more than a page does.
        self._sample_lock = threading.Lock()

    def is_sure_of(self, task: PageTask) -> bool:
        """Whether it will render the page, whatever that holds."""
        is_route = "#" in task.url
        return self._settings.render or is_route or task.old_rendering in ("added", "wanted")

    def render(self, task: PageTask, slot: Slot, response: Response) -> tuple[Response, Rendering]:
        """The answer with its body read, and replaced if scripts have added to it."""
        with closing(response):
            body = b"".join(limited(response.chunks, self._settings.max_size, "max_size"))
        response.body = body
        kind = None if self._settings.render else script_kind(task.url, body)
        is_sure = self.is_sure_of(task) or self._sampler.has_gained(kind)
        if not (is_sure or self._sampler.takes(kind)):
            return response, Rendering(kind)

        rendering = Rendering(kind, "added")
        with nullcontext() if is_sure else self._sample_lock:
            drawn = _with_body(response, self._draw(task, slot, response, rendering))
        if is_sure or self._has_gained(task, response, drawn, rendering):
            self._sampler.note_gain(kind)
            return self._to_keep(task, response, drawn, rendering), rendering
        return response, Rendering(kind, "nothing", losses=rendering.losses)

    def _draw(self, task: PageTask, slot: Slot, response: Response, rendering: Rendering) -> bytes:
        settings = self._settings
        may_retry = task.attempts + 1 < settings.attempts
        requests = PageRequests(settings, self._sender, self._shared, slot, may_retry)
        headers = [line for line in response.header_lines if line[0] == "content-type"]
        cookies = self._sender.cookies_for_scripts(without_route(task.url))
        headers += (("set-cookie", cookie) for cookie in cookies)
        document = Answer(200, headers, b"".join(response.chunks))
        view = self._tabs.show(task.url, document, requests.answer)
        if requests.failure:
            raise requests.failure
        for url in view.sockets:
            requests.note_loss(url, "WebSockets are not opened")
        if view.has_more_below:
            requests.note_loss("", "the page goes on below", "a higher --max-scrolls")
        if view.has_open_requests:
            requests.note_loss("", "the page kept making requests", "a higher --deadline")
        rendering.losses = sorted(requests.losses, key=str)[:_MOST_LOSSES]
        rendering.links = _links_of(task.url, view)
        if self._is_mirror or settings.archive:
            loaded = filter(None, map(normalize, sorted({*view.loaded, *requests.fetched})))
            rendering.links += (Link(url, "asset") for url in loaded if url not in requests.unsafe)
        return f"<!DOCTYPE html>\n{view.markup}".encode(errors="replace")

    def _to_keep(
        self, task: PageTask, sent: Response, drawn: Response, rendering: Rendering
    ) -> Response:
        if self._settings.archive:
            rendering.payload = Payload(sent.chunks)
        if not self._is_mirror:
            return drawn
        # In a copy the scripts run again, and expect the page as it was sent. But an empty shell
        # would show nothing from a file.
        body = b"".join(sent.chunks)
        if is_shell(Tree(body, html_encoding(sent.headers["content-type"], body))):
            return drawn
        rendering.links += self._parse(task, drawn).links
        return sent

    def _has_gained(
        self, task: PageTask, sent: Response, drawn: Response, rendering: Rendering
    ) -> bool:
        before = self._parse(task, sent)
        if self._is_mirror or self._settings.archive:
            # For a copy, a file that only a script names is a gain too.
            named = {link.url for link in before.links}
            if any(link.kind == "asset" and link.url not in named for link in rendering.links):
                return True
        return has_gained(task.url, before, self._parse(task, drawn), rendering.links)

    def _parse(self, task: PageTask, response: Response) -> Parsed:
        content_type = response.headers["content-type"]
        url = without_route(task.url)
        return parse_html(Document(url, content_type, iter(response.chunks), self._settings, True))


def _with_body(response: Response, body: bytes) -> Response:
    headers = {k: v for k, v in response.headers.items() if k not in _OF_THE_OLD_BODY}
    return replace(response, headers=headers | {"content-type": _RENDERED_TYPE}, body=body)


def _links_of(url: str, view: View) -> list[Link]:
    """Those that are not in the markup."""
    address = without_route(url)
    resolver = Resolver(address)
    links = []
    if view.left_for:
        target, fragment = resolver(view.left_for)
        if target and target != address:
            links.append(Link(target, "redirect", None, fragment))
    for href, text in view.passing_links:
        target, fragment = resolver(href)
        if target:
            tidy_text = " ".join(text.split())[:LONGEST_LINK_TEXT]
            links.append(Link(target, "link", printable(tidy_text), fragment))
    return links
