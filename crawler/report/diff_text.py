"""Writes a diff for people to read."""

from collections.abc import Callable, Iterator

from crawler.report.diff import Diff
from crawler.report.diff_content import Item
from crawler.text import counted, shorten

_EXAMPLES = 3
_SIGNS = {"removed": "-", "added": "+"}
_LINES: dict[str, Callable[[Item], str]] = {
    "newly_broken": lambda item: f"  [{item['problem']}]",
    "removed": lambda item: f"  [{item['why']}]",
    "moved": lambda item: f" → {item['to']}" + ("" if item["redirected"] else "  [no redirect]"),
    "added": lambda item: f"  {shorten(item['title'], 70)}" if item["title"] else "",
    "fixed": lambda item: (
        f"  [was {item['was']}{'' if item['still_linked'] else ', no longer linked'}]"
    ),
    "changed": lambda item: "",
}


def describe(kind: str, item: Item) -> str:
    return _LINES[kind](item)


def details(change: Item) -> Iterator[str]:
    for name in ("title", "noindex", "canonical"):
        if name in change:
            yield f"{name}: {change[name]['old']} → {change[name]['new']}"
    if "content" in change:
        yield "its content differs"
    for side, blocks in change.get("text", {}).items():
        yield from (f"{_SIGNS[side]} {shorten(block, 200)}" for block in blocks[:_EXAMPLES])
        if len(blocks) > _EXAMPLES:
            yield f"{_SIGNS[side]} … and {len(blocks) - _EXAMPLES:,} more"


def diff_lines(diff: Diff) -> Iterator[str]:
    totals = []
    for name in _LINES:
        if items := getattr(diff, name):
            totals.append(f"{len(items):,} {name.replace('_', ' ')}")
            yield f"{name.replace('_', ' ').capitalize()} ({len(items):,})"
            for item in items:
                yield f"  {item['path']}{describe(name, item)}"
                if name == "changed":
                    yield from (f"      {line}" for line in details(item))
            yield ""
    if diff.site_wide:
        yield "Changed on most pages, and not counted above"
        for item in diff.site_wide:
            text = shorten(item["text"], 200)
            yield f"  {_SIGNS[item['change']]} {text}  [{counted(item['pages'], 'page')}]"
        yield ""
    if totals:
        yield f"{', '.join(totals)}; {counted(diff.regressions, 'regression')}."
    else:
        yield "No other changes." if diff.site_wide else "No changes."
