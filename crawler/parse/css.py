"""The URLs in a stylesheet: url(), @import and image-set().

A mirror rewrites them in place, so this gives exact positions, which CSS parsers do not.
"""

import re
import sys
from collections.abc import Iterator

from w3lib.encoding import http_content_type_encoding, read_bom, resolve_encoding, to_unicode

from crawler.links import Link, Span
from crawler.model import Parsed
from crawler.parse.document import Document
from crawler.parse.resolver import Resolver

# Rules out most styles cheaply.
_MAY_HAVE_URL = re.compile(r"url\(|image-set\(|@import", re.IGNORECASE)
_TOKEN = re.compile(
    r"""/\*.*?(?:\*/|\Z)
      | "(?P<double>(?:[^"\\\n]++|\\.)*+)"?
      | '(?P<single>(?:[^'\\\n]++|\\.)*+)'?
      | @namespace[^;]*+
      | (?<![\w-])url\(\s*+(?!["'])(?P<bare>(?:[^)\s\\]++|\\[0-9a-f]{1,6}\s?|\\.)*+)\s*+\)?
      | (?P<open>(?<![\w-])url\(|image-set\(|\()
      | (?P<import>@import)
      | [);{}]""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
_ESCAPE = re.compile(
    r"\\(?:(?P<code>[0-9a-f]{1,6})\s?|\n|(?P<character>.))", re.IGNORECASE | re.DOTALL
)
_SURROGATES = range(0xD800, 0xE000)
_CHARSET_RULE = re.compile(rb'@charset "([\w-]+)";')


def _unescape(escape: re.Match[str]) -> str:
    if not escape["code"]:
        return escape["character"] or ""
    code = int(escape["code"], 16)
    if code == 0 or code > sys.maxunicode or code in _SURROGATES:
        return "\ufffd"
    return chr(code)


def css_urls(css: str) -> Iterator[Span]:
    if not _MAY_HAVE_URL.search(css):
        return
    # For each open bracket, whether a string directly inside it is a URL.
    takes_url = [False]
    after_import = False
    for token in _TOKEN.finditer(css):
        group = token.lastgroup
        if group == "open":
            takes_url.append(token[0] != "(")
        elif group in ("double", "single", "bare"):
            href = _ESCAPE.sub(_unescape, token[group])
            is_url = group == "bare" or takes_url[-1] or after_import
            if is_url and href.strip()[:1] not in ("", "#"):
                yield Span(token.start(group), token.end(group), href, "asset")
        elif token[0] == ")" and len(takes_url) > 1:
            takes_url.pop()
        elif token[0] in ";{}":
            takes_url = [False]
        if not token[0].startswith("/*"):
            after_import = group == "import"


def css_encoding(content_type: str | None, body: bytes) -> str:
    """In the order that CSS Syntax gives: mark, header, @charset, UTF-8."""
    marked, _ = read_bom(body)
    declared = None
    if rule := _CHARSET_RULE.match(body):
        declared = resolve_encoding(rule[1].decode())
    return marked or http_content_type_encoding(content_type) or declared or "utf-8"


def parse_css(document: Document) -> Parsed:
    body = document.read()
    encoding = css_encoding(document.content_type, body)
    resolver = Resolver(document.url)
    urls: dict[str, None] = {}
    for span in css_urls(to_unicode(body, encoding)):
        url, _ = resolver(span.href)
        if url:
            urls[url] = None
            document.check_count(len(urls))
    return Parsed([Link(url, "asset") for url in urls], encoding=encoding)
