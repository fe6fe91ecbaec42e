"""Turns a final answer into a page: picks a parser, and reads no more than is needed."""

import re
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from pydantic_core import to_json

from crawler.decoding import limited
from crawler.engine.components import Components
from crawler.fetch.base import Response
from crawler.fetch.body import Body
from crawler.fetch.downloads import Download
from crawler.links import Links
from crawler.model import HTML_TYPES, FetchedPage, PageTask, Rendering, Revalidation, Role
from crawler.parse.document import Document, Parser
from crawler.parse.headers import REDIRECTS, apply_headers, apply_location, reading_headers
from crawler.parse.html import TREE_LIMIT
from crawler.parse.sitemap import SITEMAP_ROOT, parse_sitemap
from crawler.payloads import Payload
from crawler.policy.evidence import FILE_SAMPLE, file_evidence, page_evidence
from crawler.policy.refusals import is_named_as_login
from crawler.policy.routes import give_routes_their_urls
from crawler.policy.scope import Scope
from crawler.urls import drop_parameters, host_of, without_route

# The bytes that tell what an unlabelled body is.
_SNIFFED = 4096
# A larger script or drawing is saved unread.
_LARGEST_RESOURCE = 16 << 20
_UNLABELLED = (None, "unknown/unknown", "application/unknown", "*/*")
_HTML_START = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*(?:<!--|<(?:!doctype html|html|head|script|iframe|h1|div|font|table"
    rb"|a|style|title|b|body|br|p)[\s>])",
    re.IGNORECASE,
)
# What a server that labels everything as HTML may send for a script or an image.
_CODE_OR_BINARY = re.compile(rb"(?!(?:\xef\xbb\xbf)?\s*<)(?:\Z|.*?[;={(\0])", re.DOTALL)
_BODY_HEADERS = ("content-length:", "content-type:", "content-encoding:", "transfer-encoding:")
_FEED_TYPES = ("application/rss+xml", "application/atom+xml", "application/rdf+xml")
_XML_TYPES = ("application/xml", "text/xml", *_FEED_TYPES)
_GZIP_TYPES = ("application/gzip", "application/x-gzip", "application/octet-stream")
_SITEMAP_TYPES = (*_XML_TYPES, *_GZIP_TYPES, "text/plain", None)


class Reader:
    """Owns the choice of what to do with a body: parse it, save it, or leave it unread."""

    def __init__(self, components: Components, scope: Scope) -> None:
        self._components = components
        self._settings = components.settings
        self._scope = scope
        self._large_body_lock = threading.Lock()
        self._seeds = frozenset(components.seeds)

    def is_ordinary_page(self, response: Response) -> bool:
        """HTML for our own parser. A plugin may wait for something, so it shares no thread."""
        is_html = response.status == 200 and response.media_type in HTML_TYPES
        return is_html and response.media_type not in self._components.plugin_types

    def read(
        self,
        task: PageTask,
        response: Response,
        in_scope: bool,
        download: Download | None,
        rendering: Rendering | None,
    ) -> FetchedPage | None:
        """None if the page is the same as it was last time."""
        headers = response.headers
        page = FetchedPage(
            # The rest of a file that was cut off makes it whole.
            status=200 if response.status == 206 else response.status,
            content_type=response.media_type,
            size=response.length,
            reading_headers=reading_headers(headers),
            response_headers=self._storable_headers(response),
            in_scope=in_scope,
        )
        if rendering:
            _note_rendering(page, rendering)
        address = without_route(task.url)
        if response.first_byte_seconds is not None:
            page.first_byte_ms = round(1000 * response.first_byte_seconds)
        if response.status in REDIRECTS and "location" in headers:
            apply_location(page, address, headers["location"])
        elif response.status < 300:
            page.etag = headers.get("etag")
            page.last_modified = headers.get("last-modified")
            parser = self._choose_parser(task, response, page)
            if task.roles & Role.SUSPECT and page.content_type not in HTML_TYPES:
                page.evidence = file_evidence(task.url, response.peek(FILE_SAMPLE))
            if parser:
                if not self._parse_in_turn(task, response, page, parser):
                    return None
            elif download:
                self._save(response, page, download)
            elif self._is_archived(task, page):
                self._keep_for_archive(response, page)
            apply_headers(page, address, response.header_lines)
            if rendering and rendering.links:
                page.links.extend(Links(rendering.links))
                page.links.drop_repeats()
        elif self._is_archived(task, page):
            self._keep_for_archive(response, page)
        self._finish(task, page)
        return page

    def revalidation(self, task: PageTask, response: Response) -> Revalidation:
        """For an answer that says that the page has not changed."""
        return Revalidation(
            etag=response.headers.get("etag", task.etag),
            last_modified=response.headers.get("last-modified", task.last_modified),
            revalidated_headers=self._storable_headers(response),
        )

    def _storable_headers(self, response: Response) -> str:
        lines = self._components.credentials.without_secrets(response.header_lines)
        if response.status == 304:
            # Those would describe the body that was not sent.
            lines = [line for line in lines if not line.startswith(_BODY_HEADERS)]
        return to_json(lines).decode()

    def _choose_parser(
        self, task: PageTask, response: Response, page: FetchedPage
    ) -> Parser | None:
        """It may look at the body's first bytes, and then corrects the page's type."""
        if response.status == 206:
            return None
        is_only_asset = task.roles & (Role.ASSET | Role.PAGE) == Role.ASSET
        is_html_asset = is_only_asset and page.content_type in HTML_TYPES
        if is_html_asset and _CODE_OR_BINARY.match(response.peek(_SNIFFED)):
            # Browsers use it in spite of its label.
            page.content_type = None
            return None
        is_listed_as_sitemap = task.roles & Role.SITEMAP
        if page.content_type in _UNLABELLED or is_listed_as_sitemap:
            head = response.peek(_SNIFFED)
            if page.content_type in _UNLABELLED and _HTML_START.match(head):
                page.content_type = "text/html"
            is_html = page.content_type in HTML_TYPES and not SITEMAP_ROOT.search(head)
            if is_listed_as_sitemap and not is_html:
                return parse_sitemap
        if parser := self._components.parsers.get(page.content_type or ""):
            return parser if page.in_scope or self._is_needed_style(task, page) else None
        if parser := self._resource_parser(task, response, page):
            return parser
        return parse_sitemap if self._may_be_sitemap(task, page) else None

    def _resource_parser(
        self, task: PageTask, response: Response, page: FetchedPage
    ) -> Parser | None:
        """A copy needs what its scripts, drawings and manifests name."""
        if not (self._components.staging or self._is_archived(task, page)):
            return None
        from crawler.parse.resources import parse_resource, resource_kind

        kind = resource_kind(page.content_type, task.url)
        is_small = (response.length or 0) <= min(_LARGEST_RESOURCE, self._settings.max_size)
        return partial(parse_resource, kind) if kind and is_small else None

    def _is_archived(self, task: PageTask, page: FetchedPage) -> bool:
        return self._settings.archive and (page.in_scope or bool(task.roles & Role.ASSET))

    def _is_needed_style(self, task: PageTask, page: FetchedPage) -> bool:
        is_wanted = self._settings.external_assets or self._scope.covers_host(host_of(task.url))
        return page.content_type == "text/css" and is_wanted

    def _may_be_sitemap(self, task: PageTask, page: FetchedPage) -> bool:
        if self._settings.sitemaps and page.in_scope and page.content_type in _XML_TYPES:
            return True
        is_from_a_list = task.roles & Role.SEED and task.url not in self._seeds
        is_start = task.roles & Role.START and not is_from_a_list
        # A mirror saves the file that it is given.
        return (
            bool(is_start) and not self._components.staging and page.content_type in _SITEMAP_TYPES
        )

    def _save(self, response: Response, page: FetchedPage, download: Download) -> None:
        page.size, page.content_hash = download.save(response, *self._file_limit(response))

    def _keep_for_archive(self, response: Response, page: FetchedPage) -> None:
        page.payload = Payload(limited(response.chunks, *self._file_limit(response)))
        page.size = page.payload.size
        if page.status < 300:
            page.content_hash = page.payload.hash

    def _file_limit(self, response: Response) -> tuple[int, str]:
        """The most bytes, and that setting's name."""
        # The small limit for what is compressed keeps a bomb off the disk.
        setting = "max_size" if "content-encoding" in response.headers else "max_file_size"
        return getattr(self._settings, setting), setting

    def _parse_in_turn(
        self, task: PageTask, response: Response, page: FetchedPage, parser: Parser
    ) -> bool:
        """A large body waits on disk until it is whole, and then for its turn in memory."""
        is_large = response.buffer(TREE_LIMIT) is None
        chunks = limited(response.chunks, self._settings.max_size, "max_size")
        turn: AbstractContextManager[object] = nullcontext()
        if is_large:
            waiting = Payload(chunks)
            chunks = waiting.pieces()
            if page.content_type not in self._components.plugin_types:
                turn = self._large_body_lock
        arrived_at = time.monotonic()
        with turn:
            has_changed = self._parse(task, response, chunks, page, parser)
        page.held_up = time.monotonic() - arrived_at
        return has_changed

    def _parse(
        self,
        task: PageTask,
        response: Response,
        chunks: Iterator[bytes],
        page: FetchedPage,
        parser: Parser,
    ) -> bool:
        """False if the page is the same as last time."""
        settings = self._settings
        is_copied = self._components.staging is not None or settings.archive
        keep = is_copied or (settings.store_bodies and parser is not parse_sitemap)
        body = Body(chunks, keep)
        chunks = body.chunks
        is_read_alike = (task.old_status, task.old_reading_headers) == (
            page.status,
            page.reading_headers,
        )
        if task.old_hash and is_read_alike:
            chunks = iter(list(body.chunks))
            if body.finish() == task.old_hash:
                return False
        must_pay = bool(task.roles & Role.SUSPECT) and page.content_type in HTML_TYPES
        content_type = response.headers.get("content-type", "")
        page.parsed = parser(
            Document(without_route(task.url), content_type, chunks, settings, must_pay)
        )
        found = page.parsed.links
        page.links = found if isinstance(found, Links) else Links(found)
        page.content_hash = body.finish()
        page.size = body.size
        page.compressed = body.compressed()
        if must_pay:
            is_item = bool(task.roles & Role.ITEM)
            page.evidence = page_evidence(task.url, page.parsed.text, page.links, is_item)
            page.parsed.text = ""
        return True

    def _finish(self, task: PageTask, page: FetchedPage) -> None:
        links = page.links
        if self._settings.ignore_params:
            _drop_parameters(task.url, links, self._settings.ignore_params)
        if self._settings.may_render:
            give_routes_their_urls(task.url, links, page.parsed.anchors or (), self._scope)
        if page.parsed.nofollow:
            links.nofollows = [int(link.kind == "link" or link.nofollow) for link in links]
        if "redirect" in links.kinds:
            # Only the first redirect counts.
            first = links.kinds.index("redirect")
            links.kinds = ["link" if kind == "redirect" else kind for kind in links.kinds]
            links.kinds[first] = "redirect"
            page.location = links.urls[first]
        if page.parsed.login_form and is_named_as_login(task.url, page.parsed.title):
            page.parsed.login_form = "page"


def _note_rendering(page: FetchedPage, rendering: Rendering) -> None:
    page.payload = rendering.payload
    page.script_kind = rendering.script_kind
    page.rendering = rendering.result
    if rendering.losses:
        page.losses = to_json(rendering.losses).decode()
    if rendering.result == "added":
        # An equal body is then not enough to call the page unchanged.
        besides_body = zlib.crc32(to_json([rendering.links, rendering.losses, page.payload_hash]))
        page.reading_headers = f"{page.reading_headers}\n{besides_body}"


def _drop_parameters(source: str, links: Links, ignored: list[str]) -> None:
    for place, link in enumerate(links):
        url = drop_parameters(link.url, ignored)
        # A redirect that only adds a session id must be followed as it is, or it would loop.
        if link.kind != "redirect" or url != source:
            links.urls[place] = url
    links.drop_repeats()
