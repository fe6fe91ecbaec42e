"""Brings what a parser plugin returns into the form that the store relies on."""

from collections.abc import Iterable

from crawler.links import Link, Links
from crawler.model import Parsed
from crawler.parse.document import Document, Parser
from crawler.parse.resolver import Resolver
from crawler.text import printable


def checked(plugin: Parser) -> Parser:
    def parse(document: Document) -> Parsed:
        parsed = plugin(document)
        if not isinstance(parsed, Parsed):
            raise TypeError(f"a parser must return Parsed, not {type(parsed).__name__}")
        resolver = Resolver(document.url)
        links = _resolved(parsed.links, resolver)
        document.check_count(len(links))
        return Parsed(
            links,
            title=_clean(parsed.title),
            canonical=parsed.canonical and resolver(parsed.canonical)[0],
            noindex=bool(parsed.noindex),
            nofollow=bool(parsed.nofollow),
            encoding=_clean(parsed.encoding),
            anchors=parsed.anchors and [printable(name) for name in parsed.anchors],
            values={printable(name): _texts(found) for name, found in parsed.values.items()},
            text=parsed.text,
        )

    return parse


def _resolved(written: Iterable[Link], resolver: Resolver) -> Links:
    links = Links()
    for link in written:
        url, fragment = resolver(link.url)
        if url:
            kind = _clean(link.kind) or "link"
            fragment = _clean(link.fragment) or fragment
            links.add(url, kind, _clean(link.text), fragment, int(bool(link.nofollow)))
    return links


def _clean(text: object) -> str | None:
    if text is None:
        return None
    return printable(str(text))


def _texts(found: object) -> list[str]:
    """A plugin may give one value, or a list of them."""
    values = found if isinstance(found, list) else [found]
    return [_clean(value) or "" for value in values]
