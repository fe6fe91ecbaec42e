"""Scans a page as it streams in: slower than a tree, but right for any page, in little memory."""

import codecs
import re
import time
from collections.abc import Iterator, Mapping
from typing import Any

from lxml import etree

from crawler.errors import Refused
from crawler.parse.document import Document
from crawler.parse.scan import LONGEST_TEXT, MOST_VISIBLE_TEXT, OTHER_TAGS, Scan, is_for_crawlers

_PIECE = 16 << 10
# libxml2 ignores </template> while a <div> inside it is open, so the scan renames it.
_TEMPLATE_END = re.compile("</template(?=[\t\n\f\r />])", re.IGNORECASE)
_TAGS = {*OTHER_TAGS, "a", "template", "end-template", "svg", "noscript"}


class _Target:
    """Receives lxml's parser events."""

    def __init__(self, scan: Scan, wants_text: bool) -> None:
        self._scan = scan
        # The text since the last tag that mattered. Gathering it runs no Python code.
        self._texts: list[str] = []
        self.data = self._texts.append
        self._templates = 0
        self._containers = [""]
        self._link: str | None = None
        self._link_text = ""
        # The <script>, <style> or <title> that is open.
        self._raw: str | None = None
        self._content: list[str] = []
        self._visible: list[str] = []
        self._room_for_text = MOST_VISIBLE_TEXT if wants_text else 0

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        matters = tag in _TAGS
        if matters:
            self.hand_out_text()
            if tag == "template":
                # A declarative shadow root is part of the page.
                self._templates += bool(self._templates or "shadowrootmode" not in attributes)
            elif tag == "end-template":
                self._templates = max(0, self._templates - 1)
        if self._templates:
            return
        if "id" in attributes:
            self._scan.ids.append(attributes["id"])
        if "style" in attributes and "(" in attributes["style"]:
            self._scan.style_attributes.append(attributes["style"])
        if tag == "a":
            self._start_link(attributes)
        elif matters:
            self._start_other(tag, attributes)

    def _start_link(self, attributes: Mapping[str, str]) -> None:
        if self._link is not None:
            self._end_link()
        if attributes.get("name"):
            self._scan.names.append(attributes["name"])
        if "href" in attributes:
            self._link = self._scan.key_for(attributes)

    def _start_other(self, tag: str, attributes: Mapping[str, str]) -> None:
        if tag == "meta" and not is_for_crawlers(attributes):
            return
        if tag in ("svg", "noscript"):
            self._containers.append(tag)
        elif tag in ("script", "style", "title"):
            self._raw = tag
        if tag in OTHER_TAGS and tag not in ("style", "title"):
            self._scan.add_other(tag, attributes, self._containers[-1])

    def hand_out_text(self) -> None:
        texts = self._texts
        if not self._templates:
            if self._link is not None and len(self._link_text) < LONGEST_TEXT:
                self._link_text += "".join(texts)
            if self._raw in ("style", "title"):
                self._content += texts
            if self._room_for_text > 0 and self._raw not in ("script", "style"):
                self._room_for_text -= sum(map(len, texts))
                self._visible += texts
        texts.clear()

    def end(self, tag: str) -> None:
        if tag not in _TAGS:
            return
        self.hand_out_text()
        if tag == "a":
            self._end_link()
        elif tag == self._containers[-1]:
            self._containers.pop()
        elif self._raw:
            if self._raw != "script":
                self._scan.add_text(self._raw, "".join(self._content), self._containers[-1])
            self._raw, self._content = None, []

    def _end_link(self) -> None:
        if self._link is not None and not self._scan.links.get(self._link):
            self._scan.links[self._link] = self._link_text
        self._link, self._link_text = None, ""

    def close(self) -> None:
        self.hand_out_text()
        self._end_link()
        self._scan.text = " ".join(self._visible)


def scan_stream(chunks: Iterator[bytes], encoding: str, document: Document) -> Scan:
    scan = Scan(encoding)
    target: Any = _Target(scan, document.wants_text)
    parser = etree.HTMLParser(target=target, encoding="utf-8", huge_tree=True)
    # Unbalanced tags take quadratic time, so the clock is read between small pieces.
    deadline = time.thread_time() + document.settings.max_parse_time
    for piece in _pieces(codecs.iterdecode(chunks, encoding, "replace")):
        parser.feed(_TEMPLATE_END.sub("<end-template", piece).encode())
        target.hand_out_text()
        document.check_count(
            max(len(scan.links) + len(scan.others) + len(scan.actions), scan.anchor_count)
        )
        if time.thread_time() > deadline:
            raise Refused("max_parse_time", f"over {document.settings.max_parse_time:g} s to parse")
    parser.close()
    return scan


def _pieces(texts: Iterator[str]) -> Iterator[str]:
    """Small pieces that never cut a tag's name."""
    carried = ""
    for text in texts:
        for start in range(0, len(text), _PIECE):
            piece = carried + text[start : start + _PIECE]
            cut = piece.rfind("<", -len("</template"))
            piece, carried = (piece, "") if cut < 0 else (piece[:cut], piece[cut:])
            yield piece
    yield carried + "\n"
