"""Reads a page as it arrives, in little memory: for pages that a tree cannot hold.

libxml2 splits a page into tags as the HTML standard says, but nests them by older rules, and knows
nothing of SVG or templates. So the few tags that it would misread are respelled on their way in.
"""

import codecs
import re
import time
from collections.abc import Iterator, Mapping
from typing import Any

from lxml import etree

from crawler.errors import Refused
from crawler.model import Parsed
from crawler.parse.document import Document
from crawler.parse.scan import LONGEST_TEXT, MOST_VISIBLE_TEXT, Scan
from crawler.parse.syntax import FOREIGN_ROOTS, RAW_TEXT_TAGS, Context, html_name

_PIECE = 16 << 10
# Makes a tag's name one that libxml2 has no rules for.
_DISGUISE = "crawler-"
# libxml2 ignores </template> while a <div> inside it is open, so a start tag stands in for it.
_TEMPLATE_END = "crawler-template-end"
# A raw text element that stands in for a CDATA section, which libxml2 would end at any ">".
_CDATA_STAND_IN = "noembed"
# libxml2 drops a second one of these with its attributes, and closes everything at their end.
_OUTER_TAGS = ("html", "head", "body")
_MISREAD_TAGS = "|".join([*sorted(RAW_TEXT_TAGS), *_OUTER_TAGS, "noscript", "template"])
# A tag's attributes up to its ">" or "/>". It gives up at "<", so that a search is linear.
_TAG_REST = r"""(?:[^<>=/]++|/(?!>)|=\s*+(?:"[^"<]*+"|'[^'<]*+'|(?!["'])[^\s<>]*+))*+"""
_MISREAD = re.compile(
    rf"""<(?:(?P<slash>/?)(?P<name>{_MISREAD_TAGS})(?=[\s/>])(?:(?P<attributes>{_TAG_REST})/>)?
           |(?-i:!\[CDATA\[))""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
# The tags that change where text belongs, or how the tags after them are read.
_LANDMARKS = {*RAW_TEXT_TAGS, *FOREIGN_ROOTS, "a", "image", "noscript", "template", _TEMPLATE_END}


def parse_stream(document: Document, chunks: Iterator[bytes], encoding: str) -> Parsed:
    most_seconds = document.settings.max_parse_time
    deadline = time.thread_time() + most_seconds
    scan = Scan(document, encoding)
    target = _Target(scan, document.wants_text)
    feeder = _Feeder(target)
    # Unbalanced tags take quadratic time, so the clock is read between small pieces.
    for piece in _pieces(codecs.iterdecode(chunks, encoding, "replace")):
        feeder.feed(piece)
        target.hand_out_text()
        scan.check_counts()
        if time.thread_time() > deadline:
            raise Refused("max_parse_time", f"over {most_seconds:g} s to parse")
    feeder.close()
    return scan.finish()


def _pieces(texts: Iterator[str]) -> Iterator[str]:
    """Small pieces that cut no tag, unless it is longer than a piece."""
    pending = ""
    for text in texts:
        for start in range(0, len(text), _PIECE):
            pending += text[start : start + _PIECE]
            if len(pending) < _PIECE:
                continue
            cut = pending.rfind("<")
            if cut <= 0:
                # What ends with "]" may be in the middle of a "]]>".
                cut = max(len(pending.rstrip("]")), len(pending) - len("]]"))
            yield pending[:cut]
            pending = pending[cut:]
    yield pending


class _Target:
    """Receives lxml's events, and hands the elements and their texts to a scan."""

    def __init__(self, scan: Scan, wants_text: bool) -> None:
        self._scan = scan
        self.context = Context()
        # The raw text element that is open: until its end, nothing is a tag.
        self.raw_tag: str | None = None
        # The text since the last landmark. lxml calls `data`, and that runs no Python code.
        self._texts: list[str] = []
        self.data = self._texts.append
        # The open link's key in the scan, and its text so far.
        self._link: str | None = None
        self._link_text = ""
        # The open <script>, <style> or <title>, and its text so far.
        self._holder: str | None = None
        self._held: list[str] = []
        self._script_type = ""
        self._visible: list[str] = []
        self._room_for_text = MOST_VISIBLE_TEXT if wants_text else 0

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        if tag in _LANDMARKS or self.context.in_drawing:
            self._start_landmark(tag, attributes)
        elif attributes and not self.context.inert_templates:
            self._add(tag, attributes)

    def _add(self, tag: str, attributes: Mapping[str, str]) -> None:
        if attributes.get("id"):
            self._scan.add_ids([attributes["id"]])
        if tag == "a":
            self._end_link()
            self._link = self._scan.add_link(attributes)
        else:
            self._scan.add(tag, attributes)

    def _start_landmark(self, tag: str, attributes: Mapping[str, str]) -> None:
        self.hand_out_text()
        if tag == _TEMPLATE_END:
            self.context.end("template")
            return
        if tag in RAW_TEXT_TAGS:
            self.raw_tag = tag
        tag = tag.removeprefix(_DISGUISE)
        is_inert = self.context.inert_templates > 0
        if not self.context.start(tag, attributes):
            tag = html_name(tag)
        if is_inert:
            return
        self._add(tag, attributes)
        if tag == "noscript":
            self._scan.in_noscript = True
        elif tag in ("script", "style") or (tag == "title" and not self.context.in_drawing):
            self._end_holder()
            self._holder = tag
            self._script_type = attributes.get("type", "")

    def end(self, tag: str) -> None:
        # libxml2 ends a template with its parent, but only its own end tag does in a browser.
        if tag == "template" or (tag not in _LANDMARKS and not self.context.in_drawing):
            return
        self.hand_out_text()
        self.raw_tag = None
        tag = tag.removeprefix(_DISGUISE)
        if not self.context.inert_templates:
            if tag == "a":
                self._end_link()
            elif tag == "noscript":
                self._scan.in_noscript = False
            elif tag == self._holder:
                self._end_holder()
        self.context.end(tag)

    def hand_out_text(self) -> None:
        texts = self._texts
        if texts and not self.context.inert_templates:
            if self._link is not None and len(self._link_text) < LONGEST_TEXT:
                self._link_text += "".join(texts)
            if self._holder:
                self._held += texts
            if self._room_for_text > 0 and self._holder not in ("script", "style"):
                self._room_for_text -= sum(map(len, texts))
                self._visible += texts
        texts.clear()

    def _end_link(self) -> None:
        link_texts = self._scan.link_texts
        if self._link is not None and not link_texts.get(self._link):
            link_texts[self._link] = self._link_text[:LONGEST_TEXT]
        self._link = None
        self._link_text = ""

    def _end_holder(self) -> None:
        if self._holder == "style":
            self._scan.add_stylesheet("".join(self._held))
        elif self._holder == "script":
            self._scan.add_script(self._script_type, "".join(self._held))
        elif self._holder == "title" and self._scan.title is None:
            self._scan.title = "".join(self._held)
        self._holder = None
        self._held = []

    def close(self) -> None:
        self.hand_out_text()
        self._end_link()
        self._end_holder()
        self._scan.visible_text = "\n".join(self._visible)


class _Feeder:
    """Owns lxml's parser, and respells the tags that it would misread.

    How to spell a tag depends on where it stands, so all before it is parsed first.
    """

    def __init__(self, target: _Target) -> None:
        self._target = target
        # lxml's types ask for methods that it does not need.
        untyped: Any = target
        self._parser = etree.HTMLParser(target=untyped, encoding="utf-8", huge_tree=True)
        self._in_cdata = False
        self._send("<html><body>")

    def feed(self, piece: str) -> None:
        position = 0
        while True:
            if self._in_cdata:
                position = self._feed_cdata(piece, position)
            found = _MISREAD.search(piece, position)
            if not found:
                break
            self._send(piece[position : found.start()])
            position = found.end()
            if self._target.raw_tag:
                self._send(found[0])
            elif found["name"]:
                self._send(self._respell(found))
            elif self._target.context.in_drawing:
                self._send(f"<{_CDATA_STAND_IN}>")
                # That was no tag if it stood in a comment or in an attribute.
                self._in_cdata = self._target.raw_tag is not None
            else:
                self._send(found[0])
        self._send(piece[position:])

    def _feed_cdata(self, piece: str, position: int) -> int:
        """Returns the position after the section, or the piece's end."""
        end = piece.find("]]>", position)
        if end < 0:
            self._send(piece[position:])
            return len(piece)
        self._send(f"{piece[position:end]}</{_CDATA_STAND_IN}>")
        self._in_cdata = False
        return end + len("]]>")

    def _respell(self, found: re.Match[str]) -> str:
        name = found["name"].lower()
        context = self._target.context
        rest = found.string[found.end("name") : found.end()]
        if found["slash"]:
            if name in _OUTER_TAGS:
                return f"</{_DISGUISE}nothing{rest}"
            if context.is_open(name):
                return f"</{_DISGUISE}{name}{rest}"
            if name == "template":
                return f"<{_TEMPLATE_END}{rest}"
            return found[0]
        if name in _OUTER_TAGS or context.is_foreign:
            return f"<{_DISGUISE}{name}{rest}"
        if name == "template" and found["attributes"] is not None:
            return f"{found[0]}<{_TEMPLATE_END}>"
        return found[0]

    def _send(self, text: str) -> None:
        if text:
            self._parser.feed(text.encode())

    def close(self) -> None:
        self._parser.close()
