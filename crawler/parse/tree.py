"""A page as the tree that a browser builds. Whatever needs a page's structure starts here."""

from collections.abc import Collection, Iterator
from typing import Literal

from selectolax.lexbor import LexborNode
from w3lib.encoding import to_unicode

from crawler.parse.document import Deadline
from crawler.parse.syntax import close_xhtml_tags
from crawler.parse.tree_cost import check_cost
from crawler.parse.tree_trial import build

# What a walk through a tree comes to: the start or the end of an element, or a text.
Step = Literal["start", "end", "text"]


class Tree:
    """Owns lexbor's tree of one page, and the time that is left to read it.

    What a <noscript> holds is part of the tree, and so is a declarative shadow root, as the
    children of its <template>. Other templates are empty. Raises Refused for a page whose tree
    would cost too much.
    """

    def __init__(
        self,
        body: bytes,
        encoding: str | None,
        deadline: Deadline | None = None,
        scripting: bool = False,
    ) -> None:
        self.body = body
        self.encoding = encoding or "utf-8"
        self.deadline = deadline or Deadline()
        self.markup = _as_utf8(body, self.encoding)
        check_cost(self.markup, scripting, self.deadline)
        parser = build(self.markup, scripting)
        assert parser.root is not None, "even an empty page has <html>"
        self.root: LexborNode = parser.root
        _attach_shadow_roots(parser.tags("template"))

    def with_scripting(self) -> "Tree":
        """The same page in a browser that runs scripts, where a <noscript> holds only text."""
        return Tree(self.body, self.encoding, self.deadline, scripting=True)

    def walk(self, enter_templates: bool = False) -> Iterator[tuple[Step, LexborNode]]:
        """Each element and text in the page's order, however deep they nest."""
        yield "start", self.root
        path = [(self.root, self.root.iter(include_text=True))]
        while path:
            parent, children = path[-1]
            node = next(children, None)
            if node is None:
                path.pop()
                yield "end", parent
            elif node.is_text_node:
                yield "text", node
            elif node.is_element_node:
                yield "start", node
                holder = node
                if enter_templates and node.tag == "template" and not node.first_child:
                    holder = _content_of(node)
                path.append((node, holder.iter(include_text=True)))


def _as_utf8(body: bytes, encoding: str) -> bytes:
    text = to_unicode(body, encoding).removeprefix("\ufeff")
    markup = close_xhtml_tags(text).encode()
    # Most pages come out as they went in, and need not be in memory twice.
    return body if markup == body else markup


def ancestors(node: LexborNode) -> Iterator[LexborNode]:
    """From the parent up to <html>."""
    parent = node.parent
    while parent is not None and parent.is_element_node:
        yield parent
        parent = parent.parent


def texts_in(part: LexborNode, leave_out: Collection[str]) -> Iterator[str]:
    """Each run of text, unless it stands directly in one of the tags to leave out."""
    for node in part.traverse(include_text=True):
        text = node.text_content
        if text and node.parent is not None and node.parent.tag not in leave_out:
            yield text


def _content_of(template: LexborNode) -> LexborNode:
    """lexbor keeps it outside the tree. In SVG, a <template> is an element like any other."""
    return next(iter(template.template_fragments()), template)


def _attach_shadow_roots(templates: list[LexborNode]) -> None:
    roots = []
    while templates:
        template = templates.pop()
        if "shadowrootmode" in template.attributes and not template.first_child:
            content = _content_of(template)
            if content is not template:
                roots.append((template, content))
                templates += content.css("template")
    # Inner roots go first, because a move takes longer the deeper its target lies.
    for template, content in reversed(roots):
        for child in content.iter(include_text=True):
            template.insert_child(child, move=True)
