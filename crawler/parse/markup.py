"""Finds, and can replace, the URLs in the source text of a page or stylesheet.

lxml gives no positions, so this reads the tags itself. It serves `check`, which needs lines,
and `mirror`, which must leave every other byte as it was.
"""

import html
import re
from collections.abc import Callable, Iterable, Iterator
from html.entities import html5

from crawler.parse.attributes import URL_TAGS, Span, attribute_urls
from crawler.parse.css import CSS_URL_HINT, css_urls

# Given an href and its position, returns what to put in its place, or None to keep it.
Replacer = Callable[[str, int], str | None]
_Edit = tuple[int, int, str]

_REST = r"""(?:[^>=]++|=\s*+(?:"[^"]*+"|'[^']*+'|[^\s>]*+))*+"""
_RAW_TEXT = "script|style|textarea|title|xmp|iframe|noembed|noframes"
_COMMENT = r"<!--(?:-?>|.*?(?:--!?>|\Z))"


def _tag_pattern(names: str) -> re.Pattern[str]:
    """Matches up to and including the next tag of these names. `plain` is the common link."""
    return re.compile(
        rf"""(?:[^<]++|<(?![a-z]|!--)|<(?!(?:{names})[\s/>])[a-z]{_REST}|{_COMMENT})*+
        (?:<a\ href="(?P<plain>[^"&]*+)"(?P<more>{_REST})
          |<(?P<name>[a-z][^\s/>]*+)(?P<attributes>{_REST})>?
          |\Z)""",
        re.IGNORECASE | re.DOTALL | re.VERBOSE | re.ASCII,
    )


_URL_TAG = _tag_pattern("|".join([*URL_TAGS, "meta", "base", "form", _RAW_TEXT]))
_ANY_TAG = _tag_pattern(r"[a-z][^\s/>]*+")
_ATTRIBUTE = re.compile(
    r"""([^\s/>][^\s/>=]*+)(?:\s*+=\s*+("[^"]*+"|'[^']*+'|[^\s>]*+))?""", re.ASCII
)
_RAW_TEXT_ENDS = {
    name: re.compile(rf"</{name}[\s/>]|\Z", re.IGNORECASE) for name in _RAW_TEXT.split("|")
}
_ENTITY = re.compile(r"&(?:#\w{1,12};?|(\w+;|\w++(?!=)))", re.ASCII)
_CSS_UNSAFE = re.compile(r"""[\s"'()\\<]""")
_MAY_HAVE_CSS_URL = re.compile(CSS_URL_HINT)
_BASE = re.compile(r"<[bB][aA][sS][eE][\s/]")


def _unescape(value: str) -> str:
    """In an attribute, `&copy=2` is no entity."""
    return _ENTITY.sub(lambda m: html5.get(m[1], m[0]) if m[1] else html.unescape(m[0]), value)


def _tags(text: str) -> Iterator[tuple[re.Match[str], int]]:
    """Each tag that may hold a URL, and where its raw text ends."""
    styled = _MAY_HAVE_CSS_URL.search(text)
    match, position = (_ANY_TAG if styled else _URL_TAG).match, 0
    while (tag := match(text, position)) and tag.lastgroup:
        position = tag.end()
        if tag.lastgroup != "more" and (ends := _RAW_TEXT_ENDS.get(tag["name"].lower())):
            position = end.start() if (end := ends.search(text, position)) else len(text)
        yield tag, position


class _Attributes:
    def __init__(self, text: str, start: int, end: int) -> None:
        self.places: dict[str, re.Match[str]] = {}
        self.values: dict[str, str] = {}
        for found in _ATTRIBUTE.finditer(text, start, end):
            if (name := found[1].lower()) not in self.places:
                written = found[2] or ""
                quoted = len(written) > 1 and written[0] == written[-1] and written[0] in "\"'"
                self.places[name] = found
                value = written[1:-1] if quoted else written
                self.values[name] = _unescape(value) if "&" in value else value

    def removal(self, name: str) -> list[_Edit]:
        return [(*self.places[name].span(), "")] if name in self.places else []


def base_hrefs(text: str) -> Iterator[str]:
    for tag, _ in _tags(text) if _BASE.search(text) else ():
        if (tag["name"] or "").lower() == "base":
            values = _Attributes(text, *tag.span("attributes")).values
            if "href" in values:
                yield values["href"]


def _apply(text: str, edits: Iterable[_Edit]) -> str:
    pieces, position = [], 0
    for start, end, replacement in edits:
        pieces += [text[position:start], replacement]
        position = end
    return "".join([*pieces, text[position:]])


def _span_edits(
    spans: Iterable[Span], replace: Replacer, offset: int, css: bool
) -> Iterator[_Edit]:
    for span in spans:
        if (new := replace(span.href, offset + span.start)) is not None:
            yield span.start, span.end, _CSS_UNSAFE.sub(_css_escape, new) if css else new


def _css_escape(character: re.Match[str]) -> str:
    return f"\\{ord(character[0]):06x}"


def rewrite_css(text: str, replace: Replacer, offset: int = 0) -> str:
    return _apply(text, _span_edits(css_urls(text), replace, offset, css=True))


def rewrite_html(text: str, replace: Replacer, offset: int = 0) -> str:
    """Also removes what would keep rewritten links from working: <base href> and integrity."""
    edits: list[_Edit] = []
    for tag, text_end in _tags(text):
        if (href := tag["plain"]) is not None:
            start = tag.start("plain")
            if (new := replace(href, offset + start)) is not None:
                edits.append((start, start + len(href), html.escape(new)))
            if "(" in tag["more"]:
                edits += _tag_edits("span", _Attributes(text, *tag.span("more")), replace, offset)
            continue
        name = tag["name"].lower()
        if _may_hold_url(name, tag["attributes"]):
            edits += _tag_edits(name, _Attributes(text, *tag.span("attributes")), replace, offset)
        if name == "style":
            css = rewrite_css(text[tag.end() : text_end], replace, offset + tag.end())
            edits.append((tag.end(), text_end, css))
    return _apply(text, edits)


def _may_hold_url(tag: str, attributes: str) -> bool:
    if tag == "meta":
        return "http-equiv" in (lowered := attributes.lower()) or "style" in lowered
    return tag in URL_TAGS or tag in ("base", "form") or "(" in attributes


def _tag_edits(tag: str, attributes: _Attributes, replace: Replacer, offset: int) -> list[_Edit]:
    values = attributes.values
    spans: dict[str, list[Span]] = {}
    for name, span in attribute_urls(tag, values):
        spans.setdefault(name, []).append(span)
    # The crawl does not follow these, but they too must lead somewhere from a copy.
    if (other := {"form": "action", "link": "href"}.get(tag)) and values.get(other):
        spans.setdefault(other, [Span(0, len(values[other]), values[other], "link")])
    if "(" in values.get("style", ""):
        spans["style"] = list(css_urls(values["style"]))
    edits = attributes.removal("href") if tag == "base" else []
    for name, found in spans.items():
        place = attributes.places[name]
        start = offset + max(place.start(2), place.start())
        if changes := list(_span_edits(found, replace, start, css=name == "style")):
            edits.append(
                (*place.span(), f'{place[1]}="{html.escape(_apply(values[name], changes))}"')
            )
    if spans and tag in ("link", "script", "img"):
        # From file:// a browser refuses whatever it would have to check.
        edits += attributes.removal("integrity") + attributes.removal("crossorigin")
    return sorted(edits)
