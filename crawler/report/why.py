"""`crawler why`: how a URL was reached and what it answered, or which rule skipped it."""

import shlex
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import pairwise

from crawler.errors import CrawlerError
from crawler.patterns import SHAPE_PREFIX, shape_of
from crawler.report.site import Node, Site
from crawler.store import queries, record
from crawler.store.database import Database
from crawler.store.families import CUT
from crawler.store.queries import Entry
from crawler.text import counted
from crawler.urls import normalize, resolve

_HINTS = {
    "asset": "it is an image, script or stylesheet; --assets requests those",
    "nofollow": "all links to it are nofollow, and obey_nofollow is on",
}


def _find(db: Database, typed: str) -> Entry:
    own = queries.main_origin(db) + "/"
    spellings = [resolve(own, typed), normalize(f"https://{typed}"), normalize(f"http://{typed}")]
    _, mark, route = typed.partition("#")
    addresses = list(filter(None, spellings))
    for url in [address + mark + route for address in addresses] + addresses:
        if entry := queries.entry_for(db, url):
            return entry
    raise CrawlerError(f"the crawl never saw {typed}: no page that it fetched links there")


def _path_to(db: Database, site: Site, node: Node) -> list[Node]:
    path, seen = [node], {node}
    # What is not in the tree (an asset, a skipped URL) hangs on its nearest referrer.
    while not (node.parent or node in site.roots):
        sources = {
            site.nodes[row.source_id] for row in queries.referrers(db, [node.entry.id])
        } - seen
        if not sources:
            break
        node = min(sources, key=lambda source: (source.entry.depth, source.level, source.rank))
        path.append(node)
        seen.add(node)
    while node.parent:
        node = node.parent
        path.append(node)
    return path[::-1]


def _skip_rule(db: Database, entry: Entry) -> str:
    settings = record.read(db).settings
    reason = entry.reason or ""
    if reason == "unsafe":
        advice = "If it is only a page, --follow-unsafe PATTERN fetches it"
        return f"a request could change the site, since {entry.detail}. {advice}"
    if entry.detail == CUT:
        flag = shlex.quote(SHAPE_PREFIX + shape_of(entry.url))
        return f"{entry.detail}. To fetch them all: --follow-traps {flag}"
    if entry.detail:
        return entry.detail
    if reason == "scope":
        return f"it is outside the scope, which is `{settings['scope']}`"
    if reason == "depth":
        return f"its depth is {entry.depth}, and max_depth is {settings['max_depth']}"
    return _HINTS.get(reason) or (
        f"{reason} is {settings[reason]}" if reason in settings else reason
    )


def why(db: Database, typed: str) -> Iterator[str]:
    entry = _find(db, typed)
    site = Site(db)
    path = _path_to(db, site, site.nodes[entry.id])
    yield entry.url
    yield "It is a start URL." if entry.is_start else "Reached by:"
    if len(path) > 1:
        yield f"  {'start':>8}  {path[0].entry.url}"
    for before, step in pairwise(path):
        how = "redirect" if before.entry.location == step.entry.url else "link"
        yield f"  {how:>8}  {step.entry.url}"
    for failure in queries.failures(db, entry.id):
        when = datetime.fromtimestamp(failure.failed_at, UTC)
        yield f"Attempt {failure.attempt}, {when:%F %T} UTC: {failure.error}"
    if entry.state == "skipped":
        yield f"Skipped ({entry.reason}): {_skip_rule(db, entry)}"
    elif entry.state == "failed":
        yield f"Failed after {counted(entry.attempts, 'attempt')}: {entry.error}"
        if entry.content_hash:
            yield "Its last good answer is kept."
    elif entry.state == "done":
        size = None if entry.size is None else counted(entry.size, "byte")
        facts = ", ".join(filter(None, [entry.content_type, size, f"{entry.elapsed_ms} ms"]))
        yield f"Answered {entry.status} on attempt {entry.attempts} ({facts})"
        if entry.title:
            yield f"Title: {entry.title}"
        if entry.location:
            yield f"Redirects: {site.nodes[entry.id].mark}"
        for loss in queries.losses_of(db, entry.id):
            what = f"without {loss.request}" if loss.request else "in part"
            remedy = f"; {loss.remedy} allows that" if loss.remedy else ""
            yield f"Rendered {what}: {loss.problem}{remedy}"
    else:
        yield "Not fetched yet; `crawler resume` goes on."
