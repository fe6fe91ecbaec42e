"""One plugin of each kind. Name them as, for example, `--url-filter examples.plugins:no_drafts`."""

import json

from crawler import Document, Link, Parsed, Request, Response


def json_feed(document: Document) -> Parsed:
    feed = json.loads(document.read())
    return Parsed([Link(item["url"]) for item in feed["items"]], title=feed["title"])


def no_drafts(url: str) -> str | None:
    return "a draft" if "/draft" in url else None


def short_urls_first(url: str, depth: int) -> float:
    return len(url)


def canned_feed(request: Request) -> Response:
    feed = {"title": "News", "items": [{"url": "/first"}, {"url": "/draft"}]}
    return Response(200, {"Content-Type": "application/feed+json"}, json.dumps(feed).encode())
