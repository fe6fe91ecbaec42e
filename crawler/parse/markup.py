"""Finds, and can replace, the URLs in the source text of a page or stylesheet.

A tree has no positions, so this reads the tags itself. It serves `check`, which needs lines,
and `mirror`, which must leave every other byte as it was. Unlike the tree, it also gives the
URLs in templates, because a script may bring those into the page.
"""

import html
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from html.entities import html5
from urllib.parse import quote

from crawler.links import Span
from crawler.parse.css import css_urls
from crawler.parse.rules import (
    ANY_TAG_ATTRIBUTES,
    INNER_PAGE_ATTRIBUTE,
    MEANINGFUL_TAGS,
    MORE_LINK_ATTRIBUTES,
    MOST_INNER_PAGES,
    UNFOLLOWED_ATTRIBUTES,
    attribute_urls,
    holds_css,
)
from crawler.parse.scripts import inline_script_urls
from crawler.parse.syntax import FOREIGN_ROOTS, RAW_TEXT_TAGS, Context, html_name

# Given an href and its position, returns what to put in its place, or None to keep it.
Replacer = Callable[[str, int], str | None]
# A start, an end, and what to put between them. A named tuple takes too long to make for each link.
_Edit = tuple[int, int, str]

_FLAGS = re.IGNORECASE | re.DOTALL | re.VERBOSE | re.ASCII
_SPACE = r"\t\n\f\r\ "
_NAME = rf"[a-z][^{_SPACE}/>]*+"
_ATTRIBUTE_NAME = rf"[^{_SPACE}/>][^{_SPACE}/>=]*+"
_EQUALS = rf"[{_SPACE}]*+=[{_SPACE}]*+"
_VALUE = rf"""(?:"[^"]*+"?|'[^']*+'?|[^{_SPACE}>]*+)"""
_ATTRIBUTE = re.compile(rf"({_ATTRIBUTE_NAME})(?:{_EQUALS}({_VALUE}))?", _FLAGS)
_COMMENT = r"!--(?:-?>|.*?(?:--!?>|\Z))"
# Such as <!DOCTYPE html> and <?xml ...?>.
_BOGUS_COMMENT = r"(?:[!?]|/(?![a-z]))[^>]*+"
_CDATA = r"(?-i:!\[CDATA\[).*?(?:\]\]>|\Z)"


def _attributes_pattern(unless: Iterable[str] = ()) -> str:
    """Matches a tag's attributes and any closing slash, but stops at one of these names."""
    stops = "".join(f"(?!{re.escape(name)}[{_SPACE}=])" for name in sorted(unless))
    # The usual spelling comes first, as it is matched much faster.
    usual = rf"""(?:\ {stops}[a-z-]++="[^"]*+")*+"""
    other = rf"(?:[{_SPACE}/]*+{stops}{_ATTRIBUTE_NAME}(?:{_EQUALS}{_VALUE})?+)*+[{_SPACE}/]*+"
    return rf"{usual}(?:(?=>)|{other})"


def _any_name_of(tags: Collection[str]) -> str:
    """Looks at the first letter first, which rules out most tags at once."""
    first_letters = "".join(sorted({tag[0] for tag in tags}))
    return f"(?=[{first_letters}])(?:{'|'.join(sorted(tags))})"


_ATTRIBUTES = _attributes_pattern()
_TAG = rf"<(?P<slash>/?)(?P<name>{_NAME})(?P<attributes>{_ATTRIBUTES})>"
_WHOLE_TAG = re.compile(_TAG, _FLAGS)
_READ_TAGS = {*MEANINGFUL_TAGS, *UNFOLLOWED_ATTRIBUTES, *RAW_TEXT_TAGS, *FOREIGN_ROOTS, "template"}
# Each of these two passes over what does not matter, and matches the tag after that.
# `plain` is the href of the most common link, which needs no closer look.
_NEXT_IN_HTML = re.compile(
    rf"""[^<]*+
        (?:<(?:/(?!template[{_SPACE}/>]){_NAME}(?:>|{_ATTRIBUTES}>)
              |(?!{_any_name_of(_READ_TAGS)}[{_SPACE}/>])
               {_NAME}(?:>|{_attributes_pattern(unless=ANY_TAG_ATTRIBUTES)}>)
              |{_COMMENT}|{_BOGUS_COMMENT}|(?![a-z/])
            )[^<]*+
        )*+
        (?:<a\ href="(?P<plain>[^"&\0]*+)"(?:>|{_attributes_pattern(unless=MORE_LINK_ATTRIBUTES)}>)
          |{_TAG})""",
    _FLAGS,
)
_NEXT_IN_DRAWING = re.compile(
    rf"(?:[^<]++|<(?:{_COMMENT}|{_CDATA}|{_BOGUS_COMMENT}|(?![a-z/])))*+{_TAG}", _FLAGS
)
_TEXT_IN_DRAWING = re.compile(rf"(?:[^<]++|<(?:{_CDATA}|(?![a-z/!?])))*+", _FLAGS)
_END_TAGS = {tag: re.compile(rf"</{tag}[{_SPACE}/>]", _FLAGS) for tag in RAW_TEXT_TAGS}
_SCRIPT_MARK = re.compile(rf"<!(?=--)|-->|</?script[{_SPACE}/>]", _FLAGS)
_ENTITY = re.compile(r"&(?:\#x[0-9a-f]{1,12};?|\#\d{1,12};?|([a-z\d]++(?:;|(?!=))))", _FLAGS)
_CSS_UNSAFE = re.compile(r"""[\s"'()\\<]""")
_STRING_UNSAFE = re.compile(r"""["'`\\<{]""")
_BASE = re.compile(r"<[bB][aA][sS][eE][\s/]")


