"""The frontier as a queue: claiming URLs, ending claims, and sending URLs back."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from itertools import starmap
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Select,
    bindparam,
    exists,
    func,
    select,
    true,
    update,
)

from crawler.model import Outcome, PageTask, Role
from crawler.store.database import Database, Row
from crawler.store.expressions import batch_values, in_batch, is_among, select_fields
from crawler.store.hosts import add_taken, mark_idle, wake
from crawler.store.tables import (
    HAS_WORK,
    IS_READY,
    IS_REDIRECT,
    WAITS_FOR_CREDIT,
    WAITS_FOR_RETRY,
    constant,
    edges,
    failures,
    frontier,
    has_role,
    hosts,
    in_state,
    pages,
)

_STATE_AFTER = {
    "done": "done",
    "unchanged": "done",
    "failed": "failed",
    "skipped": "skipped",
    "retry": "pending",
    "deferred": "pending",
    "outage": "pending",
}
# With fewer hosts than this, each is asked for exactly as many URLs as it needs.
_FEW_HOSTS = 4

_IS_CLAIMED = frontier.c.owner.is_not(None)
_IS_OWNERS = frontier.c.owner == bindparam("worker")
_IS_DUE = frontier.c.due_at <= bindparam("now")


def _select_best() -> Select[Any]:
    """The first so many ready URLs of each host in the batch."""
    host = batch_values(frontier.c.host_id).subquery("host")
    best = (
        select(frontier.c.id)
        .where(frontier.c.host_id == host.c.value, IS_READY)
        .order_by(frontier.c.priority, frontier.c.id)
        .limit(bindparam("most"))
        .correlate(host)
    )
    task = frontier.alias("task")
    fields = select_fields(
        PageTask,
        task,
        pages,
        old_status=pages.c.status,
        old_hash=pages.c.content_hash,
        old_title=pages.c.title,
        old_login_form=pages.c.login_form,
        old_rendering=pages.c.rendering,
        old_reading_headers=pages.c.reading_headers,
    )
    tasks = host.join(task, is_among(task.c.id, best.scalar_subquery()))
    with_answers = tasks.outerjoin(pages, pages.c.id == task.c.id)
    return fields.select_from(with_answers).order_by(task.c.priority, task.c.id)


_BEST = _select_best()
_TAKE = (
    update(frontier)
    .where(in_batch(frontier.c.id))
    .values(state="claimed", owner=bindparam("worker"))
)
_GIVE_BACK = (
    update(frontier)
    .where(in_batch(frontier.c.id), _IS_OWNERS)
    .values(state="pending", owner=None)
    .returning(frontier.c.host_id)
)
_END_WAITS = update(frontier).where(_IS_DUE).values(due_at=None).returning(frontier.c.host_id)
_TOTAL_TAKEN = select(func.coalesce(func.sum(hosts.c.taken), 0))
_ANY_CLAIMED = select(exists().where(_IS_CLAIMED))
_ANY_TO_COME = select(exists().where(HAS_WORK) | exists().where(WAITS_FOR_RETRY))


def next_tasks(db: Database, wanted: Mapping[int, int]) -> dict[int, list[PageTask]]:
    """Up to so many of each host's best URLs. A host with no more is marked as idle."""
    hosts_by_limit = defaultdict(list)
    for host_id, count in wanted.items():
        # One more shows whether any are left. LIMIT cannot vary by row, so many hosts are
        # grouped by the next power of two.
        limit = count + 1 if len(wanted) < _FEW_HOSTS else 1 << count.bit_length()
        hosts_by_limit[limit].append(host_id)
    found: dict[int, list[PageTask]] = {host_id: [] for host_id in wanted}
    for limit, host_ids in hosts_by_limit.items():
        for task in starmap(PageTask, db.rows_for_batch(_BEST, host_ids, most=limit)):
            found[task.host_id].append(task)
    mark_idle(db, [id for id, tasks in found.items() if len(tasks) <= wanted[id]])
    return {id: tasks[: wanted[id]] for id, tasks in found.items()}


def take(db: Database, owner: str, tasks: Collection[PageTask]) -> None:
    db.run_batch(_TAKE, [task.id for task in tasks], worker=owner)
    add_taken(db, Counter(task.host_id for task in tasks))


def held_by(db: Database, owner: str) -> set[int]:
    return set(db.values(select(frontier.c.id).where(_IS_OWNERS), worker=owner))


def give_back(db: Database, owner: str, ids: Collection[int]) -> None:
    _count_as_pending(db, db.rows_for_batch(_GIVE_BACK, list(ids), worker=owner))


def _count_as_pending(db: Database, urls: Collection[Row]) -> None:
    counts = Counter(url.host_id for url in urls)
    add_taken(db, {host_id: -count for host_id, count in counts.items()})
    wake(db, counts.keys())


