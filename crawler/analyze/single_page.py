"""Finds the content of a page by that page alone, for when there is no template to learn."""

from crawler.analyze.weights import Weight, is_furniture, weigh
from crawler.parse.tree import Element, remove
from crawler.parse.visible import INLINE_TAGS

# Whatever its name, a part with this share of the page's prose is content.
_TOO_LARGE_FOR_FURNITURE = 0.4
# The content is the smallest part with this share of the prose that is left.
_SHARE_OF_CONTENT = 0.7
# A part that the page itself calls its content needs only this share.
_SHARE_OF_LANDMARK = 0.4
# A box whose text is links to this degree leads elsewhere.
_MOSTLY_LINKS = 0.8
# With less prose than this, a page is a list of links, and those are its content.
_LEAST_PROSE = 1000
_BOXES = ("div", "section", "ul", "header", "form")
_KEPT_WHOLE = ("pre", "table", "p", "h1", "h2", "h3", "h4", "h5", "h6")


def find_content(body: Element) -> Element:
    """It removes from the tree what is not content."""
    weights = weigh(body)
    _remove_furniture(body, weights, _TOO_LARGE_FOR_FURNITURE * weights[body].prose)
    weights = weigh(body)
    content = _narrow(_landmark(body, weights), weights)
    if weights[content].prose >= _LEAST_PROSE:
        _remove_link_boxes(content, weights)
    _bring_heading_in(body, content)
    return content


def _remove_furniture(body: Element, weights: dict[Element, Weight], most_prose: float) -> None:
    waiting = list(body)
    while waiting:
        element = waiting.pop()
        if element.tag in ("pre", "code"):
            continue
        is_page_header = element.tag == "header" and element.find(".//h1") is None
        is_unwanted = is_furniture(element) or is_page_header or _is_hidden(element)
        if is_unwanted and weights[element].prose <= most_prose and element.tag != "main":
            remove(element)
        else:
            waiting += element


def _is_hidden(element: Element) -> bool:
    style = element.get("style", "").replace(" ", "")
    return "display:none" in style or element.get("aria-hidden") == "true"


def _landmark(body: Element, weights: dict[Element, Weight]) -> Element:
    """The innermost element that is marked as the content, and has enough of it."""
    marked = body.xpath(".//main | .//article | .//*[@role='main' or @itemprop='articleBody']")
    best = body
    for element in marked:
        share = _SHARE_OF_CONTENT if element.tag == "article" else _SHARE_OF_LANDMARK
        if weights[element].prose >= share * weights[best].prose and weights[element].total:
            best = element
    return best


def _narrow(start: Element, weights: dict[Element, Weight]) -> Element:
    content = start
    if weights[start].prose < _LEAST_PROSE:
        return content
    while len(content):
        largest = max(content, key=lambda child: weights[child].prose)
        is_text = largest.tag in (*_KEPT_WHOLE, "ul", "ol", "dl") or largest.tag in INLINE_TAGS
        if is_text or weights[largest].prose < _SHARE_OF_CONTENT * weights[start].prose:
            break
        # A part that stands among paragraphs and headings is only a long one of them.
        if any(child.tag in _KEPT_WHOLE and weights[child].prose for child in content):
            break
        content = largest
    return content


def _remove_link_boxes(content: Element, weights: dict[Element, Weight]) -> None:
    waiting = list(content)
    while waiting:
        element = waiting.pop()
        weight = weights[element]
        if element.tag in _BOXES and weight.links > _MOSTLY_LINKS * weight.total:
            remove(element)
        elif element.tag not in _KEPT_WHOLE:
            waiting += element


def _bring_heading_in(body: Element, content: Element) -> None:
    heading = body.find(".//h1")
    if heading is None or content.find(".//h1") is not None:
        return
    if heading is not content and heading not in content.iterancestors():
        remove(heading)
        heading.tail = content.text
        content.text = None
        content.insert(0, heading)