class _Tag:
    """A start tag in the source: its attributes' values, and the place of each."""

    def __init__(self, found: re.Match[str]) -> None:
        self.name = found["name"].lower()
        self.end = found.end()
        # Where the text that the element holds directly ends, if it is raw text or a <style>.
        self.text_end = self.end
        self.is_foreign = False
        self.is_inert = False
        self.places: dict[str, re.Match[str]] = {}
        self.values: dict[str, str] = {}
        last_end = found.start("attributes")
        for attribute in _ATTRIBUTE.finditer(found.string, last_end, found.end("attributes")):
            name = attribute[1].lower()
            if name not in self.places:
                self.places[name] = attribute
                self.values[name] = _value(attribute[2] or "")
            last_end = attribute.end()
        # In <a href=x/>, the slash is part of the value.
        self.is_self_closed = found.string.endswith("/>", last_end, self.end)

    def value_start(self, name: str) -> int:
        # An attribute without a value has only its name's position.
        return max(self.places[name].start(2), self.places[name].start())

    def change(self, name: str, value: str) -> _Edit:
        place = self.places[name]
        return (place.start(), place.end(), f'{place[1]}="{html.escape(value)}"')

    def removal(self, name: str) -> list[_Edit]:
        if name not in self.places:
            return []
        return [(self.places[name].start(), self.places[name].end(), "")]


def _value(written: str) -> str:
    if written.startswith(('"', "'")):
        written = written[1:-1]
    if "&" in written:
        written = _ENTITY.sub(_character, written)
    return written.replace("\0", "\ufffd")


def _character(entity: re.Match[str]) -> str:
    """In an attribute, neither `&copy=2` nor `&copyright` holds an entity."""
    if entity[1]:
        return html5.get(entity[1], entity[0])
    return html.unescape(entity[0])


def _tags(text: str) -> Iterator[_Tag | re.Match[str]]:
    """Each start tag that may hold a URL. For a plain link, only the match that found it."""
    context = Context()
    position = 0
    while True:
        pattern = _NEXT_IN_DRAWING if context.in_drawing else _NEXT_IN_HTML
        found = pattern.match(text, position)
        if not found:
            return
        position = found.end()
        if found.lastgroup == "plain":
            yield found
            continue
        if found["slash"]:
            context.end(found["name"].lower())
            continue

        tag = _Tag(found)
        tag.is_inert = context.inert_templates > 0
        tag.is_foreign = context.start(tag.name, tag.values)
        if not tag.is_foreign:
            tag.name = html_name(tag.name)
        if tag.is_self_closed:
            context.end(tag.name)
        elif tag.name in RAW_TEXT_TAGS:
            position = tag.text_end = _text_end(text, tag)
        yield tag


def _text_end(text: str, tag: _Tag) -> int:
    if tag.is_foreign:
        found = _TEXT_IN_DRAWING.match(text, tag.end)
    elif tag.name == "plaintext":
        found = None
    elif tag.name == "script":
        found = _script_end_tag(text, tag.end)
    else:
        found = _END_TAGS[tag.name].search(text, tag.end)
    if not found:
        return len(text)
    return found.end() if tag.is_foreign else found.start()


def _script_end_tag(text: str, start: int) -> re.Match[str] | None:
    """After `<!-- <script>` in a script, a `</script>` ends only that inner one."""
    in_comment = False
    in_inner_script = False
    for mark in _SCRIPT_MARK.finditer(text, start):
        if mark[0] == "<!":
            in_comment = True
        elif mark[0] == "-->":
            in_comment = False
            in_inner_script = False
        elif not mark[0].startswith("</"):
            in_inner_script = in_comment
        elif in_inner_script:
            in_inner_script = False
        else:
            return mark
    return None


