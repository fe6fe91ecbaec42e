"""A site crawler that you can kill at any moment without losing anything."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crawler.api.calls import acrawl, crawl, load, make_mirror, refresh, resume, start
    from crawler.api.result import BrokenLink, Edge, Page, Result
    from crawler.api.running import Crawl
    from crawler.errors import CrawlerError, DatabaseError, PageError, SettingsError
    from crawler.fetch.base import Fetcher, Request, Response
    from crawler.links import Link
    from crawler.model import Parsed
    from crawler.parse.document import Document, Parser
    from crawler.policy.filters import UrlFilter
    from crawler.policy.ordering import Ordering

__all__ = [
    "BrokenLink", "Crawl", "CrawlerError", "DatabaseError", "Document", "Edge", "Fetcher", "Link",
    "Ordering", "Page", "PageError", "Parsed", "Parser", "Request", "Response", "Result",
    "SettingsError", "UrlFilter", "acrawl", "crawl", "load", "make_mirror", "refresh", "resume",
    "start",
]  # fmt: skip
_HOMES = (
    *("errors", "fetch.base", "parse.document", "policy.filters", "policy.ordering"),
    *("api.result", "model", "api.calls"),
)


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the command line does not pay for the API."""
    for home in _HOMES if name in __all__ else ():
        if found := getattr(importlib.import_module(f"crawler.{home}"), name, None):
            return found
    raise AttributeError(f"module 'crawler' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
