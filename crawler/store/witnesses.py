"""Finds pages that have worked, to ask again when the crawl may be shut out."""

from os.path import commonprefix

from crawler.model import HTML_TYPES, Role, Task
from crawler.store.database import Database

# Ids follow the order of discovery, so a URL's neighbours on the site have ids near its own.
_NEIGHBOURS = 200
_FIRST_URLS = 50


def find(db: Database, refused: Task, logged_in: bool) -> list[Task]:
    """The page that is most like the refused one. With a login, the host's first page too, since
    either may be open to everyone.
    """
    rows = db.rows(
        """SELECT f.id, f.url, p.content_hash, p.headers, p.title, p.login_form, p.content_type
        FROM (
            SELECT id FROM frontier WHERE id BETWEEN :low AND :high
            UNION SELECT id FROM frontier WHERE id <= :first
            UNION SELECT f.id FROM hosts h JOIN frontier f ON f.url = h.canary WHERE h.id = :host
        ) near CROSS JOIN frontier f CROSS JOIN pages p
        WHERE f.id = near.id AND p.id = f.id AND f.host_id = :host AND f.state = 'done'
            AND p.status = 200 AND p.location IS NULL AND p.in_scope = 1
            AND coalesce(p.login_form, '') <> 'page'
        ORDER BY f.id""",
        low=refused.id - _NEIGHBOURS,
        high=refused.id + _NEIGHBOURS,
        first=_FIRST_URLS,
        host=refused.host_id,
    )
    # Stylesheets and pictures are often open to everyone, and served by a cache.
    pages = [row for row in rows if row[-1] in HTML_TYPES] or rows
    witnesses = [
        Task(
            id,
            url,
            refused.host_id,
            depth=0,
            roles=Role.PAGE,
            attempts=0,
            crashes=0,
            old_status=200,
            old_hash=content_hash,
            old_headers=headers,
            old_title=title,
            old_login_form=login_form,
            is_witness=True,
        )
        for id, url, content_hash, headers, title, login_form, _ in pages
    ]
    if not witnesses:
        return []
    nearest = max(witnesses, key=lambda each: len(commonprefix([each.url, refused.url])))  # noqa: RUF071
    return list(dict.fromkeys([nearest, witnesses[0]])) if logged_in else [nearest]
