"""The supervisor process behind the Python and HTTP APIs.

Forking is only safe in a fresh process with no threads, so those APIs never fork their caller.
"""

import json
import os
import signal
from contextlib import suppress
from typing import Any

from crawler.engine.supervisor import Stop
from crawler.errors import CrawlerError
from crawler.jobs.execute import execute
from crawler.jobs.job import Job, Observer
from crawler.store.database import Database


class _Parent(Observer):
    def __init__(self, pipe: int, pid: int, stop: Stop) -> None:
        self._pipe, self._pid, self._stop = pipe, pid, stop

    def send(self, **event: Any) -> None:
        with suppress(OSError), os.fdopen(self._pipe, "w", closefd=False) as pipe:
            pipe.write(json.dumps(event) + "\n")

    def begin(self, serial: int) -> None:
        self.send(serial=serial)

    def tick(self, db: Database) -> None:
        if os.getppid() != self._pid and not self._stop.requests:
            self._stop.request(signal.SIGHUP)


def main(order: dict[str, Any]) -> None:
    stop = Stop()
    stop.on_signals()
    parent = _Parent(order["pipe"], order["parent"], stop)
    try:
        parent.send(ending=vars(execute(Job(**order["job"]), parent, stop)))
    except CrawlerError as error:
        parent.send(error=str(error), kind=type(error).__name__)
