"""Tells a login page from a page that has a login box somewhere."""

from lxml import etree

from crawler.parse.visible import parse_tree

_PASSWORD_FIELD = etree.XPath("//input[translate(@type, 'PASWORD', 'pasword') = 'password']")
# The smallest part of the page that holds both the field and a main heading.
_MAIN_PART = etree.XPath("ancestor::*[.//h1 or not(parent::*)][1]")
_TEXT = etree.XPath(".//text()[not(parent::script or parent::style or parent::option)]")
# Room for "forgot your password?", "sign up", and a word on why a login is needed.
_MOST_LINKS = 5
_MOST_WORDS = 150


def form_stands_alone(body: bytes, encoding: str) -> bool:
    """Whether the main part of the page is its password form and little else."""
    root = parse_tree(body, encoding)
    for field in _PASSWORD_FIELD(root) if root is not None else ():
        (part,) = _MAIN_PART(field)
        words = sum(len(text.split()) for text in _TEXT(part))
        if len(part.findall(".//a[@href]")) <= _MOST_LINKS and words <= _MOST_WORDS:
            return True
    return False
