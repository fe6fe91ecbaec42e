"""The URLs that are written out in a script: the modules that it imports, and in an import map."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

from crawler.links import Span

if TYPE_CHECKING:
    from tree_sitter import Language, Query

# Rules out most scripts cheaply.
_MAY_IMPORT = re.compile(r"""import\b|from\s*["']""")
_QUERY = """
(import_statement source: (string) @module)
(export_statement source: (string) @module)
(call_expression function: (import) arguments: (arguments . [(string) (template_string)] @module))
(new_expression
  constructor: (identifier) @name (#eq? @name "URL")
  arguments: (arguments . [(string) (template_string)] @file . (member_expression) @base)
  (#eq? @base "import.meta.url"))
"""
# Any other name of a module is for an import map to resolve.
_URL_STARTS = ("./", "../", "/", "http://", "https://")
_JSON_STRING = r'"((?:[^"\\]|\\.)*+)"'
_JSON_MEMBER = re.compile(rf"{_JSON_STRING}(?:\s*+:\s*+{_JSON_STRING})?")
_SCRIPT_TYPE = re.compile(r"|module|(?:text|application)/(?:x-)?(?:java|ecma)script")


@cache
def _grammar() -> "tuple[Language, Query]":
    # Most crawls meet no module.
    import tree_sitter_javascript
    from tree_sitter import Language, Query

    language = Language(tree_sitter_javascript.language())
    return language, Query(language, _QUERY)


def inline_script_urls(script_type: str, code: str) -> Iterator[Span]:
    """For the text of a <script>, by its `type`."""
    script_type = script_type.strip().lower()
    if script_type == "importmap":
        # One that ends with a slash is a prefix, and no file.
        return (span for span in json_urls(code) if _is_file_url(span.href))
    return script_urls(code) if _SCRIPT_TYPE.fullmatch(script_type) else iter(())


def _is_file_url(name: str) -> bool:
    return name.startswith(_URL_STARTS) and not name.endswith("/")


def script_urls(code: str) -> Iterator[Span]:
    """Imports, re-exports, `import("literal")` and `new URL("literal", import.meta.url)`."""
    if not _MAY_IMPORT.search(code):
        return
    from tree_sitter import Parser, QueryCursor

    language, query = _grammar()
    source = code.encode(errors="surrogateescape")
    captures = QueryCursor(query).captures(Parser(language).parse(source).root_node)
    # Without their quotes.
    places = {
        (node.start_byte + 1, node.end_byte - 1): name
        for name in ("module", "file")
        for node in captures.get(name, ())
    }
    # The tree counts bytes, and a span characters.
    characters = 0
    counted_to = 0
    for (start, end), name in sorted(places.items()):
        characters += len(source[counted_to:start].decode(errors="surrogateescape"))
        counted_to = start
        written = source[start:end].decode(errors="surrogateescape")
        href = written.replace("\\/", "/")
        is_literal = "${" not in href and "\\" not in href
        if is_literal and _is_file_url(href if name == "module" else f"./{href}") and href != ".":
            yield Span(characters, characters + len(written), href, "asset")


def json_urls(text: str, name: str | None = None) -> Iterator[Span]:
    """The string values of an object's members at any depth, or of those with one name."""
    for member in _JSON_MEMBER.finditer(text):
        if member[2] and name in (None, member[1]):
            with suppress(ValueError):
                yield Span(member.start(2), member.end(2), json.loads(f'"{member[2]}"'), "asset")
