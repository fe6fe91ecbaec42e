"""Reads an HTML page as a browser does: its links, title, anchors and robots directives."""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

from crawler.model import Link, Parsed, distinct_links
from crawler.parse.css import css_urls
from crawler.parse.document import Document
from crawler.parse.elements import LONGEST_LINK_TEXT, Meaning, is_nofollow, meaning_of
from crawler.parse.html_scan import LONGEST_TEXT, Scan, scan_html
from crawler.parse.robots import apply_directives
from crawler.urls import PADDING, Resolver, fragment_name, resolve

_ASCII_SPACE = re.compile("[\t\n\f\r ]+")


def base_url(page_url: str, base_hrefs: Iterable[str]) -> str:
    href = next(iter(base_hrefs), "")
    return (href and resolve(page_url, href)) or page_url


def parse_html(document: Document) -> Parsed:
    scan = scan_html(document)
    meanings = [meaning for tag, pairs, _ in scan.others if (meaning := meaning_of(tag, pairs))]
    bases = (meaning.base for meaning in meanings if meaning.base is not None)
    resolver = Resolver(base_url(document.url, bases), scan.encoding)
    parsed = Parsed(encoding=scan.encoding, anchors=_anchors(scan), text=scan.text)
    for tag, _, content in scan.others:
        if tag == "title" and parsed.title is None:
            parsed.title = _ASCII_SPACE.sub(" ", content).strip(" ")[:LONGEST_TEXT]
        elif tag == "style":
            scan.styles.append(content)
    for meaning in meanings:
        if meaning.directives:
            apply_directives(parsed, meaning.directives)
        if meaning.canonical is not None and not parsed.canonical:
            parsed.canonical = resolver(meaning.canonical)[0]
    links = _anchor_links(scan, resolver)
    links += _other_links(meanings, resolver, document.url)
    for style in scan.styles:
        links += [Link(url, "asset") for span in css_urls(style) if (url := resolver(span.href)[0])]
    parsed.links = distinct_links(links)
    document.check_count(max(len(parsed.links), len(scan.anchors)))
    return parsed


def _anchor_links(scan: Scan, resolver: Resolver) -> list[Link]:
    """The hottest loop of a crawl: what can be done for the whole page at once, is."""
    # No text from lxml holds a NUL.
    spaced = " ".join("\0".join(scan.links.values()).split())
    texts = map(str.strip, spaced.split("\0"))
    links, new, known = [], tuple.__new__, resolver.known
    for (href, rel), text in zip(scan.links, texts, strict=False):
        if href is None:
            continue
        address, _, fragment = href.strip(PADDING).partition("#")
        if url := known(address) or resolver.page(address):
            name = fragment_name(fragment) if fragment else None
            nofollow = is_nofollow(rel) if rel else 0
            links.append(new(Link, (url, "link", text[:LONGEST_LINK_TEXT] or None, name, nofollow)))
    return links


def _other_links(meanings: list[Meaning], resolver: Resolver, page_url: str) -> Iterator[Link]:
    redirected = False
    for meaning in meanings:
        for href, kind in meaning.hrefs:
            url, fragment = resolver(href)
            if kind == "redirect":
                # Only the first refresh counts, and one to the page itself just reloads it.
                kind = "link" if redirected or url == page_url else kind
                redirected = True
            if url:
                yield Link(
                    url, kind, meaning.text, None if kind == "asset" else fragment, meaning.nofollow
                )


def _anchors(scan: Scan) -> list[str]:
    # Fragments are stored decoded, so a name with escapes in it must match in that form too.
    decoded = [unquote(name).replace("\0", "\ufffd") for name in scan.anchors if "%" in name]
    return scan.anchors + decoded
