"""Changes to a crawl as a whole: resuming it with other settings, refreshing it, finishing it."""

from collections.abc import Collection
from typing import Literal

from crawler.config.model import Settings
from crawler.model import UNREACHED, Role
from crawler.parse.robots import Robots
from crawler.policy.admission import ADMISSION_SETTINGS
from crawler.store import (
    checkpoint,
    claims,
    cookies,
    health,
    hosts,
    pages,
    queries,
    record,
    robots,
    workers,
)
from crawler.store.database import Database, singles
from crawler.store.graph import FETCH_REASONS, Graph
from crawler.store.requeue import requeue

Standing = Literal["more to fetch", "stuck", "whole"]
_SETTING_FOR_REASON = {"private": "allow_private", "filter": "url_filter"}
_TRAP_SETTINGS = {"max_duplicates", "max_similar", "trap_depth"}
_IS_START = f"roles & {Role.START} <> 0"
_FORGET_VALIDATORS = "etag = NULL, last_modified = NULL, headers = NULL"


def _ids(db: Database, condition: str) -> list[int]:
    return [id for (id,) in db.packed("id", f"FROM frontier WHERE {condition}")]


def apply_changes(db: Database, graph: Graph, changed: set[str]) -> None:
    """Make the frontier what it would be had these settings been so all along."""
    if changed & _TRAP_SETTINGS:
        db.run(f"UPDATE frontier SET roles = roles | {Role.VOUCHED} WHERE reason = 'trap'")
        graph.nodes.clear()
    if "robots" in changed:
        db.run("UPDATE hosts SET crawl_delay = 0, due_at = 0")
    if changed & {"robots", "allow_private"}:
        db.run("DELETE FROM robots")
    if "obey_nofollow" in changed:
        graph.retrace()
    revive = [r for r in FETCH_REASONS if _SETTING_FOR_REASON.get(r, r) in changed]
    if revive or changed & {*ADMISSION_SETTINGS, *_TRAP_SETTINGS, "start_urls"}:
        graph.rejudge(revive)
    if "scope" in changed:
        rest = "FROM pages p JOIN frontier f ON f.id = p.id WHERE p.in_scope = 0"
        only_checked = db.packed("f.id, f.url", rest)
        fetch_again(db, [id for id, url in only_checked if url in graph.admission.scope])
    if "sitemaps" in changed:
        for origin, body in db.rows("SELECT origin, body FROM robots WHERE body IS NOT NULL"):
            robots.seed_sitemaps(graph, origin, Robots(body))


def read_all_again(db: Database) -> None:
    """Have the next refresh read every page, changed or not."""
    db.run(f"UPDATE pages SET {_FORGET_VALIDATORS}")


def fetch_again(db: Database, ids: Collection[int]) -> None:
    """Fetch and parse these in full, even if they have not changed."""
    db.run_batch(
        f"UPDATE pages SET {_FORGET_VALIDATORS} WHERE id IN (SELECT id FROM batch)",
        "id:int",
        singles(ids),
    )
    requeue(db, ids)


def reopen(db: Database, graph: Graph, retry_failed: bool) -> None:
    """Give another chance to whatever stopped the last run."""
    health.reopen(db)
    if retry_failed:
        requeue(db, _ids(db, "(status <> 200 OR state = 'failed') AND state = 'failed'"))
    start_failed = not has_start_page(db)
    if start_failed and not _ids(db, f"{_IS_START} AND state = 'pending'"):
        # A redirect to a login page is as little to go by as the page.
        starts = _ids(db, f"{_IS_START} AND state IN ('done', 'failed')")
        pages.forget(db, starts)
        requeue(db, starts)
        if starts:
            graph.retrace()
            cookies.clear(db)
    if start_failed:
        db.run("UPDATE robots SET fetched_at = NULL, attempts = 0")
    unreadable = db.run("DELETE FROM robots WHERE body IS NULL AND fetched_at IS NOT NULL")
    if unreadable or start_failed:
        graph.rejudge(["robots"], only_revived=True)


def has_content(db: Database) -> bool:
    """Without it, a database is only a false start, and any crawl may take it over."""
    return bool(db.value("SELECT 1 FROM pages WHERE status < 300 AND location IS NULL LIMIT 1"))


