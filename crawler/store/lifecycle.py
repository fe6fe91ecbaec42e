"""Changes to a crawl as a whole: resuming it with other settings, refreshing it, finishing it."""

from collections.abc import Collection
from typing import Literal

from sqlalchemy import ColumnElement, delete, exists, insert, select, update

from crawler.config.model import Settings, Trait, settings_with
from crawler.model import UNREACHED, Role
from crawler.parse.robots import Robots
from crawler.policy.admission import FETCH_REASONS
from crawler.store import checkpoint, cookies, families, health, queries, record, workers
from crawler.store.database import Database
from crawler.store.expressions import in_batch
from crawler.store.frontier import nothing_left, requeue, total_taken
from crawler.store.graph import Graph
from crawler.store.hosts import recount
from crawler.store.pages import forget
from crawler.store.robots import seed_sitemaps
from crawler.store.tables import (
    IS_UNUSUAL,
    failures,
    frontier,
    has_role,
    hosts,
    in_state,
    pages,
    previous,
    robots,
)

Standing = Literal["more to fetch", "stuck", "whole"]

_IS_START = has_role(Role.START)
_IS_FETCHED = in_state("done", "failed")
_HAS_ANSWER = pages.c.id == frontier.c.id
_IS_CONTENT = (pages.c.status < 300) & pages.c.location.is_(None)
_FORGET_VALIDATORS = update(pages).values(etag=None, last_modified=None, reading_headers=None)
_EXPIRE_ROBOTS = update(robots).values(fetched_at=None, attempts=0)
_HAS_START_PAGE = select(exists().where(_HAS_ANSWER, _IS_START, ~in_state("skipped"), _IS_CONTENT))


def _ids(db: Database, *conditions: ColumnElement[bool]) -> list[int]:
    return db.values(select(frontier.c.id).where(*conditions))


def _is_any(db: Database, *conditions: ColumnElement[bool]) -> bool:
    return bool(db.value(select(exists().where(*conditions))))


def has_content(db: Database) -> bool:
    """Without it, a database is only a false start, and any crawl may take it over."""
    return _is_any(db, _IS_CONTENT)


def has_start_page(db: Database) -> bool:
    """Whether some start URL led to a page."""
    return bool(db.value(_HAS_START_PAGE))


def reached_any_host(db: Database) -> bool:
    has_robots_answer = robots.c.body.is_not(None) | (robots.c.reason == "robots")
    return _is_any(db, has_robots_answer) or _is_any(db, frontier.c.status.is_not(None))


def apply_changes(db: Database, graph: Graph, changed: set[str]) -> None:
    """Make the frontier what it would be had these settings been so all along."""
    if "robots" in changed:
        db.run(update(hosts).values(crawl_delay=0, due_at=0))
    if changed & {"robots", "allow_private"}:
        db.run(delete(robots))
    if "obey_nofollow" in changed:
        graph.retrace()
    revived = [reason for reason, setting in FETCH_REASONS.items() if setting in changed]
    if revived or changed & settings_with(Trait.ADMISSION):
        graph.rejudge(revived)
    if "scope" in changed:
        only_checked = select(frontier.c.id, frontier.c.url).where(
            _HAS_ANSWER, pages.c.in_scope == 0
        )
        fetch_again(
            db, [row.id for row in db.rows(only_checked) if row.url in graph.admission.scope]
        )
    if "sitemaps" in changed:
        for stored in db.rows(select(robots).where(robots.c.body.is_not(None))):
            seed_sitemaps(graph, stored.origin, Robots(stored.body))


def read_all_again(db: Database) -> None:
    """Have the next refresh read every page, changed or not."""
    db.run(_FORGET_VALIDATORS)


def fetch_again(db: Database, ids: Collection[int]) -> None:
    """Fetch and parse these in full, even if they have not changed."""
    db.run_batch(_FORGET_VALIDATORS.where(in_batch(pages.c.id)), list(ids))
    requeue(db, ids)


def reopen(db: Database, graph: Graph, retry_failed: bool) -> None:
    """Give another chance to whatever stopped the last run."""
    health.reopen(db)
    if retry_failed:
        requeue(db, _ids(db, IS_UNUSUAL, in_state("failed")))
    start_failed = not has_start_page(db)
    if start_failed:
        _start_again(db, graph)
    is_unreadable = robots.c.body.is_(None) & robots.c.fetched_at.is_not(None)
    had_unreadable = db.run(delete(robots).where(is_unreadable)).rowcount > 0
    if had_unreadable or start_failed:
        graph.revive(["robots"])


