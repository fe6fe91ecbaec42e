"""The views of a single-page app that live behind `#/` or `#!`. Rendered, each is a page."""

from collections.abc import Collection
from urllib.parse import quote, unquote

from crawler.links import Links
from crawler.policy.scope import Scope
from crawler.urls import LONGEST_KEPT, without_route

_ROUTE_STARTS = ("/", "!")
# These show what the page shows without any.
_HOME_ROUTES = ("/", "!", "!/")


def route_in(fragment: str | None) -> str | None:
    is_route = fragment and fragment.startswith(_ROUTE_STARTS) and fragment not in _HOME_ROUTES
    return fragment if is_route else None


def give_routes_their_urls(url: str, links: Links, anchors: Collection[str], scope: Scope) -> None:
    """Move each route from a link's fragment into its URL. `url` is that of the linking page."""
    if "#" not in url and not any(map(route_in, links.fragments)):
        return
    address = without_route(url)
    own_route = unquote(url.partition("#")[2])
    for place, link in enumerate(links):
        if link.kind not in ("link", "redirect") or link.url not in scope:
            continue
        fragment = link.fragment or ""
        if link.kind == "redirect" and not fragment:
            # A browser carries it along.
            fragment = own_route
        if link.url == address and (anchor := _anchor_in(fragment, own_route, anchors)):
            links.urls[place] = url
            links.fragments[place] = anchor
        elif route_in(fragment):
            spelled = quote(fragment, safe="/?!=&:@+,;$'()*")
            links.urls[place] = f"{link.url}#{spelled}"[:LONGEST_KEPT]
            links.fragments[place] = ""
    links.drop_repeats()


def _anchor_in(fragment: str, own_route: str, anchors: Collection[str]) -> str | None:
    """The place in this very view that a fragment points to, as `#top` or `#/view?id=top` do."""
    if not fragment.startswith(_ROUTE_STARTS):
        return fragment or None
    path, _, query = fragment.partition("?")
    name = query.partition("=")[2]
    is_same_view = path == (own_route.partition("?")[0] or "/")
    return name if is_same_view and name in anchors else None
