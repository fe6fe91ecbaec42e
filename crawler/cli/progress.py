"""Shows a running crawl: a live line on a terminal, and a plain line now and then elsewhere."""

import signal
import sys
import time

from crawler.cli.output import draw, say, write
from crawler.engine.supervisor import Stop
from crawler.jobs.job import Observer
from crawler.store import progress
from crawler.store.database import Database

_LIVE_INTERVAL, _PLAIN_INTERVAL = 0.25, 5.0


class Progress(Observer):
    def __init__(self, stop: Stop, print_urls: bool, quiet: bool) -> None:
        self._stop, self._print_urls, self._quiet = stop, print_urls, quiet
        self._live = sys.stderr.isatty() and not quiet
        self._interval = _LIVE_INTERVAL if self._live else _PLAIN_INTERVAL
        self._serial = 0
        # When, and how many URLs had ended by then, over the last few seconds.
        self._samples: list[tuple[float, int]] = []
        self._next_at = 0.0
        self._told_delays: set[str] = set()
        self._told_limit = False

    def notice(self, message: str) -> None:
        self.clear()
        if not self._quiet:
            say(message)

    def clear(self) -> None:
        self._draw("")

    def _draw(self, line: str) -> None:
        if self._live:
            draw(line)

    def begin(self, serial: int) -> None:
        self._serial = serial

    def tick(self, db: Database) -> None:
        if self._print_urls:
            self._print_new(db)
        if not self._quiet and time.monotonic() >= self._next_at:
            self._show(db)

    def _print_new(self, db: Database) -> None:
        self._serial, rows = progress.committed_after(db, self._serial)
        if urls := [f"{row.url}\n" for row in rows if row.state == "done"]:
            self.clear()
            if not write(urls):
                self._print_urls = False
                self._stop.request(signal.SIGPIPE)

    def _show(self, db: Database) -> None:
        now = time.monotonic()
        counts = progress.counts(db)
        ended = counts.done + counts.failed
        first = not self._samples
        self._samples = [*self._samples[-12 if self._live else -1 :], (now, ended)]
        for host in progress.delaying_hosts(db, 3) if len(self._told_delays) < 3 else ():
            if host.host not in self._told_delays:
                self._told_delays.add(host.host)
                self.notice(f"{host.host} asks for a Crawl-delay of {host.crawl_delay:g} s.")
        for name in () if self._told_limit else progress.limiting_hosts(db, 1):
            self._told_limit = True
            self.notice(f"{name} answers 429, too many requests; slowing down to its rate.")
        # On a large frontier counting takes a while, so it is done less often.
        self._next_at = now + max(self._interval, 20 * (time.monotonic() - now))
        if not first:
            then, before = self._samples[0]
            line = (
                f"{counts.done:,} done, {counts.pending + counts.claimed:,} pending, "
                f"{counts.failed:,} failed, {max(0, ended - before) / (now - then):,.1f} pages/s"
            )
            (self._draw if self._live else say)(line)
