"""Sitemaps and their indexes: XML, a feed or text, gzipped or not, read as a stream."""

import codecs
import html
import re
from collections.abc import Iterator
from itertools import chain

from crawler.decoding import GZIP_START, decoded, limited
from crawler.errors import PageError
from crawler.links import Link
from crawler.model import Parsed
from crawler.parse.document import Document
from crawler.urls import LONGEST_KEPT, normalize, resolve

_PIECE = 64 << 10
_UTF16_STARTS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_ATOM_LINK = ("feed", "entry", "link")
# The kind of edge that an element makes, by its path from the root.
_KINDS: dict[tuple[str, ...], str] = {
    ("urlset", "url", "loc"): "sitemap",
    ("sitemapindex", "sitemap", "loc"): "index",
    ("rss", "channel", "item", "link"): "sitemap",
    ("RDF", "item", "link"): "sitemap",
    _ATOM_LINK: "sitemap",
}
_DEEPEST_PATH = max(len(path) for path in _KINDS)
SITEMAP_ROOT = re.compile(rf"<(?:\w+:)?(?:{'|'.join(path[0] for path in _KINDS)})[\s>]".encode())
# After any error, such as a bare "&", libxml2 drops every entity. So it is shown this character
# in place of each "&", and the entities are expanded here.
_AMPERSAND = "\x7f"
_ENTITY = re.compile(r"&(?:amp|lt|gt|quot|apos|#\d{1,7}|#x[\da-fA-F]{1,6});")
_UNKNOWN_ENTITY = re.compile(r"&(?!(?:amp|lt|gt|quot|apos);)\w+;")


def parse_sitemap(document: Document) -> Parsed:
    head = document.read_head(_PIECE)
    rest = document.chunks
    if head.startswith(GZIP_START):
        unpacked = decoded(chain([head], rest), "gzip")
        rest = limited(unpacked, document.settings.max_size, "max_size")
        head = next(rest, b"")
    head = head.removeprefix(codecs.BOM_UTF8).lstrip()
    chunks: Iterator[bytes] = chain([head], rest)
    if head.startswith(_UTF16_STARTS):
        entries = _xml_entries(chunks, document.url)
    elif head.startswith(b"<"):
        hidden = (chunk.replace(b"&", _AMPERSAND.encode()) for chunk in chunks)
        entries = _xml_entries(hidden, document.url)
    else:
        entries = _text_entries(chunks)
    links: dict[Link, None] = {}
    for location, kind in entries:
        if url := normalize(location):
            links[Link(url, kind)] = None
            document.check_count(len(links))
    return Parsed(list(links))


def _text_entries(chunks: Iterator[bytes]) -> Iterator[tuple[str, str]]:
    unfinished = ""
    for text in chain(codecs.iterdecode(chunks, "utf-8", "replace"), "\n"):
        lines = (unfinished[:LONGEST_KEPT] + text).replace("\r", "\n").split("\n")
        unfinished = lines.pop()
        yield from ((line, "sitemap") for line in lines if line)


def _xml_entries(chunks: Iterator[bytes], own_url: str) -> Iterator[tuple[str, str]]:
    # Many sites have no sitemap, and their crawls never load lxml.
    from lxml import etree

    parser = etree.XMLPullParser(
        ("start", "end"), resolve_entities=False, recover=True, remove_comments=True
    )
    path: list[str] = []
    for piece in _pieces(chunks):
        parser.feed(piece)
        for event, element in parser.read_events():
            assert etree.iselement(element)
            if event == "start":
                path.append(_without_namespace(str(element.tag)))
                continue
            place = tuple(path) if len(path) <= _DEEPEST_PATH else ()
            if place == _ATOM_LINK:
                href = _expanded(element.get("href", ""))
                if href and element.get("rel", "alternate") == "alternate":
                    yield resolve(own_url, href) or "", _KINDS[place]
            elif place in _KINDS and len(element) == 0:
                yield _expanded(element.text or ""), _KINDS[place]
            path.pop()
            # What has been read is dropped, so that memory stays flat.
            element.clear()
            parent = element.getparent()
            while parent is not None and element.getprevious() is not None:
                del parent[0]
    if path and path[0] in ("urlset", "sitemapindex"):
        raise PageError("parse", "the sitemap's XML is cut short or malformed")


def _expanded(text: str) -> str:
    """Empty if it has an entity that the document defines: such a URL is unknown."""
    if _AMPERSAND not in text:
        return text
    text = text.replace(_AMPERSAND, "&")
    if _UNKNOWN_ENTITY.search(text):
        return ""
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)


def _pieces(chunks: Iterator[bytes]) -> Iterator[bytes]:
    for chunk in chunks:
        for start in range(0, len(chunk), _PIECE):
            yield chunk[start : start + _PIECE]


def _without_namespace(tag: str) -> str:
    """Of `{namespace}name`, or of `prefix:name` if the prefix was never declared."""
    return tag.rpartition("}")[2].rpartition(":")[2]
