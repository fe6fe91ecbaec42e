"""Resolves the hrefs of a document, and remembers the results for the documents near it."""

import re
from collections.abc import Collection, Iterable
from urllib.parse import quote, unquote

from crawler.urls import LONGEST_KEPT, directory_of, origin_of, resolve

# What a browser strips from both ends of an href.
PADDING = "".join(map(chr, range(33)))
_LONGEST_CACHED = 600
_MOST_CACHED = 40_000
# Stands for the document's own name, to show whether a result depends on it.
_PROBE = "crawler-probe-5f0c1d"
_NON_ASCII = re.compile("[^\x00-\x7f]+")
# A path with nothing to escape, and with no dot segment after its start.
_PLAIN_PATH = re.compile(r"(?P<start>/|(?:\.\./)*+)(?P<path>(?:[\w-][\w.-]*+/?)++)", re.ASCII)
_SLASHES_IN_ROOT = "http://host/".count("/")
# What follows this in a fragment is text for the browser to find, and no name.
_TEXT_DIRECTIVE = ":~:"
_TAB_OR_NEWLINE = re.compile("[\t\n\r]")


class _Resolved:
    """What hrefs resolve to, by directory. Emptied when it is full."""

    def __init__(self) -> None:
        self.by_directory: dict[str, dict[str, str | None]] = {}
        self.size = 0

    def of(self, directory: str) -> dict[str, str | None]:
        if self.size > _MOST_CACHED:
            self.by_directory = {}
            self.size = 0
        if directory not in self.by_directory:
            self.size += 1
        return self.by_directory.setdefault(directory, {})


_resolved = _Resolved()


class Resolver:
    """Turns the hrefs of one document into URLs. None stands for an href that is not http(s)."""

    def __init__(self, base: str, encoding: str = "utf-8") -> None:
        self._base = base
        self._directory = directory_of(base)
        self._origin = origin_of(base)
        self._depth = self._directory.count("/") - _SLASHES_IN_ROOT
        self._query_encoding = None if encoding.startswith("utf") else encoding
        self._from_root = _resolved.of(self._origin)
        self._from_here = _resolved.of(self._directory)

    def __call__(self, href: str) -> tuple[str | None, str]:
        """The URL, and the name in it that the fragment points to."""
        address, _, fragment = href.strip(PADDING).partition("#")
        return self._from_here.get(address) or self.page(address), fragment_name(fragment)

    def many(self, hrefs: Collection[str]) -> tuple[list[str | None], list[str]]:
        """The same for a whole page. A step that no href needs is left out for all."""
        joined = "".join(hrefs)
        is_tidy = " " not in joined and joined.isprintable()
        addresses = hrefs
        if not is_tidy:
            addresses = [href.strip(PADDING) for href in hrefs]
        fragments = [""] * len(hrefs)
        if "#" in joined:
            addresses, _, written = zip(*[href.partition("#") for href in addresses], strict=True)
            fragments = list(written)
            if _TEXT_DIRECTIVE in joined or not is_tidy:
                fragments = [fragment_name(name) for name in written]
            elif "%" in joined:
                fragments = [fragment_name(name) if "%" in name else name for name in written]
        from_here = self._from_here.get
        from_root = self._from_root.get
        urls = [
            (from_here(address) or from_root(address) or self.page(address))
            if address
            else self._base
            for address in addresses
        ]
        return urls, fragments

    def page(self, address: str) -> str | None:
        """For the part of an href before any #."""
        if not address:
            return self._base
        if self._query_encoding and not address.isascii():
            address = _encode_query(address, self._query_encoding)
        is_rooted = address.startswith(("/", "http://", "https://"))
        cache = self._from_root if is_rooted else self._from_here
        if address in cache:
            return cache[address]

        url = self._join_plain(address)
        if not url:
            # The "#" keeps white space at the address's end from being stripped.
            url = resolve(self._directory + _PROBE, address + "#")
            if url and _PROBE in url:
                return resolve(self._base, address + "#")
        # What is not ASCII depends on the page's encoding too.
        if address.isascii() and len(url or "") + len(address) < _LONGEST_CACHED:
            cache[address] = url
            _resolved.size += 1
        return url

    def _join_plain(self, address: str) -> str | None:
        """Most addresses need no URL parser, which takes several times as long as this."""
        plain = _PLAIN_PATH.fullmatch(address)
        if not plain:
            return None
        if plain["start"] == "/":
            return (self._origin + address)[:LONGEST_KEPT]
        steps = min(len(plain["start"]) // len("../"), self._depth)
        reached = self._directory.rsplit("/", steps + 1)[0]
        return f"{reached}/{plain['path']}"[:LONGEST_KEPT]


def base_url(page_url: str, base_hrefs: Iterable[str]) -> str:
    """What a page's links are relative to. Only its first <base href> counts."""
    href = next(iter(base_hrefs), "")
    if not href:
        return page_url
    return resolve(page_url, href) or page_url


def fragment_name(fragment: str) -> str:
    if "%" in fragment or _TEXT_DIRECTIVE in fragment or not fragment.isprintable():
        without_directive = _TAB_OR_NEWLINE.sub("", fragment).partition(_TEXT_DIRECTIVE)[0]
        return unquote(without_directive).replace("\0", "\ufffd")
    return fragment


def _encode_query(address: str, encoding: str) -> str:
    """Browsers send a query in the page's own encoding, though a path always as UTF-8."""

    def escape(run: re.Match[str]) -> str:
        return quote(run[0].encode(encoding, "xmlcharrefreplace"), safe="@[\\]^`{|}~")

    path, mark, query = address.partition("?")
    return path + mark + _NON_ASCII.sub(escape, query)
