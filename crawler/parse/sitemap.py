"""Sitemaps and their indexes: XML or text, gzipped or not, read as a stream."""

import codecs
import zlib
from collections.abc import Iterator
from itertools import chain

from crawler.errors import PageError, Refused
from crawler.links import Link
from crawler.model import Parsed
from crawler.parse.document import Document
from crawler.urls import LONGEST_KEPT, normalize

_PIECE = 64 << 10
_GZIP_START = b"\x1f\x8b"
_GZIP_FORMAT = 16 + zlib.MAX_WBITS
_XML_STARTS = (b"<", codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
# The kind of edge that an element makes, by its path from the root.
_KINDS: dict[tuple[str, ...], str] = {
    ("urlset", "url", "loc"): "sitemap",
    ("sitemapindex", "sitemap", "loc"): "index",
}
_DEEPEST_PATH = max(len(path) for path in _KINDS)


def parse_sitemap(document: Document) -> Parsed:
    head = document.read_head(_PIECE)
    rest = document.chunks
    if head.startswith(_GZIP_START):
        rest = _gunzip(chain([head], rest), document.settings.max_size)
        head = next(rest, b"")
    head = head.removeprefix(codecs.BOM_UTF8).lstrip()
    read_entries = _xml_entries if head.startswith(_XML_STARTS) else _text_entries
    links: dict[Link, None] = {}
    for location, kind in read_entries(chain([head], rest)):
        if url := normalize(location):
            links[Link(url, kind)] = None
            document.check_count(len(links))
    return Parsed(list(links))


def _gunzip(chunks: Iterator[bytes], max_size: int) -> Iterator[bytes]:
    unpacker = zlib.decompressobj(wbits=_GZIP_FORMAT)
    size = 0
    try:
        for chunk in chunks:
            while not unpacker.eof and (piece := unpacker.decompress(chunk, _PIECE)):
                size += len(piece)
                if size > max_size:
                    raise Refused("max_size", f"unpacks to more than {max_size:,} bytes")
                chunk = unpacker.unconsumed_tail
                yield piece
    except zlib.error as error:
        raise PageError("parse", f"broken gzip in sitemap ({error})") from None
    if not unpacker.eof:
        raise PageError("parse", "the sitemap's gzip is cut short")


def _text_entries(chunks: Iterator[bytes]) -> Iterator[tuple[str, str]]:
    unfinished = ""
    for text in chain(codecs.iterdecode(chunks, "utf-8", "replace"), "\n"):
        lines = (unfinished[:LONGEST_KEPT] + text).replace("\r", "\n").split("\n")
        unfinished = lines.pop()
        yield from ((line, "sitemap") for line in lines if line)


def _xml_entries(chunks: Iterator[bytes]) -> Iterator[tuple[str, str]]:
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
            # A child of <loc> is an entity that was not expanded: the URL is unknown.
            if len(path) <= _DEEPEST_PATH and tuple(path) in _KINDS and len(element) == 0:
                yield element.text or "", _KINDS[tuple(path)]
            path.pop()
            # What has been read is dropped, so that memory stays flat.
            element.clear()
            parent = element.getparent()
            while parent is not None and element.getprevious() is not None:
                del parent[0]
    if path and path[0] in ("urlset", "sitemapindex"):
        raise PageError("parse", "the sitemap's XML is cut short or malformed")


def _pieces(chunks: Iterator[bytes]) -> Iterator[bytes]:
    for chunk in chunks:
        for start in range(0, len(chunk), _PIECE):
            yield chunk[start : start + _PIECE]


def _without_namespace(tag: str) -> str:
    """Of `{namespace}name`, or of `prefix:name` if the prefix was never declared."""
    return tag.rpartition("}")[2].rpartition(":")[2]
