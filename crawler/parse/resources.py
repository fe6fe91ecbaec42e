"""Scripts, SVG files and web manifests: a copy or an archive needs the files that they name."""

from collections.abc import Iterator
from typing import Literal

from crawler.links import Link
from crawler.model import Parsed
from crawler.parse.document import Document
from crawler.parse.markup import Replacer, elements, rewrite_html, rewrite_script
from crawler.parse.resolver import Resolver
from crawler.parse.rules import meaning_of
from crawler.parse.scripts import json_urls, script_urls
from crawler.urls import path_of

Kind = Literal["script", "drawing", "manifest"]


def resource_kind(media_type: str | None, url: str) -> Kind | None:
    media_type = media_type or ""
    if media_type.endswith(("javascript", "ecmascript")):
        return "script"
    if media_type == "image/svg+xml":
        return "drawing"
    is_named_so = path_of(url).endswith((".webmanifest", "manifest.json"))
    if media_type == "application/manifest+json" or (is_named_so and "html" not in media_type):
        return "manifest"
    return None


def _text(body: bytes) -> str:
    """URLs are ASCII or UTF-8. Whatever else the file holds comes back from this unchanged."""
    return body.decode(errors="surrogateescape")


def _hrefs(kind: Kind, text: str) -> Iterator[str]:
    if kind == "drawing":
        links = (link for element in elements(text) for link in meaning_of(*element).links)
        return (link.url for link in links if link.kind == "asset")
    spans = script_urls(text) if kind == "script" else json_urls(text, "src")
    return (span.href for span in spans)


def parse_resource(kind: Kind, document: Document) -> Parsed:
    resolver = Resolver(document.url)
    urls: dict[str, None] = {}
    for href in _hrefs(kind, _text(document.read())):
        url, _ = resolver(href.encode(errors="replace").decode())
        if url:
            urls[url] = None
            document.check_count(len(urls))
    return Parsed([Link(url, "asset") for url in urls])


def rewrite_resource(kind: Kind, body: bytes, replace: Replacer) -> bytes:
    text = _text(body)
    if kind == "drawing":
        text = rewrite_html(text, replace)
    else:
        spans = script_urls(text) if kind == "script" else json_urls(text, "src")
        text = rewrite_script(text, spans, replace)
    return text.encode(errors="surrogateescape")
