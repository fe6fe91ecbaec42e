"""Rewrites a page, stylesheet, script, SVG file or manifest so that it works in the copy."""

import posixpath
import re
from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import quote

from w3lib.encoding import html_body_declared_encoding, read_bom, to_unicode

from crawler.model import HTML_TYPES
from crawler.parse.css import css_encoding
from crawler.parse.markup import Replacer, base_hrefs, rewrite_css, rewrite_html
from crawler.parse.resolver import PADDING, Resolver, base_url
from crawler.parse.resources import resource_kind, rewrite_resource
from crawler.store.queries import Entry
from crawler.urls import drop_parameters

_CHARSET_RULE = re.compile(r'\A\ufeff?(?:@charset "[^"]*";)?')


@lru_cache(maxsize=1 << 15)
def _relative(directory: str, path: str) -> str:
    here = directory.split("/")
    there = path.split("/")
    most_shared = min(len(here), len(there) - 1)
    shared = 0
    while shared < most_shared and here[shared] == there[shared]:
        shared += 1
    return "../" * (len(here) - shared) + quote("/".join(there[shared:]), safe="/@=+$!~")


class Converter:
    """Points the links of saved pages and stylesheets at the saved files.

    `paths` has the file for each saved URL, and for each URL that redirects to one.
    If the redirect names a fragment, that follows the path after a NUL.
    """

    def __init__(self, paths: Mapping[str, str], ignored_params: list[str]) -> None:
        self._paths = paths
        self._ignored_params = ignored_params

    def convert(self, page: Entry, body: bytes, path: str) -> bytes:
        if kind := resource_kind(page.content_type, page.url):
            return rewrite_resource(kind, body, self._replacer(page.url, page.url, "utf-8", path))
        encoding = page.encoding or "utf-8"
        if page.content_type == "text/css":
            replace = self._replacer(page.url, page.url, "utf-8", path)
            return _encode_css(rewrite_css(to_unicode(body, encoding), replace), body, encoding)
        if page.content_type in HTML_TYPES:
            text = to_unicode(body, encoding)
            base = base_url(page.url, base_hrefs(text))
            replace = self._replacer(page.url, base, encoding, path)
            return _encode_html(rewrite_html(text, replace), body, encoding)
        return body

    def _replacer(self, url: str, base: str, encoding: str, path: str) -> Replacer:
        resolver = Resolver(base, encoding)
        directory = posixpath.dirname(path)
        # The new address for each old one, or None to keep it.
        known: dict[str, str | None] = {}
        if base == url:
            # A link such as "#top" works as it is.
            known[""] = None

        def replace(href: str, _position: int) -> str | None:
            address, mark, fragment = href.strip(PADDING).partition("#")
            if address not in known:
                known[address] = self._address_for(resolver.page(address), directory)
            new = known[address]
            if new is None or new == address:
                return None
            # A redirect's own fragment wins over the link's.
            if "#" in new:
                return new
            return new + mark + fragment

        return replace

    def _address_for(self, url: str | None, directory: str) -> str | None:
        if url is None:
            return None
        found = self._paths.get(url)
        if not found and self._ignored_params:
            found = self._paths.get(drop_parameters(url, self._ignored_params))
        if not found:
            return url
        path, mark, fragment = found.partition("\0")
        address = _relative(directory, path)
        if mark:
            address += "#" + quote(fragment)
        return address


def _encode_css(text: str, original: bytes, encoding: str) -> bytes:
    if text.isascii() and css_encoding(None, original) == encoding:
        return text.encode()
    # There is no header any more to tell the encoding, and the page's own may differ.
    return _CHARSET_RULE.sub('@charset "UTF-8";', text, 1).encode()


def _encode_html(text: str, original: bytes, encoding: str) -> bytes:
    declared = read_bom(original)[0] or html_body_declared_encoding(original)
    if declared == encoding or (original.isascii() and encoding == "utf-8"):
        return text.encode(encoding, "xmlcharrefreplace")
    # The encoding came from a header. A byte order mark outranks whatever the page declares.
    return text.encode("utf-8-sig")
