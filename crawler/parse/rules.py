"""What an HTML element means to a crawler: the URLs in it, and what it says about its page.

The tree, the stream and the rewriter all ask this module, so a rule holds for the crawl, for
`check` and for `mirror` at once. A new place for URLs is an entry in `_URL_ATTRIBUTES` or
`ANY_TAG_ATTRIBUTES`. If it depends on another attribute, it is a case in `_url_attributes`.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from crawler.links import Link, Span
from crawler.parse.css import css_urls
from crawler.parse.robots import PRODUCT_TOKEN

Attributes = Mapping[str, str]

_LAZY = dict.fromkeys(
    ["data-src", "data-srcset", "data-lazy-src", "data-lazy-srcset", "data-original"], "asset"
)
_SVG_REFERENCE = {"href": "asset", "xlink:href": "asset"}
# For each tag, the attributes that hold URLs, and the kind of edge that each makes.
_URL_ATTRIBUTES: dict[str, dict[str, str]] = {
    # The last one that an <a> has counts.
    "a": {"xlink:href": "link", "href": "link"},
    "area": {"href": "link"},
    "audio": {"src": "asset", **_LAZY},
    "embed": {"src": "asset"},
    "feimage": _SVG_REFERENCE,
    "frame": {"src": "frame"},
    "iframe": {"src": "frame", "data-src": "frame", "data-lazy-src": "frame"},
    "image": _SVG_REFERENCE,
    "img": {"src": "asset", "srcset": "asset", **_LAZY},
    "input": {"src": "asset"},
    "object": {"data": "asset"},
    "script": {"src": "asset", **_SVG_REFERENCE},
    "source": {"src": "asset", "srcset": "asset", **_LAZY},
    "track": {"src": "asset"},
    "use": _SVG_REFERENCE,
    "video": {"src": "asset", "poster": "asset", **_LAZY},
}
ANY_TAG_ATTRIBUTES = {"style": "asset", "background": "asset", "data-bg": "asset"}
# An <iframe> can hold a whole page in this attribute, and that page another.
INNER_PAGE_ATTRIBUTE = "srcdoc"
MOST_INNER_PAGES = 4
# The crawl does not follow these, but they too must lead somewhere from a mirror.
UNFOLLOWED_ATTRIBUTES = {"form": "action", "link": "href"}
# Readers pass over all other tags, unless one has an attribute of ANY_TAG_ATTRIBUTES.
MEANINGFUL_TAGS = frozenset({*_URL_ATTRIBUTES, "base", "link", "meta"})

_METHOD_ATTRIBUTES = ("data-method", "data-turbo-method", "data-ajax-method")
_ACTING_ATTRIBUTES = (
    "data-confirm",
    "data-turbo-confirm",
    "data-ajax-confirm",
    "hx-confirm",
    "hx-post",
    "hx-put",
    "hx-patch",
    "hx-delete",
)
# Where an <a> can hold a URL besides its href.
MORE_LINK_ATTRIBUTES = frozenset({*ANY_TAG_ATTRIBUTES, *_URL_ATTRIBUTES["a"]} - {"href"})
# An <a> with none of these is a plain link to its href, which spares it the rules.
LINK_MODIFIERS = MORE_LINK_ATTRIBUTES.union(
    ("name", "rel", "onclick"), _METHOD_ATTRIBUTES, _ACTING_ATTRIBUTES
)

# The kind of a <link> to another page. It is stored as a link, unless it names its own page.
RELATED = "related"
LONGEST_LINK_TEXT = 200
# A page that stays longer than this was meant to be read: its refresh is a timeout.
_LONGEST_REDIRECT_WAIT = 60
_ASSET_RELS = re.compile(r"stylesheet|icon|preload|manifest", re.IGNORECASE)
_PAGE_RELS = frozenset({"canonical", "next", "prev"})
_PREVIEW_IMAGE = re.compile(r"(?:og|twitter):image(?::url|:secure_url|:src)?", re.IGNORECASE)
# A last segment with no extension, or with one that pages have.
_NAMED_AS_PAGE = re.compile(r"[^.]*|.*\.(?:[sx]?html?|php|aspx?|jsp)", re.IGNORECASE)
_FILE_NAME = re.compile(r"\.[a-zA-Z]|^\s*/")
_SRCSET_CANDIDATE = re.compile(r"[\s,]*+(\S*[^\s,])(?:,+|(?:[^,(]|\([^)]*+\)?)*+)", re.ASCII)
_REFRESH = re.compile(
    r"""\s*+([\d.]++)(?:\s*+[;,]|\s)\s*+(?:url\s*+=\s*+)?(?:'([^']*)|"([^"]*)|(.*))""",
    re.IGNORECASE | re.DOTALL | re.ASCII,
)


@dataclass(slots=True)
class Meaning:
    """All that one element says. Its URLs are as written, not yet resolved."""

    links: list[Link] = field(default_factory=list)
    # The name of an <a name=...>, which a fragment can point to.
    anchor: str | None = None
    base: str | None = None
    canonical: str | None = None
    robots_directives: str | None = None
    is_password_field: bool = False
    inner_page: str | None = None


def meaning_of(tag: str, attributes: Attributes) -> Meaning:
    meaning = Meaning()
    rels = attributes.get("rel", "").lower().replace(",", " ").split()
    alt = attributes.get("alt", "")[:LONGEST_LINK_TEXT]
    for name, span in attribute_urls(tag, attributes):
        if name in ANY_TAG_ATTRIBUTES:
            meaning.links.append(Link(span.href, span.kind))
        elif tag == "a" and _is_action(attributes):
            meaning.links.append(Link(span.href, "action"))
        else:
            meaning.links.append(Link(span.href, span.kind, alt, nofollow=int("nofollow" in rels)))

    if tag == "a":
        meaning.anchor = attributes.get("name")
    elif tag == "base":
        meaning.base = attributes.get("href")
    elif tag == "link" and "canonical" in rels:
        meaning.canonical = attributes.get("href")
    elif tag == "meta" and attributes.get("name", "").lower() in ("robots", PRODUCT_TOKEN):
        meaning.robots_directives = attributes.get("content")
    elif tag == "iframe":
        meaning.inner_page = attributes.get(INNER_PAGE_ATTRIBUTE)
    elif tag == "input":
        meaning.is_password_field = attributes.get("type", "").lower() == "password"
    return meaning


def attribute_urls(tag: str, attributes: Attributes) -> Iterator[tuple[str, Span]]:
    """Each URL that an element loads or links to, with the attribute that holds it."""
    for name, kind in (_url_attributes(tag, attributes) | ANY_TAG_ATTRIBUTES).items():
        if name in attributes:
            for span in _urls_in(name, attributes[name], kind):
                yield name, span


def leads_to_related_page(link: Attributes) -> bool:
    """For a <link> or a Link header: a canonical, a translation, or the next or previous page."""
    rels = link.get("rel", "").lower().split()
    return not _PAGE_RELS.isdisjoint(rels) or ("alternate" in rels and "hreflang" in link)


def _url_attributes(tag: str, attributes: Attributes) -> dict[str, str]:
    if tag == "link":
        return _link_attributes(attributes)
    if tag == "meta":
        return _meta_attributes(attributes)
    usual = _URL_ATTRIBUTES.get(tag, {})
    if tag in ("object", "embed"):
        return {name: "frame" if _holds_page(attributes, name) else "asset" for name in usual}
    return usual


def _link_attributes(attributes: Attributes) -> dict[str, str]:
    if leads_to_related_page(attributes):
        return {"href": RELATED}
    if not _ASSET_RELS.search(attributes.get("rel", "")):
        return {}
    may_be_page = attributes.get("as", "").lower() in ("document", "fetch")
    if may_be_page and _holds_page(attributes, "href"):
        return {"href": "frame"}
    return {"href": "asset", "imagesrcset": "asset"}


def _meta_attributes(attributes: Attributes) -> dict[str, str]:
    if attributes.get("http-equiv", "").strip().lower() == "refresh":
        return {"content": "redirect"}
    names = (attributes.get("property", ""), attributes.get("name", ""))
    if any(_PREVIEW_IMAGE.fullmatch(name.strip()) for name in names):
        return {"content": "asset"}
    return {}


def _holds_page(attributes: Attributes, name: str) -> bool:
    """For an element that takes any content. HTML is a fault only where an asset is expected."""
    if "type" in attributes:
        return "html" in attributes["type"].lower()
    path = attributes.get(name, "").partition("#")[0].partition("?")[0]
    return bool(_NAMED_AS_PAGE.fullmatch(path.strip().rpartition("/")[2]))


def holds_css(name: str, value: str) -> bool:
    return name == "style" or (name == "data-bg" and "url(" in value)


def _urls_in(name: str, value: str, kind: str) -> Iterator[Span]:
    if holds_css(name, value):
        yield from css_urls(value)
    elif name in ANY_TAG_ATTRIBUTES:
        # Some pages keep a colour or a theme's name there.
        if _FILE_NAME.search(value):
            yield Span(0, len(value), value, kind)
    elif name.endswith("srcset"):
        candidate = _SRCSET_CANDIDATE.match(value)
        while candidate:
            yield Span(candidate.start(1), candidate.end(1), candidate[1], kind)
            candidate = _SRCSET_CANDIDATE.match(value, candidate.end())
    elif kind == "redirect":
        if target := refresh_url(value):
            yield target
    # Only a link may point into its own page: a browser loads nothing for such an address.
    elif kind == "link" or value.strip()[:1] not in ("", "#"):
        yield Span(0, len(value), value, kind)


def refresh_url(content: str) -> Span | None:
    """The target of a meta refresh or a Refresh header."""
    found = _REFRESH.match(content)
    if not found or not found.lastindex:
        return None
    href = found[found.lastindex]
    if not href.strip():
        return None
    wait = float(found[1].partition(".")[0] or 0)
    kind = "redirect" if wait <= _LONGEST_REDIRECT_WAIT else "link"
    return Span(found.start(found.lastindex), found.end(found.lastindex), href, kind)


def _is_action(attributes: Attributes) -> bool:
    """Whether a click on this link would ask for confirmation, or send something but a GET."""
    methods = {attributes.get(name, "").strip().lower() for name in _METHOD_ATTRIBUTES}
    if methods - {"", "get"} or "confirm(" in attributes.get("onclick", ""):
        return True
    return not attributes.keys().isdisjoint(_ACTING_ATTRIBUTES)
