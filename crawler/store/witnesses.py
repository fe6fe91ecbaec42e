"""Finds pages that have worked, to ask again when the crawl may be shut out."""

from itertools import starmap
from os.path import commonprefix

from sqlalchemy import bindparam, func, null, select, union

from crawler.model import HTML_TYPES, PageTask, Role, WitnessTask
from crawler.store.database import Database
from crawler.store.expressions import select_fields
from crawler.store.tables import constant, frontier, hosts, in_state, pages

# Ids follow the order of discovery, so a URL's neighbours on the site have ids near its own.
_NEIGHBOURS = 200
_FIRST_URLS = 50

_near = frontier.alias("near")
_CANDIDATES = union(
    select(_near.c.id).where(_near.c.id.between(bindparam("low"), bindparam("high"))),
    select(_near.c.id).where(_near.c.id <= _FIRST_URLS),
    select(_near.c.id).where(_near.c.url == hosts.c.canary, hosts.c.id == bindparam("host")),
)
_WORKING = (
    select_fields(
        WitnessTask,
        frontier,
        attempts=constant(0),
        roles=constant(Role.PAGE),
        old_status=pages.c.status,
        old_hash=pages.c.content_hash,
        old_title=pages.c.title,
        old_login_form=pages.c.login_form,
        old_rendering=pages.c.rendering,
        old_reading_headers=pages.c.reading_headers,
        # A cache could answer a conditional request that the site would refuse.
        etag=null(),
        last_modified=null(),
    )
    .join_from(frontier, pages, pages.c.id == frontier.c.id)
    .where(frontier.c.id.in_(_CANDIDATES), frontier.c.host_id == bindparam("host"))
    .where(in_state("done"), pages.c.status == 200, pages.c.location.is_(None))
    .where(pages.c.in_scope == 1, func.coalesce(pages.c.login_form, "") != "page")
    .order_by(frontier.c.id)
)
_WORKING_HTML = _WORKING.where(pages.c.content_type.in_(HTML_TYPES))


def find(db: Database, refused: PageTask, logged_in: bool) -> list[WitnessTask]:
    """The page that is most like the refused one. With a login, the host's first page too, since
    either may be open to everyone.
    """
    near = {
        "low": refused.id - _NEIGHBOURS,
        "high": refused.id + _NEIGHBOURS,
        "host": refused.host_id,
    }
    # Stylesheets and pictures are often open to everyone, and served by a cache.
    rows = db.rows(_WORKING_HTML, **near) or db.rows(_WORKING, **near)
    working = list(starmap(WitnessTask, rows))
    if not working:
        return []
    nearest = max(working, key=lambda page: len(commonprefix([page.url, refused.url])))  # noqa: RUF071
    first = working[0]
    return [nearest, first] if logged_in and first is not nearest else [nearest]
