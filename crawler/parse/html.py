"""Reads an HTML page as a browser does: its links, title, anchors and robots directives."""

import re
import threading
from collections.abc import Collection, Iterable
from itertools import chain, compress
from urllib.parse import unquote

from w3lib.encoding import html_encoding

from crawler.links import Links
from crawler.model import Parsed
from crawler.parse.css import css_urls
from crawler.parse.document import Document
from crawler.parse.elements import LONGEST_LINK_TEXT, Meaning, meaning_of
from crawler.parse.html_stream import scan_stream
from crawler.parse.html_tree import scan_tree
from crawler.parse.login_form import form_stands_alone
from crawler.parse.resolver import Resolver
from crawler.parse.robots import apply_directives
from crawler.parse.scan import LONGEST_TEXT, NOFOLLOW_MARK, Scan
from crawler.urls import resolve, without_password

# A tree is faster, but needs ten times the page's size.
TREE_LIMIT = 2 << 20
_large_page_lock = threading.Lock()
_ASCII_SPACE = re.compile("[\t\n\f\r ]+")


def base_url(page_url: str, base_hrefs: Iterable[str]) -> str:
    href = next(iter(base_hrefs), "")
    return (href and resolve(page_url, href)) or page_url


def parse_html(document: Document) -> Parsed:
    head = document.read_head(TREE_LIMIT)
    scan = _scan(document, head)
    meanings = [meaning for element in scan.others if (meaning := meaning_of(element))]
    bases = [meaning.base for meaning in meanings if meaning.base is not None]
    resolver = Resolver(base_url(document.url, bases), scan.encoding)
    links = _anchor_links(scan, resolver)
    _add_other_links(links, meanings, resolver, document.url)
    for href in scan.actions:
        url, fragment = resolver(href)
        if url:
            links.add(url, "action", None, fragment, 0)
    for style in scan.style_attributes + scan.style_sheets:
        for span in css_urls(style):
            if url := resolver(span.href)[0]:
                links.add(url, "asset", None, None, 0)
    links.drop_repeats()
    document.check_count(max(len(links.urls), scan.anchor_count))
    parsed = Parsed(links, encoding=scan.encoding, anchors=_anchors(scan), text=scan.text)
    if scan.title is not None:
        parsed.title = _ASCII_SPACE.sub(" ", scan.title).strip(" ")[:LONGEST_TEXT]
    for meaning in meanings:
        if meaning.directives:
            apply_directives(parsed, meaning.directives)
        if meaning.canonical is not None and not parsed.canonical:
            parsed.canonical = resolver(meaning.canonical)[0]
    # A form to sign up, or to change a password, has two or three.
    if sum(meaning.is_password for meaning in meanings) == 1:
        is_alone = len(head) < TREE_LIMIT and form_stands_alone(head, scan.encoding)
        parsed.login_form = "page" if is_alone else "box"
    return parsed


def _scan(document: Document, head: bytes) -> Scan:
    encoding = html_encoding(document.content_type, head, url=document.url)
    is_large = len(head) >= TREE_LIMIT
    if not is_large and (scan := scan_tree(head, encoding, document.wants_text)):
        return scan
    # Large pages take turns to bound memory, but none waits long for one that arrives slowly.
    has_turn = is_large and _large_page_lock.acquire(timeout=1)
    try:
        return scan_stream(chain([head], document.chunks), encoding, document)
    finally:
        if has_turn:
            _large_page_lock.release()


def _anchor_links(scan: Scan, resolver: Resolver) -> Links:
    """The hottest path of a crawl: what can be done for the whole page at once, is."""
    links = Links()
    hrefs: Collection[str] = scan.links
    links.nofollows = [0] * len(hrefs)
    if scan.has_nofollow:
        links.nofollows = [int(href.startswith(NOFOLLOW_MARK)) for href in hrefs]
        hrefs = [href.removeprefix(NOFOLLOW_MARK) for href in hrefs]
    urls, links.fragments = resolver.many(hrefs)
    links.urls = list(filter(None, urls))
    links.kinds = ["link"] * len(links.urls)
    links.texts = [" ".join(text.split())[:LONGEST_LINK_TEXT] for text in scan.links.values()]
    # A link's text is often its address.
    if "@" in "".join(links.texts):
        links.texts = list(map(without_password, links.texts))
    if len(links.urls) < len(urls):
        links.texts = list(compress(links.texts, urls))
        links.fragments = list(compress(links.fragments, urls))
        links.nofollows = list(compress(links.nofollows, urls))
    return links


def _add_other_links(
    links: Links, meanings: list[Meaning], resolver: Resolver, page_url: str
) -> None:
    redirected = False
    for meaning in meanings:
        for href, kind in meaning.hrefs:
            url, fragment = resolver(href)
            if kind == "redirect":
                # Only the first refresh counts, and one to the page itself just reloads it.
                kind = "link" if redirected or url == page_url else kind
                redirected = True
            if url:
                fragment = "" if kind == "asset" else fragment
                links.add(url, kind, meaning.text, fragment, meaning.nofollow)


def _anchors(scan: Scan) -> list[str]:
    anchors = scan.ids + scan.names
    # Fragments are stored decoded, so a name with escapes in it must match in that form too.
    decoded = [unquote(name).replace("\0", "\ufffd") for name in anchors if "%" in name]
    return anchors + decoded
