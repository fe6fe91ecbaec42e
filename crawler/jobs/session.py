"""Keeps a crawl logged in. It logs in while no worker runs, so one session serves them all."""

from crawler.engine.components import Components
from crawler.errors import CrawlerError
from crawler.jobs.job import Observer
from crawler.store import cookies, health, progress, record
from crawler.store.connect import connect
from crawler.store.database import Database
from crawler.urls import host_of


class SessionKeeper:
    """Owns the decision to submit the `login` form."""

    def __init__(self, components: Components, observer: Observer, has_session: bool) -> None:
        self._components = components
        self._observer = observer
        self._login = components.settings.login
        self._has_session = has_session
        self._hosts = {host_of(url) for url in components.seeds}
        # How many URLs were done when it last logged in again.
        self._done_at_renewal: int | None = None

    def is_lost(self, db: Database) -> bool:
        """Whether logging in again may help. It does not if the last new session got nowhere."""
        if not self._login or not health.shuts_out(db, self._hosts):
            return False
        return progress.counts(db).done != self._done_at_renewal

    def log_in_if_needed(self) -> str | None:
        """Returns what went wrong, if anything."""
        if not self._login:
            return None
        from crawler.engine.login import FormLogin

        with connect(self._components.settings.database) as db:
            if self.is_lost(db):
                self._observer.notice("The session was lost; logging in again.")
                self._done_at_renewal = progress.counts(db).done
            elif self._has_session:
                return None
            try:
                received = FormLogin(self._components, self._login).run()
            except CrawlerError as error:
                return str(error)
            db.prepare_for_crawling()
            with db.write():
                cookies.clear(db)
                cookies.save(db, received, record.counters(db, is_storing=True).serial)
                health.reopen(db)
        self._has_session = True
        return None
