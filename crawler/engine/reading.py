"""Turns a final answer into a page: picks a parser, and reads no more than is needed."""

import re
from collections.abc import Iterator
from itertools import chain

from crawler.engine.toolkit import Toolkit
from crawler.fetch.base import Response
from crawler.fetch.body import Body, limited
from crawler.fetch.downloads import Download
from crawler.links import Links
from crawler.model import HTML_TYPES, Page, Parsed, Role, Task
from crawler.parse.document import Document, Parser
from crawler.parse.headers import REDIRECTS, apply_headers, apply_location, meaningful
from crawler.parse.sitemap import parse_sitemap
from crawler.policy.refusals import is_named_as_login
from crawler.policy.scope import Scope
from crawler.policy.traps import is_suspect, nests_itself, sign
from crawler.urls import drop_parameters, host_of

_UNLABELLED = (None, "unknown/unknown", "application/unknown", "*/*")
_HTML_START = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*(?:<!--|<(?:!doctype html|html|head|script|iframe|h1|div|font|table"
    rb"|a|style|title|b|body|br|p)[\s>])",
    re.IGNORECASE,
)
_SITEMAP_ROOT = re.compile(rb"<(?:\w+:)?(?:urlset|sitemapindex)[\s>]")
_XML_TYPES = ("application/xml", "text/xml")
_SITEMAP_TYPES = (
    *(*_XML_TYPES, None, "text/plain"),
    *("application/gzip", "application/x-gzip", "application/octet-stream"),
)


class Reader:
    def __init__(self, toolkit: Toolkit, scope: Scope) -> None:
        self._toolkit, self._settings, self._scope = toolkit, toolkit.settings, scope

    def has_own_parser(self, response: Response) -> bool:
        """A plugin's parser may wait for something, so it does not share a thread."""
        media_type = response.media_type
        return media_type in HTML_TYPES and media_type not in self._toolkit.plugin_types

    def read(
        self, task: Task, in_scope: bool, response: Response, download: Download | None
    ) -> Page | None:
        """None if the page is the same as it was last time."""
        headers = response.headers
        page = Page(
            Parsed(),
            response.media_type,
            response.length,
            headers=meaningful(headers),
            in_scope=in_scope,
        )
        if response.status in REDIRECTS and "location" in headers:
            apply_location(page, task.url, headers["location"])
        elif response.status < 300:
            page.etag, page.last_modified = headers.get("etag"), headers.get("last-modified")
            if not self._read_body(task, response, page, download):
                return None
            apply_headers(page, task.url, headers)
        self._finish(task, page)
        return page

    def _read_body(
        self, task: Task, response: Response, page: Page, download: Download | None
    ) -> bool:
        """False if it is the same as last time."""
        settings = self._settings
        chunks, head = iter(response.chunks), b""
        if response.status != 206 and (page.media_type in _UNLABELLED or task.roles & Role.SITEMAP):
            head = next(chunks, b"")
            response.body = chunks = chain([head], chunks)
            if page.media_type in _UNLABELLED and _HTML_START.match(head):
                page.media_type = "text/html"
        parser = None if response.status == 206 else self._parser_for(task, page, head)
        if parser is None:
            if download:
                # The small limit for what is compressed keeps a bomb off the disk.
                limit = "max_size" if "content-encoding" in response.headers else "max_file_size"
                page.size, page.content_hash = download.save(
                    response, getattr(settings, limit), limit
                )
            return True

        keep = bool(download) or (settings.store_bodies and parser is not parse_sitemap)
        body = Body(limited(chunks, settings.max_size, "max_size"), keep)
        unparsed: Iterator[bytes] = body.chunks
        if task.old_hash and (task.old_status, task.old_headers) == (response.status, page.headers):
            unparsed = iter(list(body.chunks))
            if body.finish() == task.old_hash:
                return False
        suspect = is_suspect(task.url, task.depth, settings.trap_depth)
        content_type = response.headers.get("content-type", "")
        document = Document(task.url, content_type, unparsed, settings, suspect)
        page.parsed = parser(document)
        found = page.parsed.links
        page.links = found if isinstance(found, Links) else Links(found)
        page.content_hash, page.size, page.compressed = body.finish(), body.size, body.compressed()
        page.held_up = body.held_up
        if page.media_type in HTML_TYPES and (suspect or nests_itself(task.url, page.links)):
            text = page.parsed.text if suspect else page.content_hash
            page.signature = sign(task.url, task.depth, settings.trap_depth, text, page.links)
            page.parsed.text = ""
        return True

    def _parser_for(self, task: Task, page: Page, head: bytes) -> Parser | None:
        media_type, settings = page.media_type, self._settings
        if task.roles & Role.SITEMAP and (
            media_type not in HTML_TYPES or _SITEMAP_ROOT.search(head)
        ):
            return parse_sitemap
        if parser := self._toolkit.parsers.get(media_type or ""):
            own_style = media_type == "text/css" and (
                settings.external_assets or self._scope.covers_host(host_of(task.url))
            )
            return parser if page.in_scope or own_style else None
        listed = task.roles & Role.SEED and task.url not in self._toolkit.seeds
        is_start = task.roles & Role.START and not listed and not self._toolkit.staging
        may_list = settings.sitemaps and page.in_scope and media_type in _XML_TYPES
        return parse_sitemap if may_list or (is_start and media_type in _SITEMAP_TYPES) else None

    def _finish(self, task: Task, page: Page) -> None:
        links = page.links
        if ignored := self._settings.ignore_params:
            _drop_parameters(task.url, links, ignored)
        if page.parsed.nofollow:
            links.nofollows = [int(link.kind == "link" or link.nofollow) for link in links]
        if "redirect" in links.kinds:
            first = links.kinds.index("redirect")
            links.kinds = ["link" if kind == "redirect" else kind for kind in links.kinds]
            links.kinds[first], page.location = "redirect", links.urls[first]
        if page.parsed.login_form and is_named_as_login(task.url, page.parsed.title):
            page.parsed.login_form = "page"


def _drop_parameters(source: str, links: Links, ignored: list[str]) -> None:
    for place, link in enumerate(links):
        url = drop_parameters(link.url, ignored)
        # A redirect that only adds a session id must be followed as it is, or it would loop.
        if link.kind != "redirect" or url != source:
            links.urls[place] = url
    links.drop_repeats()
