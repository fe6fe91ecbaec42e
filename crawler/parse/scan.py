"""Gathers what the rules find in a page's elements, whether a tree or a stream gives them."""

import re
from collections.abc import Iterable
from itertools import compress
from urllib.parse import unquote

from crawler.links import Link, Links
from crawler.model import Parsed
from crawler.parse.css import css_urls
from crawler.parse.document import Document
from crawler.parse.resolver import Resolver, base_url
from crawler.parse.robots import apply_directives
from crawler.parse.rules import (
    ANY_TAG_ATTRIBUTES,
    LINK_MODIFIERS,
    LONGEST_LINK_TEXT,
    MEANINGFUL_TAGS,
    MOST_INNER_PAGES,
    RELATED,
    Attributes,
    Meaning,
    meaning_of,
)
from crawler.parse.scripts import inline_script_urls
from crawler.urls import without_password

# Of a title, and of a link's text before its white space is tidied.
LONGEST_TEXT = 1000
MOST_VISIBLE_TEXT = 200_000
# Stands before the href of a nofollow link. No attribute's value holds a NUL.
_NOFOLLOW_MARK = "\0"
_ANY_TAG_ATTRIBUTES = frozenset(ANY_TAG_ATTRIBUTES)
_ASCII_SPACE = re.compile("[\t\n\f\r ]+")

# A tag and its attributes, in a form that can be a key.
_Element = tuple[str, tuple[tuple[str, str], ...]]

# A site's pages share most of their elements, so meanings are kept from page to page.
_meanings: dict[_Element, Meaning] = {}
_MOST_CACHED = 4000
_LONGEST_CACHED = 1000


def _cached_meaning(element: _Element) -> Meaning:
    meaning = _meanings.get(element)
    if meaning is None:
        tag, attributes = element
        values = dict(attributes)
        meaning = meaning_of(tag, values)
        if len(_meanings) > _MOST_CACHED:
            _meanings.clear()
        if sum(map(len, [*values, *values.values()])) < _LONGEST_CACHED:
            _meanings[element] = meaning
    return meaning


