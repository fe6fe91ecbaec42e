"""Every part of the analysis by name. The order is that in which they read a page."""

from collections.abc import Collection, Mapping
from typing import Any

from crawler.analyze.facts import Facts, TextFacts
from crawler.analyze.page import Part
from crawler.analyze.records import Items, JsonLd
from crawler.analyze.texts import Markdown, PreviousMarkdown, SearchIndex, Texts
from crawler.config.load import build_settings


def parts_named(names: Collection[str], settings: Mapping[str, Any]) -> list[list[Part]]:
    """In groups that can share a pass. `settings` are a crawl's stored ones."""
    items = build_settings({"items": settings.get("items")}).items
    passes: list[list[Part]] = [
        [Items(items), JsonLd(), Facts(), TextFacts(), Texts(), SearchIndex(), Markdown()],
        [PreviousMarkdown()],
    ]
    chosen = ([part for part in parts if part.name in names] for parts in passes)
    return [parts for parts in chosen if parts]
