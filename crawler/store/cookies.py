"""The cookies that sites have set, shared by all workers."""

from collections.abc import Collection, Mapping

from crawler.model import Cookie
from crawler.store.database import Database


def save(db: Database, cookies: Collection[Cookie], serial: int) -> None:
    db.make_private()
    db.run_batch(
        """INSERT INTO cookies SELECT *, :serial FROM batch WHERE true
        ON CONFLICT (site, domain, path, name)
        DO UPDATE SET data = excluded.data, serial = excluded.serial""",
        "site:text domain:text path:text name:text data:text",
        list({cookie[:4]: cookie for cookie in cookies}.values()),
        serial=serial,
    )


def changed_since(db: Database, serials: Mapping[str, int]) -> list[Cookie]:
    """For each site, the cookies that changed after its serial."""
    rows = db.packed_batch(
        "c.site, c.domain, c.path, c.name, c.data",
        "FROM batch CROSS JOIN cookies c WHERE c.site = batch.site AND c.serial > batch.serial",
        "site:text serial:int",
        list(serials.items()),
    )
    return [Cookie(*row) for row in rows]


def clear(db: Database) -> None:
    db.run("DELETE FROM cookies")
