"""Which HTML attributes hold URLs, and where in their values the URLs stand."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

_LAZY = ("data-src", "data-srcset")
_URL_ATTRIBUTES = {
    "a": ("href",),
    "area": ("href",),
    "audio": ("src", *_LAZY),
    "embed": ("src",),
    "frame": ("src",),
    "iframe": ("src",),
    "image": ("href", "xlink:href"),
    "img": ("src", "srcset", *_LAZY),
    "input": ("src",),
    "link": ("href", "imagesrcset"),
    "object": ("data",),
    "script": ("src",),
    "source": ("src", "srcset", *_LAZY),
    "track": ("src",),
    "use": ("href", "xlink:href"),
    "video": ("src", "poster", *_LAZY),
}
URL_TAGS = frozenset(_URL_ATTRIBUTES)
_KINDS = {"a": "link", "area": "link", "frame": "frame", "iframe": "frame"}
_ASSET_RELS = re.compile(r"stylesheet|icon|preload|manifest", re.IGNORECASE)
_SRCSET_CANDIDATE = re.compile(r"[\s,]*+(\S*[^\s,])(?:,+|(?:[^,(]|\([^)]*+\)?)*+)", re.ASCII)
_REFRESH = re.compile(
    r"""\s*+([\d.]++)(?:\s*+[;,]|\s)\s*+(?:url\s*+=\s*+)?(?:'([^']*)|"([^"]*)|(.*))""",
    re.IGNORECASE | re.DOTALL | re.ASCII,
)
_METHOD_ATTRIBUTES = ("data-method", "data-turbo-method", "data-ajax-method")
_ACTING_ATTRIBUTES = frozenset({
    "data-confirm", "data-turbo-confirm", "data-ajax-confirm",
    "hx-confirm", "hx-post", "hx-put", "hx-patch", "hx-delete",
})  # fmt: skip
# The attributes of an <a> that can make it more than a plain link.
LINK_MODIFIERS = frozenset({"rel", "onclick", *_METHOD_ATTRIBUTES, *_ACTING_ATTRIBUTES})
# A page that stays longer than this was meant to be read: its refresh is a timeout.
_LONGEST_REDIRECT_WAIT = 60


class Span(NamedTuple):
    """A URL at `text[start:end]`; `href` is that text with its escapes undone."""

    start: int
    end: int
    href: str
    kind: str


def attribute_urls(tag: str, attributes: Mapping[str, str]) -> Iterator[tuple[str, Span]]:
    """Each URL that an element loads or links to, with the attribute that holds it."""
    if tag == "meta":
        is_refresh = attributes.get("http-equiv", "").strip().lower() == "refresh"
        if is_refresh and (span := refresh_url(attributes.get("content", ""))):
            yield "content", span
        return
    if tag == "link" and not _ASSET_RELS.search(attributes.get("rel", "")):
        return
    kind = _KINDS.get(tag, "asset")
    for name in _URL_ATTRIBUTES.get(tag, ()):
        if (value := attributes.get(name)) is None:
            continue
        if name.endswith("srcset"):
            position = 0
            while found := _SRCSET_CANDIDATE.match(value, position):
                position = found.end()
                yield name, Span(*found.span(1), found[1], kind)
        elif kind == "link" or value.strip()[:1] not in ("", "#"):
            yield name, Span(0, len(value), value, kind)


def is_nofollow(rel: str) -> int:
    return int("nofollow" in rel.lower().replace(",", " ").split())


def is_action(attributes: Mapping[str, str]) -> bool:
    """Whether a click on this link would ask for confirmation, or send something but a GET."""
    methods = {attributes.get(name, "").strip().lower() for name in _METHOD_ATTRIBUTES}
    if methods - {"", "get"} or "confirm(" in attributes.get("onclick", ""):
        return True
    return not _ACTING_ATTRIBUTES.isdisjoint(attributes)


def refresh_url(content: str) -> Span | None:
    """The target of a meta refresh or a Refresh header."""
    found = _REFRESH.match(content)
    if not found or not found.lastindex or not found[found.lastindex].strip():
        return None
    wait = float(found[1].partition(".")[0] or 0)
    kind = "redirect" if wait <= _LONGEST_REDIRECT_WAIT else "link"
    return Span(*found.span(found.lastindex), found[found.lastindex], kind)
