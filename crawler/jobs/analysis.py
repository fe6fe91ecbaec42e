"""Opens a crawl with some parts of its analysis up to date. Whatever reads results starts here."""

import json
import subprocess
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress

from crawler.errors import CrawlerError, InUse
from crawler.store import analysis, record
from crawler.store.connect import exclusive_use, open_crawl
from crawler.store.database import Database
from crawler.store.sqlite import Sqlite

_CHILD = """
import json, os, sys
sys.path[:], database, names = json.load(sys.stdin)
from crawler.processes import leave_with
leave_with(os.getppid())
from crawler.jobs.analysis import analyse_in_child
analyse_in_child(database, names)
"""


# The audit is no part that reads pages one by one. It is made from these, and the crawl's graph.
AUDIT = "audit"
_READ_BY_THE_AUDIT = ("page_facts", "text_facts", "json_ld_rows")


def _silent(done: int, total: int) -> None:
    pass


@contextmanager
def analysed(
    database: str,
    names: Collection[str],
    may_fork: bool = False,
    progress: Callable[[int, int], None] = _silent,
) -> Iterator[Database]:
    """Like `reading`. Only a process without other threads `may_fork`; others start a new one."""
    with open_crawl(database) as db:
        if _outdated(db, names):
            if isinstance(db, Sqlite) and not db.is_writable:
                db.switch_to_private_copy()
            if not (may_fork or (isinstance(db, Sqlite) and db.is_private)):
                order = json.dumps([list(map(str, sys.path)), database, list(names)])
                subprocess.run([sys.executable, "-P", "-c", _CHILD], input=order.encode())
            # After a child, this does what has come in since, or meets the error that ended it.
            _bring_up_to_date(db, names, may_fork, progress)
        with db.snapshot():
            yield db


def analyse_in_child(database: str, names: list[str]) -> None:
    with suppress(CrawlerError, KeyboardInterrupt), analysed(database, names, may_fork=True):
        pass


def _state(db: Database, name: str) -> str:
    """All that a part's results depend on. It can be told without reading the pages."""
    items = record.read(db).settings.get("items") if name == "item_rows" else None
    return f"{analysis.moment(db)} {json.dumps(items)}"


def is_up_to_date(db: Database, names: Collection[str]) -> bool:
    return not _outdated(db, names)


def _outdated(db: Database, names: Collection[str]) -> dict[str, str]:
    """Each with the state that it should have."""
    if not names:
        return {}
    if AUDIT in names:
        names = [*names, *_READ_BY_THE_AUDIT]
    stored = analysis.read_state(db)
    wanted = {name: _state(db, name) for name in names}
    return {name: state for name, state in wanted.items() if stored.get(name) != state}


def _bring_up_to_date(
    db: Database, names: Collection[str], may_fork: bool, progress: Callable[[int, int], None]
) -> None:
    outdated = _outdated(db, names)
    if not outdated:
        return
    # A search that has nothing to do here is spared the time that these take to load.
    from crawler.analyze.parts import parts_named
    from crawler.analyze.run import Pass
    from crawler.config.model import usable_cores

    settings = record.read(db).settings
    # Without bodies, a report still has the links.
    needs_bodies = not outdated.keys() <= set(_READ_BY_THE_AUDIT)
    if needs_bodies and not settings["store_bodies"] and analysis.pages_without_bodies(db):
        raise CrawlerError(
            "this needs the pages' bodies, and the crawl kept none. "
            "`crawler refresh --store-bodies` fetches them"
        )
    with ExitStack() as stack:
        if not (isinstance(db, Sqlite) and db.is_private):
            # If a crawl is running, the analysis takes turns with it for the write lock.
            with suppress(InUse):
                stack.enter_context(exclusive_use(db.name))
        db.prepare_for_crawling()
        for parts in parts_named(outdated, settings):
            Pass(db, parts).run(len(usable_cores()) if may_fork else 1, progress)
        if AUDIT in outdated:
            from crawler.audit.run import store_audit

            store_audit(db)
        with db.write():
            analysis.write_state(db, outdated)
