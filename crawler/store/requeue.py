"""Sends URLs that have ended back to the frontier."""

from collections.abc import Collection

from crawler.model import Outcome, Role
from crawler.store.database import Database, singles


def retry_cookie_loops(db: Database, outcomes: Collection[Outcome], longest: int) -> None:
    """A redirect loop on a site that sets cookies gets one more try: it may be a cookie check."""
    for outcome in outcomes:
        if not (outcome.page and outcome.page.location) or outcome.task.roles & Role.BOUNCED:
            continue
        hops = db.rows(
            """WITH RECURSIVE chain (id, hops) AS (
                SELECT CAST(:start AS BIGINT), 0 UNION ALL
                SELECT e.target_id, hops + 1 FROM chain JOIN edges e ON e.source_id = chain.id
                WHERE e.kind = 'redirect' AND hops < :longest AND (hops = 0 OR chain.id <> :start)
            ) SELECT id FROM chain WHERE hops > 0""",
            start=outcome.task.id,
            longest=longest,
        )
        if any(id == outcome.task.id for (id,) in hops):
            untried = f"state = 'done' AND roles & {Role.BOUNCED} = 0"
            requeue(db, [id for (id,) in hops], untried, Role.BOUNCED)


def requeue(db: Database, ids: Collection[int], condition: str = "true", role: int = 0) -> None:
    """Have URLs that were done or failed fetched again, whatever their last answer was."""
    rows = db.packed_batch(
        "f.id, f.host_id",
        f"""FROM batch CROSS JOIN frontier f
        WHERE f.id = batch.id AND state IN ('done', 'failed') AND {condition}""",
        "id:int",
        singles(ids),
    )
    chosen = "id IN (SELECT id FROM batch)"
    for sql in (
        f"""UPDATE frontier SET state = 'pending', attempts = 0, crashes = 0, error = NULL,
            deferrals = 0, serial = NULL, roles = roles | {role} WHERE {chosen}""",
        """UPDATE hosts SET has_work = 1, taken = taken - counts.urls
        FROM (SELECT host_id, count(*) AS urls FROM batch GROUP BY host_id) counts
        WHERE hosts.id = counts.host_id""",
    ):
        db.run_batch(sql, "id:int host_id:int", rows)
