"""The text that a reader sees on a page, block by block."""

from crawler.errors import Refused
from crawler.parse.tree import Tree

_UNSEEN = {"script", "style", "title"}
# These stand within a line of text. Any other tag starts a new block.
_INLINE = {
    "a", "abbr", "b", "cite", "code", "em", "font", "i", "kbd", "mark", "q", "s", "small", "span",
    "strong", "sub", "sup", "template", "time", "u", "var", "wbr",
}  # fmt: skip


def visible_blocks(body: bytes, encoding: str | None) -> list[str]:
    """Empty for a page whose tree would cost too much."""
    try:
        tree = Tree(body, encoding)
    except Refused:
        return []
    blocks: list[list[str]] = [[]]
    open_unseen = 0
    for step, node in tree.walk():
        if step == "text":
            if not open_unseen:
                blocks[-1].append(node.text_content or "")
        elif node.tag in _UNSEEN:
            open_unseen += 1 if step == "start" else -1
        elif node.tag not in _INLINE and blocks[-1]:
            blocks.append([])
    tidied = (" ".join("".join(texts).split()) for texts in blocks)
    return [block for block in tidied if block]
