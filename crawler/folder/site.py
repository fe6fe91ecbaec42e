"""Which file answers a URL, and which URL a file has."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from crawler.files import read_text
from crawler.folder.redirects import Match, Redirects
from crawler.urls import host_of, origin_of, path_of, resolve

REDIRECTS_FILE = "_redirects"
ERROR_PAGE = "404.html"
_INDEX_NAMES = ("index.html", "index.htm")
_PAGE_ENDINGS = (".html", ".htm", ".xhtml")
_PACKAGES_FOLDER = "node_modules"


class Found(NamedTuple):
    """How the host answers."""

    status: int
    file: Path | None = None
    location: str | None = None


_NOT_FOUND = Found(404)


class Folder:
    """Owns the mapping between the URLs below `address` and the files under one folder.

    `start` is the folder, or a page in it. No file outside the folder is ever given.
    """

    def __init__(self, start: str, address: str, clean_urls: bool) -> None:
        self.root = Path(start).resolve()
        if self.root.is_file():
            self.root = self.root.parent
        self.address = address + "/"
        self._base = path_of(self.address).removesuffix("/")
        self._clean_urls = clean_urls
        rules = self.root / REDIRECTS_FILE
        text = read_text(rules) if os.access(rules, os.R_OK) and rules.is_file() else ""
        self.redirects = Redirects(text, host_of(self.address))

    def is_on_host(self, url: str) -> bool:
        return host_of(url) == host_of(self.address)

    def __contains__(self, url: str) -> bool:
        return self.is_on_host(url) and f"{path_of(url)}/".startswith(f"{self._base}/")

    def look_up(self, url: str) -> Found | None:
        """None for a URL of the same host that some other site may answer."""
        path = path_of(url)
        if url not in self:
            return self._look_up_outside(url)
        own = self._by_files(url, path.removeprefix(self._base))
        for match, base in self._matches(url):
            if match.rule.is_forced or own is _NOT_FOUND:
                return self._by_rule(url, match, base)
        return own

    def _look_up_outside(self, url: str) -> Found | None:
        path = path_of(url)
        found = self._by_files(url, path)
        if path == "/robots.txt":
            return found
        # A link to one of the folder's own files has forgotten the base path.
        return _NOT_FOUND if path != "/" and found is not _NOT_FOUND else None

    def _matches(self, url: str) -> Iterator[tuple[Match, str]]:
        """A rule's paths may include the base or not. Each match comes with what they lack."""
        path = path_of(url)
        query = url.partition("?")[2]
        for match in self.redirects.matches(path, query) if self._base else ():
            if f"/{'/'.join(match.rule.segments)}/".startswith(f"{unquote(self._base)}/"):
                yield match, ""
        for match in self.redirects.matches(path.removeprefix(self._base), query):
            yield match, self._base

    def _by_rule(self, url: str, match: Match, base: str) -> Found:
        rule = match.rule
        if rule.status >= 400:
            return Found(rule.status)
        target = resolve(url, base + match.target if match.target[:1] == "/" else match.target)
        if target and rule.status < 300 and target in self:
            return self._by_files(target, path_of(target).removeprefix(self._base))
        _, mark, query = url.partition("?")
        if target and "?" not in target and not rule.parameters:
            target += mark + query
        if target and "#" in match.target:
            target += "#" + match.target.partition("#")[2]
        # The host would fetch the other site's page itself. Here the crawl is sent there.
        return Found(302 if rule.status < 300 else rule.status, location=target or match.target)

    def _by_files(self, url: str, path: str) -> Found:
        name = unquote(path, errors="surrogateescape")
        place = self.root / name.lstrip("/")
        if name.endswith("/"):
            candidates = [place / index for index in _INDEX_NAMES]
        elif self._clean_urls and name:
            candidates = [place, Path(f"{place}.html")]
        else:
            candidates = [place]
        for candidate in candidates:
            if self._file(candidate):
                return Found(200, candidate)
        if not name.endswith("/") and (real := self._inside(place)) and real.is_dir():
            page, mark, query = url.partition("?")
            return Found(301, location=f"{page}/{mark}{query}")
        return _NOT_FOUND

    def _file(self, place: Path) -> Path | None:
        real = self._inside(place)
        return real if real and real.is_file() else None

    def _inside(self, place: Path) -> Path | None:
        """Where it really is, if it exists in the folder. Raises PermissionError."""
        try:
            real = place.resolve(strict=True)
        except PermissionError:
            raise
        except (OSError, ValueError, RuntimeError):
            return None
        return real if real.is_relative_to(self.root) else None

    def file_for(self, url: str) -> Path | None:
        try:
            found = self.look_up(url)
        except PermissionError:
            return None
        return found.file if found else None

    def pages_besides(self, urls: Iterable[str]) -> Iterator[str]:
        """The URL of each HTML file that none of these URLs gives."""
        given = {self.file_for(url) for url in urls if url in self}
        for directory, inner, names in os.walk(self.root):
            inner[:] = [name for name in inner if name[0] != "." and name != _PACKAGES_FOLDER]
            for file in (Path(directory, name) for name in names):
                if file.name.lower().endswith(_PAGE_ENDINGS) and file not in given:
                    url = self._url_of(file)
                    # A forced rule may hide it, and a symbolic link may lead out of the folder.
                    if self.file_for(url) == file:
                        yield url

    def _url_of(self, file: Path) -> str:
        path = quote(os.fsencode(file.relative_to(self.root)), safe="/!$&'()*+,;=:@")
        if file.name == _INDEX_NAMES[0]:
            path = path.removesuffix(file.name)
        return self.address + path

    def likely_base(self, url: str) -> str | None:
        """For a missing URL: the address below which the folder would have it."""
        _, first, *rest = path_of(url).split("/")
        if self._base or not rest or not self.file_for(f"{self.address}{'/'.join(rest)}"):
            return None
        return f"{origin_of(url)}/{first}/"
