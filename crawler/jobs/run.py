"""Runs the workers on a prepared database until the job has an ending."""

from contextlib import suppress

from crawler.engine.supervisor import Stop, Supervisor
from crawler.errors import CrawlerError
from crawler.jobs.job import Ending, Job, Observer
from crawler.jobs.prepare import Prepared
from crawler.jobs.refresh_guard import RefreshGuard
from crawler.jobs.session import SessionKeeper
from crawler.policy.admission import Admission
from crawler.report.failure import explain_failure
from crawler.store import checkpoint, frontier, lifecycle, record
from crawler.store.connect import connect
from crawler.store.database import Database
from crawler.store.graph import Graph
from crawler.store.lifecycle import Standing

_UNDONE = "Nothing was changed, and the next refresh asks for everything again"


class Run:
    """Owns what happens between runs of the workers: logging in, judging a refresh, and writing a
    mirror's files.
    """

    def __init__(self, job: Job, prepared: Prepared, observer: Observer, stop: Stop) -> None:
        self._job = job
        self._components = components = prepared.components
        self._settings = components.settings
        self._observer = observer
        self._stop = stop
        self._supervisor = Supervisor(components, stop, self._tick)
        self._session = SessionKeeper(components, observer, prepared.has_session)
        self._guard = RefreshGuard(components.seeds)
        self._until_start_page = False
        with connect(self._settings.database) as db:
            self._began = record.read(db)
        self._is_refresh = self._began.phase == "refreshing"
        self._mirror = None
        if prepared.mirror:
            from crawler.mirror.sync import Mirror

            self._mirror = Mirror(self._settings, prepared.mirror == "converted", job.prune)

    def to_the_start_page(self) -> Ending:
        """Like `to_the_end`, but it is finished as soon as a start URL has led to a page."""
        self._until_start_page = True
        return self._crawl()

    def to_the_end(self) -> Ending:
        if self._mirror:
            with connect(self._settings.database) as db:
                self._mirror.open(db)
        ending = self._crawl()
        is_whole = ending.why == "finished"
        if self._mirror and not self._write_files(ending):
            is_whole = False
        with connect(self._settings.database) as db:
            # Only now, so that after a kill the same refresh goes on, and the diff is kept.
            if is_whole:
                with db.write():
                    record.update(db, phase="finished")
            self._observer.tick(db)
        if ending.why == "finished" and self._stop.requests:
            ending.why = "stopped"
        return ending

    def _write_files(self, ending: Ending) -> bool:
        """False if files are still to be written."""
        assert self._mirror
        is_whole = ending.why == "finished"
        if ending.why == "undone":
            self._mirror.discard_downloads()
        # A refresh changes no file until it has been accepted.
        if self._stop.requests > 1 or (self._is_refresh and not is_whole):
            return False
        files = self._mirror.complete(
            is_whole, self._observer.notice, lambda: self._stop.requests > 1
        )
        ending.left_alone = files.left_alone
        ending.stale = files.stale
        ending.deleted = files.deleted
        return self._stop.requests < 2

    def _crawl(self) -> Ending:
        with connect(self._settings.database) as db:
            self._observer.tick(db)
            has_work = not frontier.nothing_left(db, self._settings.max_pages)
        while True:
            login_error = self._session.log_in_if_needed() if has_work else None
            if has_work and not login_error:
                self._supervisor.run()
            with connect(self._settings.database) as db:
                db.prepare_for_crawling()
                with db.write():
                    ending = self._conclude(db, login_error)
                if ending and ending.why in ("finished", "undone"):
                    self._erase_cookies(db)
            if ending:
                return ending
            has_work = True

    def _tick(self, db: Database) -> bool:
        """True if the workers must stop."""
        self._observer.tick(db)
        if self._mirror and not self._is_refresh:
            self._mirror.save_new(db)
        if self._is_refresh and not self._job.force and self._guard.should_stop(db):
            return True
        if self._until_start_page and lifecycle.has_start_page(db):
            return True
        return self._session.is_lost(db)

    def _conclude(self, db: Database, login_error: str | None) -> Ending | None:
        """None if the workers should go on."""
        if self._until_start_page and lifecycle.has_start_page(db):
            return Ending("finished")
        stored = record.read(db)
        if stored.refreshed_at != self._began.refreshed_at:
            return Ending("undone", f"another machine found the site broken. {_UNDONE}", False)
        graph = Graph(db, Admission(self._settings, stored.detours, self._components.ordering))
        standing = "stuck" if login_error else lifecycle.wrap_up(db, graph, self._settings)
        if checkpoint.exists(db) and (objection := self._objection(db, standing, login_error)):
            lifecycle.undo_refresh(db, self._settings)
            return Ending("undone", objection, has_results=False)
        if standing == "whole":
            lifecycle.accept(db)
            return Ending("finished")
        if self._stop.requests:
            return Ending("stopped")
        if login_error or (standing == "stuck" and not self._session.is_lost(db)):
            error = login_error or explain_failure(db)
            return Ending("failed", error, lifecycle.has_start_page(db))
        return Ending("out of time") if self._supervisor.out_of_time else None

    def _objection(self, db: Database, standing: Standing, login_error: str | None) -> str | None:
        if not self._job.force and (damage := self._guard.objection(db)):
            return (
                f"the site looks broken: {damage}. {_UNDONE}. "
                "If the site has really changed so, `refresh --force` accepts it"
            )
        if standing == "stuck" and not self._guard.start_has_answered(db):
            return f"{login_error or explain_failure(db, advise=False)}. {_UNDONE}"
        return None

    def _erase_cookies(self, db: Database) -> None:
        if record.read(db).cookie_serial and not self._until_start_page:
            with suppress(CrawlerError):
                db.erase_deleted()
