"""Claims URLs from the frontier, and gives them back."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

from crawler.model import Task
from crawler.store import hosts
from crawler.store.database import Database, singles

_READY = "state = 'pending' AND due_at IS NULL"


def next_tasks(db: Database, wanted: Mapping[int, int]) -> dict[int, list[Task]]:
    """Up to so many of each host's best URLs. A host with no more is marked as idle."""
    by_count = defaultdict(list)
    for host_id, count in wanted.items():
        # LIMIT cannot vary by row, so hosts are grouped by a larger power of two.
        by_count[count + 1 if len(wanted) < 4 else 1 << count.bit_length()].append(host_id)
    best = f"""SELECT id FROM frontier WHERE host_id = batch.id AND {_READY}
        ORDER BY priority, id LIMIT :most"""
    found: dict[int, list[Task]] = {host_id: [] for host_id in wanted}
    for most, host_ids in by_count.items():
        rows = db.packed_batch(
            """f.priority, f.id, f.url, f.host_id, f.depth, f.roles, f.attempts, f.crashes,
            p.status, p.content_hash, p.headers, p.etag, p.last_modified, p.title, p.login_form,
            f.deferrals""",
            f"""FROM batch CROSS JOIN frontier f LEFT JOIN pages p ON p.id = f.id
            WHERE f.id {db.in_subquery.format(best)}""",
            "id:int",
            singles(host_ids),
            most=most,
        )
        for row in sorted(rows):
            found[row[3]].append(Task(*row[1:]))
    hosts.wake(db, [id for id, tasks in found.items() if len(tasks) <= wanted[id]], has_work=0)
    return {id: tasks[: wanted[id]] for id, tasks in found.items()}


def take(db: Database, owner: str, tasks: Collection[Task]) -> None:
    db.run_batch(
        "UPDATE frontier SET state = 'claimed', owner = :owner WHERE id IN (SELECT id FROM batch)",
        "id:int",
        singles(task.id for task in tasks),
        owner=owner,
    )
    _count_taken(db, Counter(task.host_id for task in tasks))


def _count_taken(db: Database, changes: Mapping[int, int]) -> None:
    sql = "UPDATE hosts SET taken = taken + batch.change FROM batch WHERE hosts.id = batch.id"
    db.run_batch(sql, "id:int change:int", list(changes.items()))


def held_by(db: Database, owner: str) -> set[int]:
    return {id for (id,) in db.packed("id", "FROM frontier WHERE owner = :owner", owner=owner)}


def give_back(db: Database, owner: str, ids: Collection[int]) -> None:
    rows = db.packed_batch(
        "f.id, f.host_id",
        "FROM batch CROSS JOIN frontier f WHERE f.id = batch.id AND f.owner = :owner",
        "id:int",
        singles(ids),
        owner=owner,
    )
    sql = "UPDATE frontier SET state = 'pending', owner = NULL WHERE id IN (SELECT id FROM batch)"
    db.run_batch(sql, "id:int host_id:int", rows)
    counts = Counter(host_id for _, host_id in rows)
    _count_taken(db, {host_id: -count for host_id, count in counts.items()})
    hosts.wake(db, counts)


def end_waits(db: Database, now: float) -> None:
    """Make the retries whose time has come claimable."""
    if due := db.packed("host_id", "FROM frontier WHERE due_at <= :now", now=now):
        db.run("UPDATE frontier SET due_at = NULL WHERE due_at <= :now", now=now)
        hosts.wake(db, {host_id for (host_id,) in due})


def total_taken(db: Database) -> int:
    return int(db.value("SELECT coalesce(sum(taken), 0) FROM hosts"))


def skip_over_budget(db: Database, host_id: int) -> None:
    """For a host that has used its budget. Waits until none of its claims can come back."""
    sql = "SELECT 1 FROM frontier WHERE owner IS NOT NULL AND host_id = :host LIMIT 1"
    if not db.value(sql, host=host_id):
        db.run(
            f"""UPDATE frontier SET state = 'skipped', reason = 'max_pages_per_host'
            WHERE host_id = :host AND {_READY}""",
            host=host_id,
        )
        hosts.wake(db, [host_id], has_work=0)


def nothing_left(db: Database, max_pages: int | None) -> bool:
    """Whether no worker holds a URL, and none will get one."""
    if db.value("SELECT 1 FROM frontier WHERE owner IS NOT NULL LIMIT 1"):
        return False
    if max_pages is not None and total_taken(db) >= max_pages:
        return True
    return not db.value(
        """SELECT EXISTS (SELECT 1 FROM hosts WHERE has_work = 1 AND given_up = 0)
            OR EXISTS (SELECT 1 FROM frontier WHERE due_at IS NOT NULL)"""
    )