def elements(text: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Each tag that may hold a URL, with its attributes. A stylesheet is given as `style`."""
    for found in _tags(text):
        tag = found if isinstance(found, _Tag) else _tag_of_plain_link(found)
        if tag.is_inert:
            continue
        yield tag.name, tag.values
        if tag.name == "style":
            yield tag.name, {"style": text[tag.end : tag.text_end]}


def _tag_of_plain_link(link: re.Match[str]) -> _Tag:
    found = _WHOLE_TAG.match(link.string, link.string.rindex("<", 0, link.start("plain")))
    assert found
    return _Tag(found)


def base_hrefs(text: str) -> Iterator[str]:
    if not _BASE.search(text):
        return
    for tag in _tags(text):
        if isinstance(tag, _Tag) and tag.name == "base" and not tag.is_inert:
            href = tag.values.get("href")
            if href is not None:
                yield href


def rewrite_css(text: str, replace: Replacer, offset: int = 0) -> str:
    """`offset` is added to the positions that `replace` is told."""
    return _apply(text, _span_edits(css_urls(text), replace, offset, is_css=True))


def rewrite_script(text: str, spans: Iterable[Span], replace: Replacer, offset: int = 0) -> str:
    """For URLs in strings of JavaScript or JSON."""

    def as_string(href: str, position: int) -> str | None:
        new = replace(href, position)
        if new is None:
            return None
        new = _STRING_UNSAFE.sub(lambda character: quote(character[0]), new)
        # Without it, a module's name would be one for an import map.
        return new if new.startswith(("/", "./", "../", "http://", "https://")) else f"./{new}"

    return _apply(text, _span_edits(spans, as_string, offset, is_css=False))


def rewrite_html(text: str, replace: Replacer, offset: int = 0, depth: int = 0) -> str:
    """Also removes what would keep rewritten links from working: <base href> and integrity."""
    edits: list[_Edit] = []
    for tag in _tags(text):
        if isinstance(tag, _Tag):
            edits += _attribute_edits(tag, replace, offset)
            if tag.name == "style":
                edits.append(_stylesheet_edit(text, tag, replace, offset))
            elif tag.name == "script":
                edits.append(_script_edit(text, tag, replace, offset))
            elif tag.name == "iframe" and depth < MOST_INNER_PAGES:
                edits += _inner_page_edits(tag, replace, offset, depth + 1)
            continue
        start, end = tag.span("plain")
        new = replace(tag["plain"], offset + start)
        if new is not None:
            edits.append((start, end, html.escape(new)))
    return _apply(text, sorted(edits))


def _attribute_edits(tag: _Tag, replace: Replacer, offset: int) -> list[_Edit]:
    spans: dict[str, list[Span]] = {}
    for name, span in attribute_urls(tag.name, tag.values):
        spans.setdefault(name, []).append(span)
    unfollowed = UNFOLLOWED_ATTRIBUTES.get(tag.name)
    if unfollowed and tag.values.get(unfollowed):
        href = tag.values[unfollowed]
        spans.setdefault(unfollowed, [Span(0, len(href), href, "link")])

    edits = []
    for name, found in spans.items():
        start = offset + tag.value_start(name)
        changes = _span_edits(found, replace, start, is_css=holds_css(name, tag.values[name]))
        if changes:
            edits.append(tag.change(name, _apply(tag.values[name], changes)))
    if tag.name == "base":
        edits += tag.removal("href")
    if spans and tag.name in ("link", "script", "img"):
        # From file:// a browser refuses whatever it would have to check.
        edits += tag.removal("integrity") + tag.removal("crossorigin")
    return edits


def _inner_page_edits(tag: _Tag, replace: Replacer, offset: int, depth: int) -> list[_Edit]:
    page = tag.values.get(INNER_PAGE_ATTRIBUTE)
    if not page:
        return []
    new = rewrite_html(page, replace, offset + tag.value_start(INNER_PAGE_ATTRIBUTE), depth)
    return [] if new == page else [tag.change(INNER_PAGE_ATTRIBUTE, new)]


def _script_edit(text: str, tag: _Tag, replace: Replacer, offset: int) -> _Edit:
    code = text[tag.end : tag.text_end]
    spans = inline_script_urls(tag.values.get("type", ""), code)
    return (tag.end, tag.text_end, rewrite_script(code, spans, replace, offset + tag.end))


def _stylesheet_edit(text: str, tag: _Tag, replace: Replacer, offset: int) -> _Edit:
    written = text[tag.end : tag.text_end]
    # In SVG a stylesheet is ordinary text, in which entities count.
    has_entities = tag.is_foreign and "<![CDATA[" not in written
    css = html.unescape(written) if has_entities else written
    new = rewrite_css(css, replace, offset + tag.end)
    if new == css:
        new = written
    elif has_entities:
        new = html.escape(new, quote=False)
    return (tag.end, tag.text_end, new)


def _span_edits(spans: Iterable[Span], replace: Replacer, offset: int, is_css: bool) -> list[_Edit]:
    edits = []
    for span in spans:
        new = replace(span.href, offset + span.start)
        if new is not None:
            if is_css:
                new = _CSS_UNSAFE.sub(_css_escape, new)
            edits.append((span.start, span.end, new))
    return edits


def _css_escape(character: re.Match[str]) -> str:
    return f"\\{ord(character[0]):06x}"


def _apply(text: str, edits: Iterable[_Edit]) -> str:
    pieces = []
    position = 0
    for start, end, new in edits:
        pieces += [text[position:start], new]
        position = end
    pieces.append(text[position:])
    return "".join(pieces)
