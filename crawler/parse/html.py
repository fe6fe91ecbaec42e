"""Reads an HTML page as a browser does: its links, title, anchors and robots directives."""

import re
from collections.abc import Iterable, Mapping
from urllib.parse import unquote

from crawler.model import Link, Parsed
from crawler.parse.attributes import attribute_urls
from crawler.parse.css import css_urls
from crawler.parse.document import Document
from crawler.parse.html_scan import LONGEST_TEXT, Scan, scan_html
from crawler.parse.robots import PRODUCT_TOKEN, apply_directives
from crawler.urls import Resolver, resolve

_ASCII_SPACE = re.compile("[\t\n\f\r ]+")
_LONGEST_LINK_TEXT = 200

# The text of each distinct (url, kind, fragment, nofollow), in page order.
_Found = dict[tuple[str, str, str | None, int], str | None]


def base_url(page_url: str, base_hrefs: Iterable[str]) -> str:
    return resolve(page_url, next(iter(base_hrefs), "")) or page_url


def parse_html(document: Document) -> Parsed:
    scan = scan_html(document)
    hrefs = (found["href"] for tag, found, _ in scan.others if tag == "base" and "href" in found)
    resolver = Resolver(base_url(document.url, hrefs), scan.encoding)
    parsed = Parsed(encoding=scan.encoding, anchors=_anchors(scan), text=scan.text)

    found: _Found = {}
    for (href, rel), text in scan.links.items():
        url, fragment = resolver(href)
        if url and not found.get(key := (url, "link", fragment, _nofollow(rel) if rel else 0)):
            found[key] = " ".join(text.split())[:_LONGEST_LINK_TEXT] or None if text else None
    redirected = False
    for tag, attributes, content in scan.others:
        _read_metadata(parsed, tag, attributes, content, resolver)
        if tag == "style":
            scan.styles.append(content)
        for _, span in attribute_urls(tag.removeprefix("noscript "), attributes):
            url, fragment = resolver(span.href)
            kind = span.kind
            if kind == "redirect":
                # Only the first refresh counts, and one to the page itself just reloads it.
                if redirected or tag != "meta" or url == document.url:
                    kind = "link"
                redirected = redirected or tag == "meta"
            if url:
                fragment = None if kind == "asset" else fragment
                key = (url, kind, fragment, _nofollow(attributes.get("rel", "")))
                found.setdefault(key, attributes.get("alt", "")[:_LONGEST_LINK_TEXT] or None)
    for style in scan.styles:
        for span in css_urls(style):
            if url := resolver(span.href)[0]:
                found.setdefault((url, "asset", None, 0))

    document.check_count(max(len(found), len(scan.anchors)))
    new = tuple.__new__  # twice as fast as Link(), on the hottest line of a crawl
    parsed.links = [
        new(Link, (url, kind, text, fragment, nofollow))
        for (url, kind, fragment, nofollow), text in found.items()
    ]
    return parsed


def _nofollow(rel: str) -> int:
    return int("nofollow" in rel.lower().replace(",", " ").split())


def _anchors(scan: Scan) -> list[str]:
    # Fragments are stored decoded, so a name with escapes in it must match in that form too.
    decoded = [unquote(name).replace("\0", "\ufffd") for name in scan.anchors if "%" in name]
    return list(dict.fromkeys(scan.anchors + decoded))


def _read_metadata(
    parsed: Parsed, tag: str, attributes: Mapping[str, str], content: str, resolver: Resolver
) -> None:
    if tag == "title" and parsed.title is None:
        parsed.title = _ASCII_SPACE.sub(" ", content).strip(" ")[:LONGEST_TEXT]
    elif tag == "meta" and attributes.get("name", "").lower() in ("robots", PRODUCT_TOKEN):
        apply_directives(parsed, attributes.get("content", ""))
    elif tag == "link" and not parsed.canonical and "href" in attributes:
        is_canonical = "canonical" in attributes.get("rel", "").lower().split()
        parsed.canonical = resolver(attributes["href"])[0] if is_canonical else None
