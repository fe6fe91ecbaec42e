"""Learns a site's template from a sample of its pages, and removes it from any page.

A page's spine leads from its body down to its own text. The parts beside the spine are regions,
named by the path of tags and classes that leads to them. A region belongs to the template if,
over the sample, it holds repeated text or links, and little prose of its own.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Self

from crawler.analyze.weights import Weight, is_furniture, weigh
from crawler.parse.tree import Element, remove

# Text, a class or a region must be on so many pages of the sample to count as repeated.
_LEAST_PAGES = 3
_SHARE_FOR_TEXT = 0.25
_SHARE_FOR_NAME = 0.1
# Within the content, only a box of links that most of the site has is template.
_SHARE_FOR_INNER_REGION = 0.6
# The spine goes on into a child that has this share of the own text. Links count for less.
_SHARE_FOR_SPINE = 0.6
_WORTH_OF_LINKS = 0.1
_LONGEST_SPINE = 25
# A region may have this much prose of its own, such as the titles of the neighbouring pages.
_MOST_OWN_CHARACTERS = 150
_MOST_OWN_SHARE = 0.25
# Siblings of one name are told apart by their places, up to this one.
_LAST_PLACE = 4
_TEXT_BLOCKS = ("p", "pre", "h1", "h2", "h3", "h4", "h5", "h6", "blockquote", "dl")


@dataclass(frozen=True)
class Template:
    """The classes and ids that paths are made of, and the paths of the template's regions."""

    names: frozenset[str]
    regions: frozenset[str]
    # The paths that lead to those.
    frames: frozenset[str]

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(*map(frozenset, json.loads(text)))

    def as_json(self) -> str:
        return json.dumps([sorted(self.names), sorted(self.regions), sorted(self.frames)])

    def remove_from(self, body: Element) -> bool:
        """False if the page has nothing of it."""
        found = []
        waiting = [(body, "")]
        while waiting:
            for child, path in _children(*waiting.pop(), self.names):
                if path in self.regions:
                    found.append(child)
                elif path in self.frames:
                    waiting.append((child, path))
        for element in found:
            remove(element)
        return bool(found)


def _names_of(element: Element) -> list[str]:
    return f"{element.get('class', '')} {element.get('id', '')}".split()


def _children(parent: Element, path: str, names: frozenset[str]) -> Iterator[tuple[Element, str]]:
    """Each with its path."""
    places: Counter[str] = Counter()
    for child in parent:
        step = ".".join([str(child.tag), *sorted(names.intersection(_names_of(child)))])
        places[step] += 1
        yield child, f"{path} {step}:{min(places[step], _LAST_PLACE)}"


@dataclass
class _Region:
    """What the sample shows of one path. Each count is of occurrences."""

    seen: int = 0
    on_spine: int = 0
    within_content: int = 0
    with_heading: int = 0
    named_as_furniture: int = 0
    # For each run of text, and whether it is a link's: how often it stood there.
    runs: Counter[tuple[str, bool]] = field(default_factory=Counter)

    def is_template(self, sample_size: int) -> bool:
        def mostly(count: int) -> bool:
            return 2 * count > self.seen

        if self.seen < _LEAST_PAGES or 3 * self.on_spine > self.seen or mostly(self.with_heading):
            return False
        weight = Weight()
        links = 0
        for (text, is_link), count in self.runs.items():
            size = len(text) * count
            links += size if is_link else 0
            if count >= _LEAST_PAGES and 2 * count >= self.seen:
                weight.repeated += size
            elif is_link:
                weight.links += size
            else:
                weight.prose += size
        if weight.prose > max(_MOST_OWN_CHARACTERS * self.seen, _MOST_OWN_SHARE * weight.total):
            return False
        is_mostly_links = 2 * links > weight.total
        if not mostly(self.within_content):
            is_repeated = bool(weight.repeated) or self._is_formula()
            return is_repeated or is_mostly_links or mostly(self.named_as_furniture)
        is_on_most_pages = self.seen >= _SHARE_FOR_INNER_REGION * sample_size
        is_navigation = is_mostly_links and bool(weight.repeated)
        return is_on_most_pages and (is_navigation or mostly(self.named_as_furniture))

    def _is_formula(self) -> bool:
        """Whether most of its words are always there, as in "Last changed on 3 May by Ann"."""
        words: Counter[str] = Counter()
        for (text, _), count in self.runs.items():
            words.update(dict.fromkeys(text.split(), count))
        return 2 * sum(count for count in words.values() if 2 * count > self.seen) > words.total()


def learn(bodies: Sequence[Element]) -> Template:
    """`bodies` are those of different pages of one host."""
    repeated = _common([set(map(str.strip, body.itertext())) for body in bodies], _SHARE_FOR_TEXT)
    names = _common(
        [set(" ".join(body.xpath(".//@class | .//@id")).split()) for body in bodies],
        _SHARE_FOR_NAME,
    )
    regions: dict[str, _Region] = defaultdict(_Region)
    for body in bodies:
        _survey(body, weigh(body, repeated), names, regions)
    found = {path for path, region in regions.items() if region.is_template(len(bodies))}
    frames = {path[:end] for path in found for end, char in enumerate(path) if char == " "}
    return Template(names, frozenset(found), frozenset(frames))


def _common(of_each_page: list[set[str]], share: float) -> frozenset[str]:
    counts = Counter(item for items in of_each_page for item in items)
    least = max(_LEAST_PAGES, share * len(of_each_page))
    return frozenset(item for item, count in counts.items() if count >= least)


def _survey(
    body: Element,
    weights: dict[Element, Weight],
    names: frozenset[str],
    regions: dict[str, _Region],
) -> None:
    """Go down one page's spine, and note the regions beside it."""

    def own(element: Element) -> float:
        return weights[element].prose + _WORTH_OF_LINKS * weights[element].links

    headings = [h for tag in ("h1", "h2") for h in body.iter(tag) if _is_own(weights[h])]
    around_heading = {headings[0], *headings[0].iterancestors()} if headings else set()
    parent = body
    path = ""
    is_in_content = False
    for _ in range(_LONGEST_SPINE):
        children = list(_children(parent, path, names))
        largest = max(parent, key=own, default=None)
        if largest is None or not own(parent):
            return
        has_text = any(child.tag in _TEXT_BLOCKS and weights[child].prose for child in parent)
        is_in_content |= has_text or (parent in around_heading and largest not in around_heading)
        with_prose = [place for place, child in enumerate(parent) if _is_own(weights[child])]
        for place, (child, child_path) in enumerate(children):
            region = regions[child_path]
            region.seen += 1
            if child is largest:
                region.on_spine += 1
                path = child_path
                continue
            # On a page without a wrapper, the content is what stands between its own text.
            is_between = bool(with_prose) and with_prose[0] <= place <= with_prose[-1]
            region.within_content += is_in_content and (parent is not body or is_between)
            region.with_heading += child in around_heading
            region.named_as_furniture += is_furniture(child)
            region.runs.update(_runs(child))
        if own(largest) < _SHARE_FOR_SPINE * own(parent):
            return
        parent = largest


def _is_own(weight: Weight) -> bool:
    return weight.prose > weight.repeated


def _runs(element: Element) -> set[tuple[str, bool]]:
    linked = {text.strip() for link in element.iter("a") for text in link.itertext()}
    return {(run, run in linked) for run in map(str.strip, element.itertext()) if run}
