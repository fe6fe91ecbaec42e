"""How much text each element of a page holds, and of what sort; and the names of page furniture."""

import re
from collections.abc import Container
from dataclasses import dataclass

from crawler.parse.tree import Element

_FURNITURE_TAGS = ("nav", "footer", "aside", "dialog", "menu")
_FURNITURE_ROLES = ("navigation", "banner", "contentinfo", "complementary", "search", "dialog")
# The words with which authors name the parts around a page's content, in classes and ids.
_FURNITURE_WORDS = frozenset(
    """
    nav navbar navigation menu megamenu footer masthead topbar toolbar sidebar breadcrumb
    breadcrumbs pagination pager toc cookie cookies consent gdpr modal popup overlay drawer
    dropdown share sharing social newsletter subscribe signup login related recommended
    recommendations advert advertisement ad ads sponsor promo skip comments comment respond
    copyright feedback tags reviews signature filter filters tooltip sr
    """.split()  # noqa: SIM905
)
_WORD_IN_NAME = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# Such a class tells what the element has or is filed under, not what it is.
_ATTRIBUTE_CLASS = re.compile(r"(?<!\S)(?:has|with|no|is|tag|category)[-_]\S*|\S*[:\[]\S*")


@dataclass(slots=True)
class Weight:
    """Characters of text below an element, without white space at the ends of its runs."""

    prose: int = 0
    links: int = 0
    # Text that is known to stand on many pages. It counts as neither of the others.
    repeated: int = 0

    @property
    def total(self) -> int:
        return self.prose + self.links + self.repeated


def weigh(root: Element, repeated: Container[str] = ()) -> dict[Element, Weight]:
    """For `root` and each element below it."""
    weights = {element: Weight() for element in root.iter()}
    for element in reversed(weights):
        weight = weights[element]
        _add_run(weight, element.text, repeated)
        if element.tag == "a" and element.get("href") is not None:
            weight.links += weight.prose
            weight.prose = 0
        parent = element.getparent()
        if parent is not None and element is not root:
            above = weights[parent]
            above.prose += weight.prose
            above.links += weight.links
            above.repeated += weight.repeated
            _add_run(above, element.tail, repeated)
    return weights


def _add_run(weight: Weight, text: str | None, repeated: Container[str]) -> None:
    if text and (run := text.strip()):
        if run in repeated:
            weight.repeated += len(run)
        else:
            weight.prose += len(run)


def is_furniture(element: Element) -> bool:
    """Whether its tag, its role or its name says that it is not the page's content."""
    if element.tag in _FURNITURE_TAGS or element.get("role") in _FURNITURE_ROLES:
        return True
    names = _ATTRIBUTE_CLASS.sub("", element.get("class", ""))
    # The id of a section or a heading is made from its title.
    if element.tag in ("div", "ul", "form"):
        names += " " + element.get("id", "")
    return not _FURNITURE_WORDS.isdisjoint(map(str.lower, _WORD_IN_NAME.findall(names)))
