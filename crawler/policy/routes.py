"""The views of a single-page app that live behind `#/` or `#!`. Rendered, each is a page."""

from collections.abc import Collection
from urllib.parse import quote, unquote

from crawler.links import Links
from crawler.policy.scope import Scope
from crawler.urls import LONGEST_KEPT, without_route

_ROUTE_STARTS = ("/", "!")
_KEPT_IN_A_ROUTE = "/?!=&:@+,;$'()*"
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
    anchor_names = _anchor_parameters(links, address, own_route, set(anchors))
    for place, link in enumerate(links):
        if link.kind not in ("link", "redirect") or link.url not in scope:
            continue
        fragment = link.fragment or ""
        if link.kind == "redirect" and not fragment:
            # A browser carries it along.
            fragment = own_route
        if fragment.startswith(_ROUTE_STARTS):
            path, name, value = _parts(fragment)
            route, anchor = (path, value) if name in anchor_names else (fragment, "")
            links.urls[place] = _with_route(link.url, route)
            links.fragments[place] = anchor
        elif fragment and link.url == address:
            links.urls[place] = url
    links.drop_repeats()


def _with_route(address: str, route: str) -> str:
    if not route_in(route):
        return address
    return f"{address}#{quote(route, safe=_KEPT_IN_A_ROUTE)}"[:LONGEST_KEPT]


def _parts(route: str) -> tuple[str, str, str]:
    """Its path, and the name and the value of its query."""
    path, _, query = route.partition("?")
    name, _, value = query.partition("=")
    return path, name, value


def _anchor_parameters(links: Links, address: str, own_route: str, anchors: set[str]) -> set[str]:
    """An app may write a place in a view as `#/view?id=top`. This view's own links show how."""
    own_path = _parts(own_route)[0] or "/"
    inner = (_parts(link.fragment or "") for link in links if link.url == address)
    return {name for path, name, value in inner if name and path == own_path and value in anchors}
