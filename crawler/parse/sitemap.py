"""Sitemaps and their indexes: XML or text, gzipped or not, read as a stream."""

import codecs
import zlib
from collections.abc import Iterator
from itertools import chain

from lxml import etree

from crawler.errors import PageError, Refused
from crawler.links import Link
from crawler.model import Parsed
from crawler.parse.document import Document
from crawler.urls import LONGEST_KEPT, normalize

_PIECE = 64 << 10
_KINDS = {("urlset", "url"): "sitemap", ("sitemapindex", "sitemap"): "index"}


def parse_sitemap(document: Document) -> Parsed:
    head = document.read_head(_PIECE)
    chunks: Iterator[bytes] = chain([head], document.chunks)
    if head.startswith(b"\x1f\x8b"):
        chunks = _gunzip(chunks, document.settings.max_size)
        head = next(chunks, b"")
    else:
        next(chunks)
    head = head.removeprefix(codecs.BOM_UTF8).lstrip()
    is_xml = head.startswith((b"<", codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    links: dict[Link, None] = {}
    for location, kind in (_xml_entries if is_xml else _text_entries)(chain([head], chunks)):
        if url := normalize(location):
            links[Link(url, kind)] = None
            document.check_count(len(links))
    return Parsed(list(links))


def _gunzip(chunks: Iterator[bytes], max_size: int) -> Iterator[bytes]:
    unpacker = zlib.decompressobj(wbits=31)
    size = 0
    try:
        for chunk in chunks:
            while not unpacker.eof and (piece := unpacker.decompress(chunk, _PIECE)):
                if (size := size + len(piece)) > max_size:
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
        *lines, unfinished = (unfinished[:LONGEST_KEPT] + text).replace("\r", "\n").split("\n")
        yield from ((line, "sitemap") for line in lines if line)


def _xml_entries(chunks: Iterator[bytes]) -> Iterator[tuple[str, str]]:
    parser = etree.XMLPullParser(
        ("start", "end"), resolve_entities=False, recover=True, remove_comments=True
    )
    path: list[str] = []
    for chunk in chunks:
        for start in range(0, len(chunk), _PIECE):
            parser.feed(chunk[start : start + _PIECE])
            for event, element in parser.read_events():
                assert isinstance(element, etree._Element)
                if event == "start":
                    path.append(str(element.tag).rpartition("}")[2].rpartition(":")[2])
                    continue
                # A child of <loc> is an entity that was not expanded: the URL is unknown.
                is_location = path.pop() == "loc" and len(path) == 2 and not len(element)
                if is_location and (kind := _KINDS.get((path[0], path[1]))):
                    yield element.text or "", kind
                element.clear()
                while element.getprevious() is not None and (up := element.getparent()) is not None:
                    del up[0]
    if path and path[0] in ("urlset", "sitemapindex"):
        raise PageError("parse", "the sitemap's XML is cut short or malformed")
