"""The cookies that sites have set, shared by all workers."""

from collections.abc import Collection, Mapping
from itertools import starmap

from sqlalchemy import bindparam, delete, update

from crawler.model import Cookie
from crawler.store.database import Database
from crawler.store.expressions import batch_rows, select_fields
from crawler.store.tables import cookies, crawl

_seen = batch_rows(cookies.c.site, cookies.c.serial)
_CHANGED = select_fields(Cookie, cookies).join_from(
    _seen, cookies, (cookies.c.site == _seen.c.site) & (cookies.c.serial > _seen.c.serial)
)
_NOTE_CHANGE = update(crawl).values(cookie_serial=bindparam("changed_in"))


def save(db: Database, changes: Collection[Cookie], serial: int) -> None:
    db.make_private()
    latest = {cookie.key: cookie for cookie in changes}
    db.upsert(cookies, [cookie._asdict() | {"serial": serial} for cookie in latest.values()])
    db.run(_NOTE_CHANGE, changed_in=serial)


def changed_since(db: Database, serials: Mapping[str, int]) -> list[Cookie]:
    """For each site, the cookies that changed after its serial."""
    seen = [{"site": site, "serial": serial} for site, serial in serials.items()]
    return list(starmap(Cookie, db.rows_for_batch(_CHANGED, seen)))


def clear(db: Database) -> None:
    db.run(delete(cookies))
