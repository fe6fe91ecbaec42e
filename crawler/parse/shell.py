"""Recognises a page that is only a shell, for scripts to draw in."""

from lxml import etree

from crawler.parse.tree import Tree

# What a page shows while it loads, or to a browser without scripts, is shorter than this.
_MOST_LETTERS = 120
# Such as "Loading…".
_MOST_IN_A_PLACE = 25
_FRAME = "self::nav or self::header or self::footer or self::aside or self::a or self::head"
_UNSEEN = "self::script or self::style or self::noscript or self::template"
_CONTENT_TEXTS = etree.XPath(f"//text()[not(ancestor::*[{_FRAME} or {_UNSEEN}])]")
_HAS_CODE = etree.XPath("boolean(//script[not(contains(@type, 'json'))])")
_HAS_OTHER_CONTENT = etree.XPath("boolean(//body//*[self::form or self::iframe or self::video])")
_HAS_LINKS = etree.XPath("boolean(//a[@href])")
_HAS_EMPTY_PLACE = etree.XPath(
    "boolean(//body//*[self::main or self::div[@id] or contains(name(), '-')]"
    f"[not(.//a or .//img)][string-length(normalize-space()) <= {_MOST_IN_A_PLACE}])"
)


def is_shell(tree: Tree) -> bool:
    root = tree.whole_body()
    if not _HAS_CODE(root) or _HAS_OTHER_CONTENT(root):
        return False
    letters = sum(len("".join(text.split())) for text in _CONTENT_TEXTS(root))
    if letters > _MOST_LETTERS:
        return False
    return bool(_HAS_EMPTY_PLACE(root)) or not (letters or _HAS_LINKS(root))
