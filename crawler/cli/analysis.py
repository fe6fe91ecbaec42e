"""Runs the analysis for a command, and shows how far it has come."""

import sys
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from crawler.cli.output import draw, say
from crawler.jobs.analysis import analysed
from crawler.store.database import Database

_PLAIN_INTERVAL = 5.0


@contextmanager
def reading_analysed(database: str, parts: Collection[str]) -> Iterator[Database]:
    next_at = time.monotonic() + _PLAIN_INTERVAL

    def progress(done: int, total: int) -> None:
        nonlocal next_at
        line = f"Analysing: {done:,} of {total:,} pages"
        if sys.stderr.isatty():
            draw(line if done < total else "")
        elif time.monotonic() > next_at:
            next_at = time.monotonic() + _PLAIN_INTERVAL
            say(line)

    with analysed(database, parts, may_fork=True, progress=progress) as db:
        yield db
