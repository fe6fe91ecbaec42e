"""The forms of a page, with what a browser would send for each."""

from dataclasses import dataclass
from typing import Any

from lxml import html
from w3lib.encoding import html_encoding

from crawler.parse.resolver import base_url
from crawler.parse.tree import Tree
from crawler.urls import resolve

_FIELDS = ("input", "select", "textarea", "button")
_DEFAULT_BUTTON = "(.//input[@type='submit'] | .//button[not(@type) or @type='submit'])[1]"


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
    encoding = html_encoding(content_type, body)
    # This parser's elements know what a form sends.
    root: Any = Tree(body, encoding, html.HTMLParser).root
    base = base_url(url, root.xpath("//base[not(ancestor::template)]/@href"))
    forms = []
    for form in root.forms:
        names = {field.attrib["name"] for field in form.iter(_FIELDS) if "name" in field.attrib}
        values = form.form_values()
        for button in form.xpath(_DEFAULT_BUTTON):
            if name := button.get("name"):
                values.append((name, button.get("value", "")))
        action = form.get("action")
        target = resolve(base, action) if action else url
        forms.append(Form(target, form.method, encoding, names, values))
    return forms
