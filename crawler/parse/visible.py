"""The text that a reader sees on a page, block by block."""

from lxml import etree
from w3lib.encoding import to_unicode

_INLINE = (
    *("a", "abbr", "b", "cite", "code", "em", "font", "i", "kbd", "mark", "q", "s", "small"),
    *("span", "strong", "sub", "sup", "time", "u", "var"),
)


def parse_tree(body: bytes, encoding: str | None) -> etree._Element | None:
    parser = etree.HTMLParser(encoding="utf-8", huge_tree=True, remove_comments=True)
    return etree.fromstring(to_unicode(body, encoding or "utf-8").encode(), parser)


def visible_blocks(body: bytes, encoding: str | None) -> list[str]:
    root = parse_tree(body, encoding)
    if root is None:
        return []
    etree.strip_elements(root, "script", "style", "template", "title", with_tail=False)
    etree.strip_tags(root, *_INLINE)
    return [block for text in root.itertext() if (block := " ".join(text.split()))]
