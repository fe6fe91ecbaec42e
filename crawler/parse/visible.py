"""The text that a reader sees on a page, block by block."""

from lxml import etree

from crawler.parse.tree import Element, Tree

UNSEEN_TAGS = ("script", "style", "title")
# These stand within a line of text. Any other tag starts a new block.
INLINE_TAGS = frozenset(
    """
    a abbr b bdi bdo big cite code data del dfn em font i ins kbd mark nobr q s samp small span
    strike strong sub sup time tt u var wbr
    """.split()  # noqa: SIM905
)
# libxslt walks a tree several times as fast as Python does.
_TEXT_WITH_BREAKS = etree.XSLT(
    etree.XML(
        f"""<stylesheet version="1.0" xmlns="http://www.w3.org/1999/XSL/Transform">
          <output method="text" encoding="utf-8"/>
          <template match="/*" priority="1"><apply-templates/></template>
          <template match="{"|".join(UNSEEN_TAGS)}|template[not(@shadowrootmode)]"/>
          <template match="{"|".join(sorted(INLINE_TAGS))}"><apply-templates/></template>
          <template match="*"><text>\u2029</text><apply-templates/><text>\u2029</text></template>
        </stylesheet>"""
    )
)


def blocks_of(element: Element) -> list[str]:
    """Its text, with white space tidied. Neighbouring cells and paragraphs stay apart."""
    tidied = " ".join(str(_TEXT_WITH_BREAKS(element)).replace("\u2029", "\0").split())
    return list(filter(None, map(str.strip, tidied.split("\0"))))


def line_of(element: Element) -> str:
    """Its text as one line."""
    if len(element) == 0:
        return " ".join((element.text or "").split())
    return " ".join(blocks_of(element))


def visible_blocks(body: bytes, encoding: str | None) -> list[str]:
    return blocks_of(Tree(body, encoding).root)
