"""Keeps the views of the crawls that people look at, and has those crawls analysed meanwhile."""

import threading
import time
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass

from crawler.errors import CrawlerError
from crawler.jobs.analysis import analysed, is_up_to_date
from crawler.report.formats import FORMATS
from crawler.store import analysis
from crawler.store.connect import reading
from crawler.ui.table import UrlTable
from crawler.ui.view import CrawlView

_PARTS = FORMATS["html"].parts
_MOST_KEPT = 3
# While a crawl runs, no more than this share of the time goes to making its view anew.
_SHARE_OF_TIME = 0.1


@dataclass
class Shown:
    """A view, and the moment of the crawl that it shows."""

    view: CrawlView
    table: UrlTable
    version: str
    is_analysed: bool
    renew_at: float


class Views:
    """Owns the latest view of a few crawls. Many threads may call it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._shown: OrderedDict[str, Shown] = OrderedDict()
        self._analysing: dict[str, threading.Thread] = {}
        # For each crawl, the version for which an analysis was last begun.
        self._tried: dict[str, str] = {}

    def kept(self, database: str) -> Shown:
        """The view that the last `current` gave, so that the pages of a list fit together."""
        return self._shown.get(database) or self.current(database, is_running=True)

    def current(self, database: str, is_running: bool) -> Shown:
        with self._lock, reading(database) as db:
            is_analysed = is_up_to_date(db, _PARTS)
            version = f"{analysis.moment(db)} {is_analysed}"
            shown = self._shown.get(database)
            started_at = time.monotonic()
            is_due = not (shown and is_running and started_at < shown.renew_at)
            if not shown or (shown.version != version and is_due):
                view = CrawlView(db)
                renew_at = started_at + (time.monotonic() - started_at) / _SHARE_OF_TIME
                shown = Shown(view, UrlTable(view), version, is_analysed, renew_at)
            self._shown[database] = shown
            self._shown.move_to_end(database)
            if len(self._shown) > _MOST_KEPT:
                self._shown.popitem(last=False)
            if not (is_analysed or is_running or self._tried.get(database) == version):
                self._tried[database] = version
                thread = threading.Thread(target=self._analyse, args=(database,), daemon=True)
                self._analysing[database] = thread
                thread.start()
            return shown

    def is_analysing(self, database: str) -> bool:
        return database in self._analysing

    def _analyse(self, database: str) -> None:
        try:
            with suppress(CrawlerError), analysed(database, _PARTS) as db:
                if not _is_stored(database):
                    # The file is read-only, so the results last only as long as this connection.
                    view = CrawlView(db)
                    version = self._tried[database]
                    self._shown[database] = Shown(view, UrlTable(view), version, True, 0)
        finally:
            self._analysing.pop(database, None)


def _is_stored(database: str) -> bool:
    with reading(database) as db:
        return is_up_to_date(db, _PARTS)
