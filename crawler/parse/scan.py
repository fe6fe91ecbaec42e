"""The parts of an HTML page that matter to a crawler, as a tree or a stream gives them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from crawler.parse.attributes import URL_TAGS, is_action, is_nofollow
from crawler.parse.robots import PRODUCT_TOKEN

LONGEST_TEXT = 1000
MOST_VISIBLE_TEXT = 200_000
# The tags besides <a> that a scan must see.
OTHER_TAGS = URL_TAGS - {"a"} | {"base", "meta", "style", "title"}
# Stands before the href of a nofollow link. No text from lxml holds a NUL.
NOFOLLOW_MARK = "\0"
# A tag, and then each attribute as (name, value).
Element = tuple[Any, ...]


@dataclass(slots=True)
class Scan:
    encoding: str
    # The href of each <a>, with the text of the first such link that has any.
    links: dict[str, str] = field(default_factory=dict)
    has_nofollow: bool = False
    # The href of each <a> that acts. Those are not in `links`.
    actions: list[str] = field(default_factory=list)
    others: list[Element] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)
    # Of <a name=...>.
    names: list[str] = field(default_factory=list)
    style_sheets: list[str] = field(default_factory=list)
    style_attributes: list[str] = field(default_factory=list)
    title: str | None = None
    text: str = ""

    @property
    def anchor_count(self) -> int:
        return len(self.ids) + len(self.names)

    def key_for(self, attributes: Mapping[str, str]) -> str | None:
        """The key in `links` for an <a> with an href. None for one that acts, which is noted."""
        href = attributes["href"]
        if is_action(attributes):
            self.actions.append(href)
            return None
        if not is_nofollow(attributes.get("rel", "")):
            return href
        self.has_nofollow = True
        return NOFOLLOW_MARK + href

    def add_text(self, tag: str, text: str, inside: str) -> None:
        """For <style> and <title>. `inside` is the nearest <svg> or <noscript>, if any."""
        if tag == "style":
            self.style_sheets.append(text)
        elif self.title is None and inside != "svg":
            self.title = text

    def add_other(self, tag: str, attributes: Any, inside: str) -> None:
        tag = "noscript meta" if tag == "meta" and inside == "noscript" else tag
        self.others.append((tag, *attributes.items()))


def is_for_crawlers(meta: Any) -> bool:
    """Most <meta> tags are not, and those differ from page to page, so they are left out early."""
    return has_directives(meta) or meta.get("http-equiv") is not None


def has_directives(meta: Any) -> bool:
    return meta.get("name", "").lower() in ("robots", PRODUCT_TOKEN)