def reached_any_host(db: Database) -> bool:
    sql = "SELECT 1 FROM robots WHERE body IS NOT NULL OR reason = 'robots'"
    return bool(db.value(f"{sql} UNION ALL SELECT 1 FROM frontier WHERE status IS NOT NULL"))


def has_start_page(db: Database) -> bool:
    """Whether some start URL led to a page."""
    return bool(
        db.value(
            f"""SELECT 1 FROM frontier f CROSS JOIN pages p WHERE p.id = f.id AND f.{_IS_START}
                AND f.state <> 'skipped' AND p.status < 300 AND p.location IS NULL LIMIT 1"""
        )
    )


def begin_refresh(db: Database, graph: Graph) -> None:
    """Queue every fetched URL again. Its last answer stays until a new one replaces it."""
    fetched = "state IN ('done', 'failed')"
    db.run("DELETE FROM previous")
    db.run(
        f"""INSERT INTO previous SELECT f.id, f.status, NULL, p.content_type, p.encoding,
            p.title, p.size, p.content_hash, p.canonical, p.noindex, p.location
        FROM frontier f LEFT JOIN pages p ON p.id = f.id WHERE {fetched}"""
    )
    db.run_batch(
        "UPDATE previous SET error = batch.fault FROM batch WHERE previous.id = batch.id",
        "id:int fault:text",
        list(queries.broken(db).items()),
    )
    db.run(
        f"""UPDATE frontier SET state = 'pending', attempts = 0, deferrals = 0, serial = NULL,
            roles = roles & {~Role.BOUNCED}
        WHERE {fetched}"""
    )
    # The settings may have changed since these were fetched: with a login, /logout is unsafe.
    graph.skip_unwanted()
    db.run("DELETE FROM failures")
    db.run("UPDATE robots SET fetched_at = NULL, attempts = 0")
    graph.rejudge([r for r in FETCH_REASONS if not r.startswith("max_pages")], only_revived=True)
    hosts.recount(db)
    record.update(db, phase="refreshing", refreshed_at=db.now())


def _skip_unlinked(db: Database, graph: Graph) -> None:
    if db.value(
        """SELECT 1 FROM previous o LEFT JOIN pages p ON p.id = o.id
        WHERE coalesce(o.content_hash, '') <> coalesce(p.content_hash, '')
            OR coalesce(o.location, '') <> coalesce(p.location, '') LIMIT 1"""
    ):
        graph.retrace()
        unlinked = f"depth = {UNREACHED} AND state IN ('done', 'failed')"
        ids = _ids(db, unlinked)
        # The answer is kept, since it tells a page that moved from one that is gone.
        pages.forget(db, ids, keep_answer=True)
        db.run(f"UPDATE frontier SET state = 'skipped', reason = 'unlinked' WHERE {unlinked}")
        fetch_again(db, ids)
        hosts.recount(db)


def wrap_up(db: Database, graph: Graph, settings: Settings) -> Standing:
    """Settle what can only be known once the workers have found nothing left."""
    if not claims.nothing_left(db, settings.max_pages):
        return "more to fetch"
    if settings.max_pages is not None and claims.total_taken(db) >= settings.max_pages:
        db.run(
            """UPDATE frontier SET state = 'skipped', reason = 'max_pages', due_at = NULL
            WHERE state = 'pending'"""
        )
        db.run("UPDATE hosts SET has_work = 0")
    if db.value("SELECT 1 FROM hosts WHERE has_work = 1") or not has_start_page(db):
        return "stuck"
    if record.read(db).phase == "refreshing":
        _skip_unlinked(db, graph)
    return "whole" if claims.nothing_left(db, settings.max_pages) else "more to fetch"


def accept(db: Database) -> None:
    """The answers are final. A mirror has yet to write its files."""
    if checkpoint.exists(db):
        checkpoint.discard(db)
    cookies.clear(db)


def undo_refresh(db: Database, settings: Settings) -> None:
    for worker in workers.leases(db):
        workers.retire(db, settings, worker)
    checkpoint.restore(db)
    cookies.clear(db)
