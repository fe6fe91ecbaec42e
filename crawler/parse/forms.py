"""The forms of a page, with what a browser would send for each."""

from dataclasses import dataclass

from lxml import html
from w3lib.encoding import html_to_unicode

from crawler.parse.html import base_url
from crawler.urls import resolve

_NAMES = ".//input/@name | .//select/@name | .//textarea/@name | .//button/@name"
_DEFAULT_BUTTON = "(.//input[@type='submit'] | .//button[not(@type) or @type='submit'])[1]"


@dataclass
class Form:
    action: str | None
    method: str
    encoding: str
    # Every field's name, and the values that are sent if nobody types anything.
    names: set[str]
    values: list[tuple[str, str]]


def read_forms(url: str, content_type: str | None, body: bytes) -> list[Form]:
    encoding, text = html_to_unicode(content_type, body)
    # The extra tag keeps an empty page from being an error.
    root = html.document_fromstring(f"{text}<p>".encode(), html.HTMLParser(encoding="utf-8"))
    base = base_url(url, root.xpath("//base/@href"))
    forms = []
    for form in root.forms:
        values = form.form_values()
        for button in form.xpath(_DEFAULT_BUTTON):
            if name := button.get("name"):
                values.append((name, button.get("value", "")))
        action = form.get("action")
        target = resolve(base, action) if action else url
        forms.append(Form(target, form.method, encoding, set(form.xpath(_NAMES)), values))
    return forms
