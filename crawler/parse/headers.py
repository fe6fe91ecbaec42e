"""What the headers of an answer add to its page: a redirect, a canonical, robots directives."""

import re
from collections.abc import Mapping
from urllib.parse import quote

from requests.utils import parse_header_links

from crawler.links import Link, Links
from crawler.model import FetchedPage
from crawler.parse.resolver import Resolver
from crawler.parse.robots import apply_directives
from crawler.parse.rules import refresh_url
from crawler.text import printable
from crawler.urls import resolve, without_password

REDIRECTS = frozenset({300, 301, 302, 303, 307, 308})
_READING_HEADERS = ("content-type", "x-robots-tag", "refresh", "link")
_OTHER_SCHEME = re.compile(r"(?!https?:)[a-z][a-z0-9+.-]*:", re.IGNORECASE)


def header_url(value: str) -> str:
    """Header bytes outside ASCII are sent on as they came, as browsers do."""
    return re.sub("[\x80-\xff]+", lambda run: quote(run[0], encoding="latin-1"), value)


def redirect_target(url: str, status: int, headers: Mapping[str, str]) -> str | None:
    location = headers.get("location") if status in REDIRECTS else None
    return resolve(url, header_url(location)) if location else None


def reading_headers(headers: Mapping[str, str]) -> str:
    """Equal bodies make equal pages as long as this is equal too."""
    return "\n".join([headers[name] for name in _READING_HEADERS if name in headers])


def apply_location(page: FetchedPage, url: str, location: str) -> None:
    href = header_url(location)
    target, fragment = Resolver(url)(href)
    if target and href.strip():
        page.links.add(target, "redirect", None, fragment, 0)
    elif _OTHER_SCHEME.match(href):
        page.location = printable(without_password(href[:2000]))


def apply_headers(page: FetchedPage, url: str, headers: Mapping[str, str]) -> None:
    parsed = page.parsed
    if "x-robots-tag" in headers:
        apply_directives(parsed, headers["x-robots-tag"])
    if "link" in headers and not parsed.canonical:
        for link in parse_header_links(headers["link"]):
            if link.get("rel", "").lower() == "canonical":
                parsed.canonical = Resolver(url)(header_url(link["url"]))[0]
    if "refresh" in headers and page.in_scope and (refresh := refresh_url(headers["refresh"])):
        target, _ = Resolver(url)(header_url(refresh.href))
        if target and target != url:
            page.links = Links([Link(target, refresh.kind), *page.links])
