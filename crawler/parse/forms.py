"""The forms of a page, with what a browser would send for each."""

from dataclasses import dataclass
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from w3lib.encoding import html_encoding

from crawler.parse.resolver import base_url
from crawler.parse.tree import Tree
from crawler.urls import resolve

if TYPE_CHECKING:
    from lxml.html import FormElement

_FIELDS = ("input", "select", "textarea", "button")
_DEFAULT_BUTTON = "(.//input[@type='submit'] | .//button[not(@type) or @type='submit'])[1]"
_TABLE_PARTS = ("table", "thead", "tbody", "tfoot", "tr")


@dataclass
class Form:
    """Where a form is sent, how, and with what."""

    action: str | None
    method: str
    encoding: str
    # Every field's name, and the values that are sent if nobody types anything.
    names: set[str]
    values: list[tuple[str, str]]


def read_forms(url: str, content_type: str | None, body: bytes) -> list[Form]:
    """Raises Refused for a page whose tree would cost too much."""
    # Most crawls never log in, and so never load lxml.
    from lxml import html

    from crawler.parse.lxml_view import lxml_view

    encoding = html_encoding(content_type, body)
    tree = Tree(body, encoding)
    # These elements know what a form sends.
    root: Any = lxml_view(tree, html.HTMLParser())
    base = base_url(url, root.xpath("//base[not(ancestor::template)]/@href"))
    forms = []
    for form in tree.deadline.watch(root.forms):
        _gather_fields_from_table(form)
        names = {field.attrib["name"] for field in form.iter(_FIELDS) if "name" in field.attrib}
        values = form.form_values()
        for button in form.xpath(_DEFAULT_BUTTON):
            if name := button.get("name"):
                values.append((name, button.get("value", "")))
        action = form.get("action")
        target = resolve(base, action) if action else url
        forms.append(Form(target, form.method, encoding, names, values))
    return forms


def _gather_fields_from_table(form: "FormElement") -> None:
    """In `<table><form><tr>` the tree leaves the form empty, yet it owns the fields after it."""
    parent = form.getparent()
    if parent is None or parent.tag not in _TABLE_PARTS:
        return
    table = next(form.iterancestors("table"), parent)
    # A field that stands outside any cell is moved to just before the table.
    preceding = table.itersiblings(preceding=True)
    fields = list(takewhile(lambda element: element.tag in _FIELDS, preceding))
    fields.reverse()
    elements = list(table.iter("form", *_FIELDS))
    following = elements[elements.index(form) + 1 :]
    fields += takewhile(lambda element: element.tag != "form", following)
    form.extend(fields)