class Scan:
    """The findings for one page. A reader adds each element, and `finish` resolves the URLs."""

    def __init__(self, document: Document, encoding: str) -> None:
        self._document = document
        self._encoding = encoding
        # Those of the elements that speak for the whole page, such as <base>.
        self._page_meanings: list[Meaning] = []
        self._ids: dict[str, None] = {}
        self._names: dict[str, None] = {}
        # The URLs that are not an <a>'s own, as written.
        self._other_links: dict[Link, None] = {}
        # For each href of an <a>, the text of the first such link that has any.
        self.link_texts: dict[str, str] = {}
        self.title: str | None = None
        self.visible_text = ""
        self.password_fields = 0
        # The href of the refresh that a browser obeys: the first one outside <noscript>.
        self.redirect: str | None = None
        self.in_noscript = False

    def add_ids(self, ids: Iterable[str]) -> None:
        self._ids.update(dict.fromkeys(ids))

    def add_link(self, attributes: Attributes) -> str | None:
        """For an <a>. Returns the key in `link_texts` for its text, if it links to a page."""
        if "href" in attributes and LINK_MODIFIERS.isdisjoint(attributes):
            return attributes["href"]
        return self._add_by_the_rules("a", attributes)

    def add(self, tag: str, attributes: Attributes) -> None:
        """For any other element."""
        if tag in MEANINGFUL_TAGS or not _ANY_TAG_ATTRIBUTES.isdisjoint(attributes):
            self._add_by_the_rules(tag, attributes)

    def _add_by_the_rules(self, tag: str, attributes: Attributes) -> str | None:
        meaning = _cached_meaning((tag, tuple(attributes.items())))
        if meaning.robots_directives or meaning.base is not None or meaning.canonical is not None:
            self._page_meanings.append(meaning)
        if meaning.anchor:
            self._names[meaning.anchor] = None
        if meaning.is_password_field:
            self.password_fields += 1
        if meaning.inner_page:
            self._add_inner_page(meaning.inner_page, depth=1)
        key = None
        for link in meaning.links:
            if tag == "a" and link.kind == "link":
                key = _NOFOLLOW_MARK + link.url if link.nofollow else link.url
                continue
            self._other_links[link] = None
            if link.kind == "redirect" and self.redirect is None and not self.in_noscript:
                self.redirect = link.url
        return key

    def _add_inner_page(self, markup: str, depth: int) -> None:
        """Only its URLs count: it neither redirects nor speaks for the page around it."""
        # Few crawls need this reader, and its patterns take a while to compile.
        from crawler.parse.markup import elements

        for tag, attributes in elements(markup):
            meaning = meaning_of(tag, attributes)
            for link in meaning.links:
                if not link.url.lstrip().startswith("#"):
                    kind = "link" if link.kind == "redirect" else link.kind
                    self._other_links[link._replace(kind=kind)] = None
            if meaning.inner_page and depth < MOST_INNER_PAGES:
                self._add_inner_page(meaning.inner_page, depth + 1)

    def add_stylesheet(self, css: str) -> None:
        for span in css_urls(css):
            self._other_links[Link(span.href, span.kind)] = None

    def add_script(self, script_type: str, code: str) -> None:
        for span in inline_script_urls(script_type, code):
            self._other_links[Link(span.href, span.kind)] = None

    def check_counts(self) -> None:
        self._document.check_count(len(self.link_texts) + len(self._other_links))
        self._document.check_count(len(self._page_meanings))
        self._document.check_count(len(self._ids) + len(self._names))

    def finish(self) -> Parsed:
        self.check_counts()
        meanings = self._page_meanings
        bases = (meaning.base for meaning in meanings if meaning.base is not None)
        resolver = Resolver(base_url(self._document.url, bases), self._encoding)
        links = self._resolve_text_links(resolver)
        self._resolve_other_links(resolver, links)
        links.drop_repeats()

        parsed = Parsed(links, encoding=self._encoding, anchors=self._anchors())
        parsed.text = self.visible_text[:MOST_VISIBLE_TEXT]
        if self.title is not None:
            parsed.title = _ASCII_SPACE.sub(" ", self.title).strip(" ")[:LONGEST_TEXT]
        for meaning in meanings:
            if meaning.robots_directives:
                apply_directives(parsed, meaning.robots_directives)
            if meaning.canonical is not None and not parsed.canonical:
                parsed.canonical, _ = resolver(meaning.canonical)
        # A form to sign up, or to change a password, has two or three.
        if self.password_fields == 1:
            parsed.login_form = "box"
        return parsed

    def _resolve_text_links(self, resolver: Resolver) -> Links:
        """The hottest path of a crawl: what can be done for the whole page at once, is."""
        hrefs = list(self.link_texts)
        nofollows = [0] * len(hrefs)
        if _NOFOLLOW_MARK in "".join(hrefs):
            nofollows = [int(href.startswith(_NOFOLLOW_MARK)) for href in hrefs]
            hrefs = [href.removeprefix(_NOFOLLOW_MARK) for href in hrefs]
        texts = [" ".join(text.split())[:LONGEST_LINK_TEXT] for text in self.link_texts.values()]
        # A link's text is often its address.
        if "@" in "".join(texts):
            texts = [without_password(text) for text in texts]
        urls, fragments = resolver.many(hrefs)

        links = Links()
        links.urls = list(filter(None, urls))
        links.kinds = ["link"] * len(links.urls)
        links.texts = texts
        links.fragments = fragments
        links.nofollows = nofollows
        # An href such as mailto: has no URL, and leaves every column.
        if len(links.urls) < len(urls):
            links.texts = list(compress(texts, urls))
            links.fragments = list(compress(fragments, urls))
            links.nofollows = list(compress(nofollows, urls))
        return links

    def _resolve_other_links(self, resolver: Resolver, links: Links) -> None:
        for link in self._other_links:
            url, fragment = resolver(link.url)
            kind = link.kind
            if not url or (kind == RELATED and url == self._document.url):
                continue
            if kind == "asset":
                fragment = ""
            elif kind == RELATED or (kind == "redirect" and not self._redirects_to(link.url, url)):
                kind = "link"
            links.add(url, kind, link.text, fragment, link.nofollow)

    def _redirects_to(self, href: str, url: str) -> bool:
        # A refresh to the page itself just reloads it.
        return href == self.redirect and url != self._document.url

    def _anchors(self) -> list[str]:
        anchors = [*self._ids, *self._names]
        # Fragments are stored decoded, so a name with escapes in it must match in that form too.
        decoded = [unquote(name).replace("\0", "\ufffd") for name in anchors if "%" in name]
        return anchors + decoded
