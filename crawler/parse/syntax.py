"""What the stream and the rewriter must know of HTML's syntax, to read tags as a browser does."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

# What follows one of these start tags is text. `<script/>` is taken as a whole element, as in
# XHTML: a browser may read on as text, but this way no link is lost.
RAW_TEXT_TAGS = frozenset(
    {"iframe", "noembed", "noframes", "plaintext", "script", "style", "textarea", "title", "xmp"}
)
# Inside these, no tag starts raw text, "/>" ends an element, and CDATA sections count.
FOREIGN_ROOTS = ("svg", "math")
# The foreign elements whose children are HTML again.
_HTML_HOLDERS = {
    "svg": {"foreignobject", "desc", "title"},
    "math": {"mi", "mo", "mn", "ms", "mtext"},
}
_HTML_ENCODINGS = ("text/html", "application/xhtml+xml")
# The HTML tags that end any SVG or MathML that was left open.
ENDS_FOREIGN = frozenset({
    "b", "big", "blockquote", "body", "br", "center", "code", "dd", "div", "dl", "dt", "em",
    "embed", "h1", "h2", "h3", "h4", "h5", "h6", "head", "hr", "i", "img", "li", "listing", "menu",
    "meta", "nobr", "ol", "p", "pre", "ruby", "s", "small", "span", "strong", "strike", "sub",
    "sup", "table", "tt", "u", "ul", "var",
})  # fmt: skip
_FONT_ATTRIBUTES = ("color", "face", "size")


class _Foreign(NamedTuple):
    """An open element of SVG or MathML."""

    tag: str
    root: str
    holds_html: bool


class Context:
    """Follows tags as they pass, to tell where they stand: in SVG or MathML, or in a template.

    A browser also knows which HTML elements are open, and this does not. So it takes an unclosed
    <svg> to go on after its parent's end, up to the next tag that only HTML has. Nor does it
    know that a <frameset> makes a browser ignore tags such as <title> and <template>.
    """

    def __init__(self) -> None:
        self._foreign: list[_Foreign] = []
        # How often each tag is in that list, so that a stray end tag needs no search.
        self._open: Counter[str] = Counter()
        # The templates that are open, counted from the outermost that is no shadow root.
        self.inert_templates = 0
        # Anywhere inside <svg> or <math>, even in HTML that they hold.
        self.in_drawing = False

    @property
    def is_foreign(self) -> bool:
        """Whether the next tag is read by the rules of SVG and MathML."""
        return self.in_drawing and not self._foreign[-1].holds_html

    def start(self, tag: str, attributes: Mapping[str, str]) -> bool:
        """Notes a start tag. True if it opens an element of SVG or MathML."""
        if self.is_foreign and _ends_foreign(tag, attributes):
            self._leave_foreign()
        if self.is_foreign:
            parent = self._foreign[-1]
            root = "svg" if (parent.tag, tag) == ("annotation-xml", "svg") else parent.root
        elif tag in FOREIGN_ROOTS:
            root = tag
        else:
            if tag == "template" and (self.inert_templates or "shadowrootmode" not in attributes):
                self.inert_templates += 1
            return False
        self._foreign.append(_Foreign(tag, root, _holds_html(root, tag, attributes)))
        self._open[tag] += 1
        self.in_drawing = True
        return True

    def end(self, tag: str) -> None:
        if self._open[tag]:
            # In HTML that a drawing holds, an end tag such as </a> is most likely the HTML's own.
            if self.is_foreign or tag in (self._foreign[-1].tag, *FOREIGN_ROOTS):
                while self._pop() != tag:
                    pass
        elif tag == "template" and self.inert_templates:
            self.inert_templates -= 1
            self._leave_foreign()
        elif tag in ("p", "br"):
            self._leave_foreign()

    def is_open(self, tag: str) -> bool:
        """As an element of SVG or MathML."""
        return self._open[tag] > 0

    def _leave_foreign(self) -> None:
        while self.is_foreign:
            self._pop()

    def _pop(self) -> str:
        tag = self._foreign.pop().tag
        self._open[tag] -= 1
        self.in_drawing = bool(self._foreign)
        return tag


def html_name(tag: str) -> str:
    """Outside SVG, browsers read <image> as <img>."""
    return "img" if tag == "image" else tag


def _ends_foreign(tag: str, attributes: Mapping[str, str]) -> bool:
    if tag == "font":
        return any(name in attributes for name in _FONT_ATTRIBUTES)
    return tag in ENDS_FOREIGN


def _holds_html(root: str, tag: str, attributes: Mapping[str, str]) -> bool:
    if root == "math" and tag == "annotation-xml":
        return attributes.get("encoding", "").lower() in _HTML_ENCODINGS
    return tag in _HTML_HOLDERS[root]