def _start_again(db: Database, graph: Graph) -> None:
    db.run(_EXPIRE_ROBOTS)
    if _is_any(db, _IS_START, in_state("pending")):
        return
    # A redirect to a login page is as little to go by as that page.
    if starts := _ids(db, _IS_START, _IS_FETCHED):
        forget(db, starts)
        requeue(db, starts)
        graph.retrace()
        cookies.clear(db)


def begin_refresh(db: Database, graph: Graph) -> None:
    """Queue every fetched URL again. Its last answer stays until a new one replaces it."""
    _keep_as_previous(db)
    db.run(
        update(frontier)
        .where(_IS_FETCHED)
        .values(state="pending", attempts=0, deferrals=0, serial=None)
        .values(roles=frontier.c.roles.bitwise_and(~Role.BOUNCED))
    )
    # The settings may have changed since these were fetched: with a login, /logout is unsafe.
    graph.skip_unwanted()
    db.run(delete(failures))
    db.run(_EXPIRE_ROBOTS)
    graph.revive(FETCH_REASONS.keys() - {"max_pages", "max_pages_per_host"})
    recount(db)
    record.update(db, phase="refreshing", refreshed_at=db.now())


def _keep_as_previous(db: Database) -> None:
    names = [name for name in previous.c.keys() if name not in frontier.c]  # noqa: SIM118
    answers = (
        select(frontier.c.id, frontier.c.status, *(pages.c[name] for name in names))
        .outerjoin_from(frontier, pages, _HAS_ANSWER)
        .where(_IS_FETCHED)
    )
    db.run(delete(previous))
    db.run(insert(previous).from_select(answers.selected_columns.keys(), answers))
    db.update(previous, [{"id": id, "error": fault} for id, fault in queries.broken(db).items()])


def wrap_up(db: Database, graph: Graph, settings: Settings) -> Standing:
    """Settle what can only be known once the workers have found nothing left."""
    families.let_go(db, settings.trap_credit)
    if not nothing_left(db, settings.max_pages):
        return "more to fetch"
    if settings.max_pages is not None and total_taken(db) >= settings.max_pages:
        skip = update(frontier).values(state="skipped", reason="max_pages", due_at=None)
        db.run(skip.where(in_state("pending")))
        db.run(update(hosts).values(has_work=0))
    if _is_any(db, hosts.c.has_work == 1) or not has_start_page(db):
        return "stuck"
    if record.read(db).phase == "refreshing" and _has_any_page_changed(db):
        _skip_unlinked(db, graph)
        families.let_go(db, settings.trap_credit)
    if nothing_left(db, settings.max_pages):
        _queue_orphans(db, graph, settings)
        if settings.auto_render:
            _queue_for_rendering(db)
    if not nothing_left(db, settings.max_pages):
        return "more to fetch"
    families.cut(db)
    return "whole"


def _queue_orphans(db: Database, graph: Graph, settings: Settings) -> None:
    # A limit hides links, and the start may be one page among unrelated files.
    is_limited = settings.max_depth is not None or settings.max_pages or settings.max_pages_per_host
    folder = settings.open_folder() if settings.orphans and not is_limited else None
    if folder and folder.address in graph.admission.seeds:
        graph.seed(list(folder.pages_besides(queries.all_urls(db))), Role.PAGE)


def _queue_for_rendering(db: Database) -> None:
    """The pages that were taken as sent, before a sample showed that their kind needs a browser."""
    other = pages.alias("other")
    gaining = select(other.c.script_kind).where(other.c.rendering == "added")
    is_missed = pages.c.rendering.is_(None) & pages.c.script_kind.in_(gaining)
    ids = db.values(update(pages).where(is_missed).values(rendering="wanted").returning(pages.c.id))
    fetch_again(db, ids)


def _has_any_page_changed(db: Database) -> bool:
    changed = (
        select(previous.c.id)
        .outerjoin(pages, pages.c.id == previous.c.id)
        .where(
            previous.c.content_hash.is_distinct_from(pages.c.content_hash)
            | previous.c.location.is_distinct_from(pages.c.location)
        )
    )
    return bool(db.value(select(changed.exists())))


def _skip_unlinked(db: Database, graph: Graph) -> None:
    graph.retrace()
    is_unlinked = (frontier.c.depth == UNREACHED) & _IS_FETCHED
    ids = _ids(db, is_unlinked)
    # The answer is kept, since it tells a page that moved from one that is gone.
    forget(db, ids, keep_answer=True)
    db.run(update(frontier).where(is_unlinked).values(state="skipped", reason="unlinked"))
    fetch_again(db, ids)
    recount(db)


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
