"""Data flows one way, and so do imports."""

import ast
import re

import pytest

from benchmarks.harness import ROOT

BASICS = {"errors", "files", "links", "model", "patterns", "text", "urls", "config"}
MAY_IMPORT = {
    **dict.fromkeys([*BASICS, "logs", "plugins", "parse", "policy", "fetch"], ()),
    "store": {"parse", "policy"},
    "report": {"parse", "policy", "store"},
    "mirror": {"parse", "store"},
    "engine": {"parse", "policy", "fetch", "store", "report", "mirror", "logs", "plugins"},
    "api": {"engine", "report", "store"},
    "web": {"api", "engine", "fetch", "parse", "report", "store"},
    "cli": {"engine", "report", "store", "web"},
}
PACKAGE = ROOT / "crawler"
SOURCES = [path for path in PACKAGE.rglob("*.py") if not path.match("crawler/__*__.py")]


def part_of(path):
    return path.relative_to(PACKAGE).parts[0].removesuffix(".py")


@pytest.mark.parametrize("part", sorted(set(map(part_of, SOURCES))))
def test_imports_and_sql_stay_in_their_place(part):
    texts = [path.read_text() for path in SOURCES if part_of(path) == part]
    nodes = [node for text in texts for node in ast.walk(ast.parse(text))]
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    imported = {module.split(".")[1] for module in modules if module.startswith("crawler.")}
    assert imported <= {part, *BASICS, *MAY_IMPORT[part]}
    has_sql = any(re.search(r"\b(SELECT|INSERT|UPDATE) |sqlalchemy", text) for text in texts)
    assert has_sql == (part == "store")
