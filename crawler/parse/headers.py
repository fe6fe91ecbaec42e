"""What the headers of an answer add to its page: a redirect, links, robots directives."""

import re
from collections.abc import Iterable, Iterator, Mapping
from email.utils import unquote
from urllib.parse import quote

from crawler.links import Link, Links
from crawler.model import FetchedPage
from crawler.parse.resolver import Resolver
from crawler.parse.robots import apply_directives
from crawler.parse.rules import leads_to_related_page, refresh_url
from crawler.text import printable
from crawler.urls import resolve, without_password

REDIRECTS = frozenset({300, 301, 302, 303, 307, 308})
_READING_HEADERS = ("content-type", "x-robots-tag", "refresh", "link")
_OTHER_SCHEME = re.compile(r"(?!https?:)[a-z][a-z0-9+.-]*:", re.IGNORECASE)
# RFC 8288. requests has a parser too, but it splits at a comma or a semicolon inside quotes.
_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_LINK = re.compile(rf'<([^<>]*+)>((?:[^,"]|{_QUOTED})*+)')
_LINK_PARAMETER = re.compile(rf";\s*+([^\s;=]++)\s*+(?:=\s*+({_QUOTED}|[^;]*+))?")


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


def apply_headers(page: FetchedPage, url: str, header_lines: Iterable[tuple[str, str]]) -> None:
    for name, value in header_lines:
        if name == "x-robots-tag":
            apply_directives(page.parsed, value)
        elif name == "link":
            _apply_links(page, url, value)
        elif name == "refresh" and page.in_scope:
            _apply_refresh(page, url, value)


def _apply_refresh(page: FetchedPage, url: str, value: str) -> None:
    if refresh := refresh_url(value):
        target, _ = Resolver(url)(header_url(refresh.href))
        if target and target != url:
            page.links = Links([Link(target, refresh.kind), *page.links])


def _apply_links(page: FetchedPage, url: str, value: str) -> None:
    page.parsed.canonical = page.parsed.canonical or next(canonicals_in(url, value), None)
    for target, parameters in _links_in(url, value):
        if target != url and page.in_scope and leads_to_related_page(parameters):
            page.links.add(target, "link", None, None, 0)
    page.links.drop_repeats()


def canonicals_in(url: str, value: str) -> Iterator[str]:
    """In a Link header."""
    links = _links_in(url, value)
    return (
        target for target, named in links if "canonical" in named.get("rel", "").lower().split()
    )


def _links_in(url: str, value: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Each link's target and parameters. Of a repeated parameter, the first counts."""
    for href, rest in _LINK.findall(value):
        written = reversed(_LINK_PARAMETER.findall(rest))
        parameters = {name.lower(): unquote(text.strip()) for name, text in written}
        # With an anchor, a link may speak of some other document.
        is_about_this = resolve(url, header_url(parameters.get("anchor", ""))) == url
        if is_about_this and (target := resolve(url, header_url(href))):
            yield target, parameters
