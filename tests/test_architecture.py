"""Data flows one way, and so do imports."""

import ast
import re
from graphlib import TopologicalSorter

import pytest

from benchmarks.harness import ROOT

# Any part may import these, and they import only each other.
BASICS = {
    *("config", "errors", "files", "links", "logs", "model", "patterns", "plugins", "processes"),
    *("decoding", "file_names", "folder", "helpers", "payloads", "text", "urls", "words"),
}
MAY_IMPORT = {
    **dict.fromkeys([*BASICS, "parse", "policy", "fetch", "browser"], ()),
    "store": {"parse", "policy"},
    "engine": {"browser", "fetch", "parse", "policy", "store"},
    "analyze": {"parse", "store"},
    "report": {"parse", "policy", "store"},
    "audit": {"report", "store"},
    "ui": {"audit", "report", "store"},
    "mirror": {"parse", "store"},
    "jobs": {"analyze", "audit", "engine", "mirror", "parse", "policy", "report", "store"},
    "api": {"analyze", "jobs", "report", "store"},
    "web": {"analyze", "api", "fetch", "jobs", "parse", "report", "store", "ui"},
    "cli": {"audit", "engine", "jobs", "mirror", "report", "store", "web"},
}
LIBRARY_HOMES = {
    "sqlalchemy": "store",
    "sqlite3": "store",
    "html_to_markdown": "analyze",
    "pycurl": "fetch",
    "psycopg": "store",
    "tenacity": "fetch",
    "structlog": "logs",
    "click": "cli",
    "fastapi": "web",
}
TEXTS = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path.read_text()
    for path in (ROOT / "crawler").rglob("*.py")
    if not path.match("crawler/__*__.py")
}


def imports_of(module):
    for node in ast.walk(ast.parse(TEXTS[module])):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            for alias in node.names:
                yield name if (name := f"{node.module}.{alias.name}") in TEXTS else node.module


@pytest.mark.parametrize("part", sorted({module.split(".")[1] for module in TEXTS}))
def test_imports_and_sql_stay_in_their_place(part):
    modules = [module for module in TEXTS if module.split(".")[1] == part]
    imported = [name.split(".") for module in modules for name in imports_of(module)]
    parts = {name[1] for name in imported if name[0] == "crawler"}
    assert parts <= {part, *BASICS, *MAY_IMPORT[part]}
    assert {LIBRARY_HOMES.get(name[0], part) for name in imported} <= {part}


def test_plain_sql_stays_in_the_dialects():
    statement = re.compile(r"\b(SELECT .+|INSERT INTO|UPDATE \w+ SET|DELETE FROM)")
    with_sql = {module for module, text in TEXTS.items() if statement.search(text)}
    assert with_sql == {f"crawler.store.{name}" for name in ("database", "postgres", "schema")}


def test_no_modules_import_each_other_in_a_circle():
    graph = {module: set(imports_of(module)) & TEXTS.keys() for module in TEXTS}
    assert set(TopologicalSorter(graph).static_order()) == set(TEXTS)
