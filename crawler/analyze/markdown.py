"""Turns a page's content into Markdown, and notes where each of its sections begins."""

import re
from copy import deepcopy
from typing import NamedTuple

from html_to_markdown import ConversionError, ConversionOptions, PreprocessingOptions, convert
from lxml import etree

from crawler.parse.resolver import Resolver
from crawler.parse.tree import Element, remove, text_of
from crawler.parse.visible import blocks_of, line_of

_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_OPTIONS = ConversionOptions(
    extract_metadata=False,
    compact_tables=True,
    escape_asterisks=True,
    escape_underscores=True,
    expand_abbreviations=False,
    highlight_style="none",
    hidden_content="reachable",
    bullets="-",
    sup_symbol="^",
    # The content has been chosen already.
    preprocessing=PreprocessingOptions(enabled=False),
)
_LANGUAGE = re.compile(r"(?:^|\s)(?:language-|lang-|highlight-(?:source-)?|brush:\s*)([\w+#]+)")
_NO_LANGUAGE = ("default", "none", "text", "plaintext")
_LEVELS_AROUND_CODE = 3
_LINE_NUMBERS = re.compile(r"[\d\s]+")
# Private characters, which carry a heading's number through the conversion.
_MARK = re.compile("\U0010fffd(\\d+)\U0010fffd")
# Within a word, as in snake_case, an underscore needs no escape.
_NEEDLESS_ESCAPE = re.compile(r"\\(?<=[^\W_]\\)(?=_[^\W_])")


class Section(NamedTuple):
    """A heading, at an offset in the Markdown."""

    offset: int
    level: int
    title: str
    anchor: str | None


def to_markdown(content: Element, resolver: Resolver) -> tuple[str, list[Section]]:
    """It changes the tree."""
    _unwrap_layout_tables(content)
    for code in content.iter("pre"):
        _name_language(code)
    _repeat_listings_after_tables(content)
    _make_urls_absolute(content, resolver)
    headings = [heading for heading in content.iter(_HEADINGS) if text_of(heading).strip()]
    sections = [Section(0, int(str(h.tag)[1]), line_of(h), _anchor_of(h)) for h in headings]
    for number, heading in enumerate(headings):
        heading.text = f"\U0010fffd{number}\U0010fffd{(heading.text or '').lstrip()}"
    content.tag = "div"
    markup = etree.tostring(content, method="html", encoding=str, with_tail=False)
    try:
        text = convert(markup, _OPTIONS).content or ""
    except ConversionError:
        text = "\n\n".join(blocks_of(content)).replace("<", "\\<")
    # Otherwise the backslash may be the page's own, in a listing.
    if "\\_" not in markup:
        text = _NEEDLESS_ESCAPE.sub("", text)
    return _without_marks(text.strip() + "\n", sections)


def _without_marks(text: str, sections: list[Section]) -> tuple[str, list[Section]]:
    found = []
    removed = 0
    for mark in _MARK.finditer(text):
        line_start = text.rfind("\n", 0, mark.start()) + 1
        number = int(mark[1])
        # A heading in a list, a table or a quote begins no section.
        if text.startswith("#", line_start) and number < len(sections):
            found.append(sections[number]._replace(offset=line_start - removed))
        removed += len(mark[0])
    return _MARK.sub("", text), found


def _unwrap_layout_tables(content: Element) -> None:
    """A cell in Markdown is one line, which would crush a page or a listing that stands in one."""
    for table in list(content.iter("table")):
        rows = table.xpath("tr | */tr")
        holds_listing = len(rows) == 1 and table.find(".//pre") is not None
        holds_page = next(table.iter("h1", "h2"), None) is not None
        if not (holds_listing or holds_page):
            continue
        listings = table.findall(".//pre")
        if holds_listing and len(listings) > 1 and _LINE_NUMBERS.fullmatch(text_of(listings[0])):
            remove(listings[0])
        for part in [table, *table.xpath("* | */tr | tr/* | */tr/*")]:
            part.tag = "div"


def _repeat_listings_after_tables(content: Element) -> None:
    """In its cell a listing loses its lines, so it stands whole below the table too."""
    for table in reversed(list(content.iter("table"))):
        for listing in reversed(table.findall(".//pre")):
            if "\n" in text_of(listing).strip() and table is not content:
                copy = deepcopy(listing)
                copy.tail = None
                table.addnext(copy)


def _name_language(code: Element) -> None:
    around = list(code.iterancestors())[:_LEVELS_AROUND_CODE]
    for element in [*code.findall("code"), code, *around]:
        found = _LANGUAGE.search(element.get("class", ""))
        name = found[1] if found else element.get("data-language") or element.get("data-lang")
        if name:
            is_known = name.lower() not in _NO_LANGUAGE and re.fullmatch(r"[\w+#-]+", name)
            code.set("class", f"language-{name}" if is_known else "")
            return


def _make_urls_absolute(content: Element, resolver: Resolver) -> None:
    """An address that is not on the web, such as javascript:, loses its link."""
    for link in content.iter("a"):
        href = link.get("href")
        link.attrib.pop("title", None)
        if href is None or href.startswith(("mailto:", "tel:")):
            continue
        address, mark, fragment = href.strip().partition("#")
        if url := resolver.page(address):
            link.set("href", url + mark + fragment)
        else:
            link.tag = "span"
    for image in list(content.iter("img")):
        sources = (image.get(name) for name in ("data-src", "src"))
        url = next(filter(None, map(resolver.page, filter(None, sources))), None)
        alt = image.get("alt", "")
        image.attrib.clear()
        if url:
            image.attrib.update({"src": url, "alt": " ".join(alt.split())})
        else:
            remove(image)


def _anchor_of(heading: Element) -> str | None:
    """Its own id, one inside it, that of the section which it opens, or one just before it."""
    names = heading.xpath("descendant-or-self::*/@id | descendant::a/@name")
    element: Element | None = heading
    while not names and element is not None:
        before = element.getprevious()
        if before is not None and text_of(before).strip():
            break
        parent = element.getparent()
        around = (each for each in (parent, before) if each is not None)
        names = [name for each in around if (name := each.get("id") or each.get("name"))]
        element = parent
    return str(names[0]) if names else None
