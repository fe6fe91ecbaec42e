"""A crawl that runs in a process of its own."""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Self

from crawler import errors
from crawler.api.result import Page, Result, pages_by_id
from crawler.config.load import build_settings
from crawler.errors import CrawlerError, DatabaseError
from crawler.jobs.job import Ending, Job
from crawler.store import progress
from crawler.store.connect import open_crawl

# The child finds modules, plugins included, just where its parent does.
_BOOTSTRAP = (
    "import json, sys; order = json.load(sys.stdin); sys.path[:] = order['path']; "
    "from crawler.jobs.child import main; main(order)"
)
_POLL = 0.05


class Crawl:
    """Iterate over it for the pages as they are committed. Leaving a `with` block stops it."""

    def __init__(self, job: Job) -> None:
        settings = build_settings(job.values)
        self.database = Result(settings.database).database
        self._outcome: dict[str, Any] | None = None
        self._lock = threading.Lock()
        self._stopping = False
        # Checked values are plain data. A library stays quiet unless it is asked to log.
        values = settings.model_dump(include=set(job.values))
        if not (settings.log_file or "log_level" in values):
            values["log_level"] = "error"
        reading_end, writing_end = os.pipe()
        self._events = os.fdopen(reading_end)
        order = {"job": vars(job) | {"values": values}, "pipe": writing_end, "parent": os.getpid()}
        # Its own session keeps the terminal's Ctrl-C for the caller to handle.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _BOOTSTRAP],
            stdin=subprocess.PIPE,
            pass_fds=[writing_end],
            start_new_session=True,
        )
        os.close(writing_end)
        assert self._process.stdin
        try:
            with self._process.stdin as stdin:
                stdin.write(json.dumps(order | {"path": list(map(str, sys.path))}).encode())
            first = self._next_event()
        except BaseException:
            self.stop()
            raise
        self._serial: int | None = first.get("serial")
        if self._serial is None:
            self._outcome = first
            self.wait()

    def _next_event(self) -> dict[str, Any]:
        event: dict[str, Any] = json.loads(self._events.readline() or "{}")
        return event or {"error": "the crawl's process was killed; it can be resumed"}

    def _finish(self) -> dict[str, Any]:
        with self._lock:
            self._outcome = self._outcome or self._next_event()
            self._process.wait()
            self._events.close()
            return self._outcome

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def wait(self) -> Result:
        """Raises CrawlerError if the crawl could not be done. KeyboardInterrupt stops it."""
        try:
            outcome = self._finish()
        except KeyboardInterrupt:
            self.stop()
            raise
        if "error" in outcome:
            raise getattr(errors, outcome.get("kind", ""), CrawlerError)(outcome["error"])
        if error := Ending(**outcome["ending"]).error:
            raise CrawlerError(error)
        return Result(self.database)

    def stop(self) -> None:
        """Store what is in flight and end, within a few seconds. The crawl can be resumed."""
        # A second signal would end it at once.
        if not self._stopping:
            self._stopping = True
            self._process.terminate()
        self._process.wait()

    def __iter__(self) -> Iterator[Page]:
        # If the database has gone, so has the crawl, and `wait` tells why.
        with suppress(DatabaseError), open_crawl(self.database) as db:
            while self._serial is not None:
                was_running = self.running
                self._serial, rows = progress.committed_after(db, self._serial)
                yield from pages_by_id(db, [row.id for row in rows])
                if not was_running:
                    break
                time.sleep(0 if rows else _POLL)
        self.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._finish()
