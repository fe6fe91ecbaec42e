"""The text that a reader sees on a page, block by block."""

from lxml import etree

from crawler.parse.tree import Tree

_UNSEEN = ("script", "style", "template", "title")
# These stand within a line of text. Any other tag starts a new block.
_INLINE = {
    "a", "abbr", "b", "cite", "code", "em", "font", "i", "kbd", "mark", "q", "s", "small", "span",
    "strong", "sub", "sup", "time", "u", "var", "wbr",
}  # fmt: skip


def visible_blocks(body: bytes, encoding: str | None) -> list[str]:
    root = Tree(body, encoding).root
    etree.strip_elements(root, *_UNSEEN, with_tail=False)
    etree.strip_tags(root, *_INLINE)
    tidied = (" ".join(text.split()) for text in root.itertext())
    return [block for block in tidied if block]
