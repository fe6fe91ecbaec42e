"""Changes to a crawl as a whole: resuming it with other settings, refreshing it, finishing it."""

from collections.abc import Collection

from crawler.config.model import Settings
from crawler.model import UNREACHED, Role
from crawler.parse.robots import Robots
from crawler.policy.admission import ADMISSION_SETTINGS
from crawler.store import claims, hosts, pages, queries, record, robots
from crawler.store.database import Database, singles
from crawler.store.graph import FETCH_REASONS, Graph
from crawler.store.requeue import requeue

_SETTING_FOR_REASON = {"private": "allow_private", "filter": "url_filter"}
_TRAP_SETTINGS = {"max_duplicates", "max_similar", "trap_depth"}
_READING_SETTINGS = {"extract", "parsers", "render", "ignore_params", "store_bodies"}
_IS_START = f"roles & {Role.START} <> 0"
_FORGET_VALIDATORS = "etag = NULL, last_modified = NULL, headers = NULL"


def _ids(db: Database, condition: str) -> list[int]:
    return [id for (id,) in db.packed("id", f"FROM frontier WHERE {condition}")]


def apply_changes(db: Database, graph: Graph, changed: set[str]) -> None:
    """Make the frontier what it would be had these settings been so all along."""
    if changed & _TRAP_SETTINGS:
        db.run(f"UPDATE frontier SET roles = roles | {Role.VOUCHED} WHERE reason = 'trap'")
        graph.nodes.clear()
    if changed & _READING_SETTINGS:
        # The next refresh must read every page again, changed or not.
        db.run(f"UPDATE pages SET {_FORGET_VALIDATORS}")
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
    db.run("UPDATE hosts SET given_up = 0, down_since = NULL WHERE down_since IS NOT NULL")
    if retry_failed:
        requeue(db, _ids(db, "(status <> 200 OR state = 'failed') AND state = 'failed'"))
    start_failed = not has_start_page(db)
    if start_failed:
        requeue(db, _ids(db, f"{_IS_START} AND (state = 'failed' OR status >= 400)"))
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
    db.run(f"UPDATE frontier SET state = 'pending', attempts = 0, serial = NULL WHERE {fetched}")
    db.run("DELETE FROM failures")
    db.run("UPDATE robots SET fetched_at = NULL, attempts = 0")
    graph.rejudge([r for r in FETCH_REASONS if not r.startswith("max_pages")], only_revived=True)
    hosts.recount(db)
    record.update(db, phase="refreshing", refreshed_at=db.now())


def _end_refresh(db: Database, graph: Graph) -> None:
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
    db.run(
        """DELETE FROM bodies WHERE content_hash IN (SELECT content_hash FROM bodies
            EXCEPT SELECT content_hash FROM pages EXCEPT SELECT content_hash FROM previous)"""
    )


def finish(db: Database, graph: Graph, settings: Settings) -> bool:
    """Wrap up once the workers find nothing left. False if that turned up more to fetch."""
    if not claims.nothing_left(db, settings.max_pages):
        return False
    if settings.max_pages is not None and claims.total_taken(db) >= settings.max_pages:
        db.run(
            """UPDATE frontier SET state = 'skipped', reason = 'max_pages', due_at = NULL
            WHERE state = 'pending'"""
        )
        db.run("UPDATE hosts SET has_work = 0")
    if db.value("SELECT 1 FROM hosts WHERE has_work = 1") or not has_start_page(db):
        return True
    if record.read(db).phase == "refreshing":
        _end_refresh(db, graph)
        if not claims.nothing_left(db, settings.max_pages):
            return False
    db.run("DELETE FROM cookies")
    record.update(db, phase="finished")
    return True
