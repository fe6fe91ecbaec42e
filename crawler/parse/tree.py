"""A page as an lxml tree. Whatever needs a page's structure starts here."""

from functools import cached_property
from itertools import dropwhile
from typing import Any, TypeAlias

from lxml import etree
from w3lib.encoding import to_unicode

from crawler.parse.nesting import limit_depth
from crawler.parse.syntax import ENDS_FOREIGN, FOREIGN_ROOTS, RAW_TEXT_TAGS

# lxml documents its element class under this name. It is used only as a type.
Element: TypeAlias = "etree._Element"
_HEAD_TAGS = ("base", "link", "meta", "noscript", "script", "style", "template", "title")


class Tree:
    """Owns the tree of one page, and knows whether libxml2 read the page as a browser would.

    `parser_class` decides the classes of the elements.
    """

    def __init__(
        self,
        body: bytes,
        encoding: str | None,
        parser_class: "type[etree.HTMLParser[Any]]" = etree.HTMLParser,
    ) -> None:
        self.body = body
        self.encoding = encoding or "utf-8"
        self._markup = to_unicode(body, self.encoding).encode()
        self._parser = parser_class(
            encoding="utf-8", huge_tree=True, remove_comments=True, collect_ids=False
        )
        self._as_parsed = etree.fromstring(self._markup, self._parser)
        # libxml2 gives up at 2,048 levels.
        self._is_too_deep = bool(self._parser.error_log.filter_from_fatals())

    @cached_property
    def root(self) -> Element:
        """A page that is too deep is mended only now, since its links come from the stream."""
        root: Element | None = self._as_parsed
        if self._is_too_deep:
            root = etree.fromstring(limit_depth(self._markup), self._parser)
        if root is None:
            root = self._parser.makeelement("html")
        _take_in_what_follows(root)
        return root

    def whole_body(self) -> Element:
        """Without a <body> tag, libxml2 leaves newer elements such as <main> in the head."""
        body = self.root.find("body")
        if body is None:
            body = etree.SubElement(self.root, "body")
        head = list(self.root.iterfind("head/*"))
        misplaced = list(dropwhile(lambda element: element.tag in _HEAD_TAGS, head))
        if misplaced:
            misplaced[-1].tail = (misplaced[-1].tail or "") + (body.text or "")
            body.text = None
            body[:0] = misplaced
        return body

    @property
    def is_exact(self) -> bool:
        """False if only the stream can tell which of the page's tags count."""
        # libxml2 has no rule for where a template ends.
        if self._is_too_deep or next(self.root.iter("template"), None) is not None:
            return False
        drawings = _outermost_drawings(self.root)
        if drawings and b"<![CDATA[" in self._markup:
            return False
        return not any(map(_may_be_misread, drawings))


def _take_in_what_follows(root: Element) -> None:
    """libxml2 starts another tree after </html>, where a browser goes on in the body."""
    later_roots = list(root.itersiblings())
    if later_roots:
        body = root.find("body")
        if body is None:
            body = etree.SubElement(root, "body")
        body.extend(later_roots)
        etree.strip_tags(body, "html", "head", "body")


def _outermost_drawings(root: Element) -> list[Element]:
    outermost = []
    inner: set[Element] = set()
    for drawing in root.iter(FOREIGN_ROOTS):
        if drawing not in inner:
            outermost.append(drawing)
            inner.update(drawing.iterdescendants(FOREIGN_ROOTS))
    return outermost


def _may_be_misread(drawing: Element) -> bool:
    """libxml2 has no rules for where a drawing ends, or for raw text in one."""
    if next(drawing.iter(ENDS_FOREIGN), None) is not None:
        return True
    texts = (raw.text or "" for raw in drawing.iter(RAW_TEXT_TAGS))
    return any("<" in text or "&" in text for text in texts)


def is_in_drawing(element: Element) -> bool:
    return next(element.iterancestors(FOREIGN_ROOTS), None) is not None


def text_of(element: Element) -> str:
    """All the text inside an element."""
    return etree.tostring(element, method="text", encoding=str, with_tail=False)


def remove(element: Element) -> None:
    """Take an element out of its tree. The text after it stays."""
    parent = element.getparent()
    if parent is None:
        return
    if element.tail:
        before = element.getprevious()
        if before is None:
            parent.text = (parent.text or "") + element.tail
        else:
            before.tail = (before.tail or "") + element.tail
    element.tail = None
    parent.remove(element)