def end_claims(
    db: Database, outcomes: Collection[Outcome[PageTask]], serial: int, now: float
) -> None:
    # Rows that set the same columns go in one statement.
    by_verdict = defaultdict(list)
    for outcome in outcomes:
        by_verdict[outcome.verdict].append(_after_attempt(outcome, serial, now))
    for rows in by_verdict.values():
        db.update(frontier, rows)
    wake(db, {outcome.task.host_id for outcome in outcomes if outcome.verdict == "outage"})
    failed = [outcome for outcome in outcomes if outcome.verdict in ("retry", "failed")]
    db.insert(failures, [_failure(outcome, now) for outcome in failed])


def _after_attempt(outcome: Outcome[PageTask], serial: int, now: float) -> dict[str, Any]:
    task = outcome.task
    row: dict[str, Any] = {
        "id": task.id,
        "state": _STATE_AFTER[outcome.verdict],
        "owner": None,
        "crashes": 0,
        "error": outcome.error,
    }
    if outcome.uses_attempt:
        row["attempts"] = task.attempts + 1
    if outcome.ends_task:
        row["status"] = outcome.status
    if outcome.verdict == "skipped":
        row["reason"] = outcome.reason
        row["detail"] = outcome.detail
    elif outcome.ends_task:
        row["serial"] = serial
    elif outcome.verdict != "outage":
        row["due_at"] = now + outcome.wait
    if outcome.verdict == "deferred":
        row["deferrals"] = task.deferrals + 1
    return row


def _failure(outcome: Outcome[PageTask], now: float) -> dict[str, Any]:
    return {
        "url_id": outcome.task.id,
        "attempt": outcome.task.attempts + 1,
        "failed_at": now,
        "error": outcome.error,
    }


def end_waits(db: Database, now: float) -> None:
    """Make the retries whose time has come claimable."""
    wake(db, set(db.values(_END_WAITS, now=now)))


def requeue(
    db: Database, ids: Collection[int], only: ColumnElement[bool] | None = None, role: int = 0
) -> None:
    """Have URLs that were done or failed fetched again, whatever their last answer was."""
    statement = (
        update(frontier)
        .where(
            in_batch(frontier.c.id), in_state("done", "failed"), true() if only is None else only
        )
        .values(state="pending", attempts=0, crashes=0, deferrals=0, error=None, serial=None)
        .values(roles=frontier.c.roles.bitwise_or(role))
        .returning(frontier.c.host_id)
    )
    _count_as_pending(db, db.rows_for_batch(statement, list(ids)))


def _select_hops() -> Select[Any]:
    """The ids along a URL's redirects, until they end or come back to it."""
    start = bindparam("start", type_=frontier.c.id.type)
    first = select(edges.c.target_id, constant(1).label("hops"))
    chain = first.where(edges.c.source_id == start, IS_REDIRECT).cte("chain", recursive=True)
    following = select(edges.c.target_id, chain.c.hops + constant(1)).where(
        edges.c.source_id == chain.c.target_id,
        IS_REDIRECT,
        chain.c.target_id != start,
        chain.c.hops < bindparam("longest"),
    )
    return select(chain.union_all(following).c.target_id)


_HOPS = _select_hops()


def retry_cookie_loops(db: Database, outcomes: Collection[Outcome[PageTask]], longest: int) -> None:
    """A redirect loop on a site that sets cookies gets one more try: it may be a cookie check."""
    for outcome in outcomes:
        task = outcome.task
        if outcome.page and outcome.page.location and not task.roles & Role.BOUNCED:
            hops = db.values(_HOPS, start=task.id, longest=longest)
            if task.id in hops:
                requeue(db, hops, in_state("done") & ~has_role(Role.BOUNCED), Role.BOUNCED)


def total_taken(db: Database) -> int:
    return int(db.value(_TOTAL_TAKEN))


def skip_over_budget(db: Database, host_id: int) -> None:
    """For a host that has used its budget. Waits until none of its claims can come back."""
    of_host = frontier.c.host_id == host_id
    if not db.value(select(exists().where(_IS_CLAIMED, of_host))):
        skip = update(frontier).values(state="skipped", reason="max_pages_per_host", due_at=None)
        for unfetched in (IS_READY, WAITS_FOR_CREDIT):
            db.run(skip.where(of_host, unfetched))
        mark_idle(db, [host_id])


def nothing_left(db: Database, max_pages: int | None) -> bool:
    """Whether no worker holds a URL, and none will get one."""
    if db.value(_ANY_CLAIMED):
        return False
    if max_pages is not None and total_taken(db) >= max_pages:
        return True
    return not db.value(_ANY_TO_COME)
