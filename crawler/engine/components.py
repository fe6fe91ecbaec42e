"""The parts that a crawl's settings name, built and checked before anything is touched."""

import os
from pathlib import Path
from typing import Any

from crawler.browser.program import find_program
from crawler.config.model import Settings
from crawler.config.start import is_folder, seed_urls
from crawler.errors import SettingsError
from crawler.fetch.base import Fetcher, Request, Response
from crawler.fetch.credentials import Credentials
from crawler.fetch.folder import fetch_from_folder
from crawler.fetch.guard import Guard, is_on_private_network
from crawler.fetch.http import HttpFetcher
from crawler.folder.site import REDIRECTS_FILE, Folder
from crawler.logs import open_log
from crawler.model import HTML_TYPES
from crawler.parse.css import parse_css
from crawler.parse.document import Parser
from crawler.parse.html import parse_html
from crawler.parse.plugin import checked
from crawler.plugins import load_plugin
from crawler.policy.filters import UrlFilter
from crawler.policy.ordering import ORDERINGS, Ordering
from crawler.urls import host_of

_MOST_LINES_NAMED = 10


class Components:
    """Owns the fetcher, the parsers, the credentials, the plugins and the log."""

    def __init__(
        self, settings: Settings, staging: Path | None = None, force: bool = False
    ) -> None:
        self.settings = settings
        # Take the site's answers as they are, even if it seems to turn the crawl away.
        self.force = force
        # Where files that are not parsed are saved, in a mirror.
        self.staging = staging
        self.seeds = seed_urls(settings.start_urls, settings.folder_origin)
        self.credentials = Credentials(settings, self.seeds)
        self.http = HttpFetcher(settings, _guard(settings))
        self.folder = _open_folder(settings)
        self._fetcher: Fetcher = self._fetch_plainly
        if settings.fetcher:
            self._fetcher = load_plugin("fetcher", settings.fetcher, 1)
        # The Chromium program, if pages may be rendered.
        self.browser = find_program(settings.browser) if settings.may_render else None
        self.ordering: Ordering = ORDERINGS.get(settings.order) or load_plugin(
            "order", settings.order, 2
        )
        self.url_filter: UrlFilter | None = None
        if settings.url_filter:
            self.url_filter = load_plugin("url_filter", settings.url_filter, 1)
        plugins = {
            media_type.lower(): checked(load_plugin("parsers", name, 1))
            for media_type, name in settings.parsers.items()
        }
        self.parsers = _own_parsers(settings) | plugins
        self.plugin_types = set(plugins)
        self.log = open_log(settings)
        if self.folder and self.folder.redirects.bad_lines:
            lines = self.folder.redirects.bad_lines[:_MOST_LINES_NAMED]
            self.log.warning(f"{REDIRECTS_FILE} has lines that are no rules", lines=lines)

    def __reduce__(self) -> tuple[Any, ...]:
        """A spawned worker builds its own."""
        return Components, (self.settings, self.staging, self.force)

    def is_in_folder(self, url: str) -> bool:
        """The rest of the folder's host is asked over the network only with `external`."""
        if not self.folder:
            return False
        return url in self.folder if self.settings.external else self.folder.is_on_host(url)

    def fetch(self, request: Request) -> Response:
        return self._fetcher(request)

    def _fetch_plainly(self, request: Request) -> Response:
        if self.folder and self.is_in_folder(request.url):
            return fetch_from_folder(self.folder, request)
        return self.http(request)


def _own_parsers(settings: Settings) -> dict[str, Parser]:
    html: Parser = parse_html
    if settings.extract:
        from crawler.parse.extract import ExtractingParser

        html = ExtractingParser(settings.extract)
    parsers = dict.fromkeys(HTML_TYPES, html)
    if settings.assets or settings.external_assets:
        parsers["text/css"] = parse_css
    return parsers


def _guard(settings: Settings) -> Guard:
    if settings.allow_private is not None:
        return Guard((), settings.allow_private)
    online = {host_of(url): url for url in settings.start_urls if not is_folder(url)}
    if settings.login:
        online[host_of(settings.login.url)] = settings.login.url
    return Guard(set(online), all(map(is_on_private_network, online.values())))


def _open_folder(settings: Settings) -> Folder | None:
    if settings.folder and not os.access(settings.folder, os.R_OK):
        raise SettingsError(f"start_urls: {settings.folder} does not exist, or cannot be read")
    return settings.open_folder()
