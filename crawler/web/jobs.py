"""The server's crawls: a folder each, a process each, and only so many at a time."""

import secrets
import shutil
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from crawler.api.running import Crawl
from crawler.errors import CrawlerError
from crawler.files import write_atomically
from crawler.jobs.job import Job
from crawler.store import record, workers
from crawler.store.connect import reading
from crawler.store.locks import wait_until_free

State = Literal["queued", "running", "stopping", "stopped", "finished", "failed"]
MOST_QUEUED = 100
# The id of the crawl that `serve --db` opens.
OPENED = "db"
ACTIVE = ("queued", "running", "stopping")
_AFTER_RESTART: dict[State, State] = {"running": "queued", "stopping": "stopped"}


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Stored(BaseModel):
    id: str
    url: str
    settings: dict[str, Any]
    created_at: float
    state: State = "queued"
    error: str | None = None
    # What the next process does. An unfinished refresh goes on as a refresh.
    action: Literal["run", "refresh"] = "run"


@dataclass
class _Running:
    thread: threading.Thread
    crawl: Crawl | None = None


class Jobs:
    """`opened` is a database from elsewhere. It is shown, but never crawled into or deleted."""

    def __init__(
        self, folder: Path, most_running: int, fixed_settings: dict[str, Any], opened: str | None
    ) -> None:
        self._opened = opened
        self._folder = folder.resolve()
        self._most_running, self._fixed = most_running, fixed_settings
        self._lock = threading.RLock()
        self._jobs: dict[str, Stored] = {}
        self._running: dict[str, _Running] = {}
        self._closing = False

    def open(self) -> None:
        """Take up the crawls that were running when the server last ended."""
        for path in self._folder.glob("*/job.json"):
            with suppress(ValidationError):
                job = Stored.model_validate_json(path.read_bytes())
                job.state = _AFTER_RESTART.get(job.state, job.state)
                self._jobs[job.id] = job
        self._start_next()

    def close(self) -> None:
        self._closing = True
        for id in list(self._running):
            self._halt(id)

    def database(self, job: Stored) -> str:
        if job.id == OPENED and self._opened:
            return self._opened
        return str(self._folder / job.id / "crawl.db")

    def all(self) -> list[Stored]:
        with self._lock:
            return sorted(self._jobs.values(), key=lambda job: -job.created_at)

    def opened(self) -> Stored | None:
        if not self._opened:
            return None
        with reading(self._opened) as db:
            stored = record.read(db)
            state: State = "running" if workers.living(db) else "stopped"
        return Stored(
            id=OPENED,
            url=stored.settings["start_urls"][0],
            settings={},
            created_at=stored.started_at,
            state="finished" if stored.phase == "finished" else state,
        )

    def get(self, id: str) -> Stored:
        if not (job := self.opened() if id == OPENED else self._jobs.get(id)):
            raise Refusal(404, "there is no such crawl")
        return job

    def _set(self, job: Stored, state: State, error: str | None = None) -> None:
        job.state, job.error = state, error
        write_atomically(self._folder / job.id / "job.json", [job.model_dump_json()])

    def add(self, url: str, settings: dict[str, Any]) -> Stored:
        with self._lock:
            if sum(job.state == "queued" for job in self._jobs.values()) >= MOST_QUEUED:
                raise Refusal(429, f"{MOST_QUEUED} crawls are waiting already")
            job = Stored(
                id=secrets.token_hex(6), url=url, settings=settings, created_at=time.time()
            )
            (self._folder / job.id).mkdir()
            self._jobs[job.id] = job
            self._set(job, "queued")
            self._start_next()
        return job

    def resume(self, job: Stored) -> None:
        with self._lock:
            if job.state not in ("stopped", "failed"):
                raise Refusal(409, f"this crawl is {job.state}")
            self._set(job, "queued")
            self._start_next()

    def refresh(self, job: Stored) -> None:
        with self._lock:
            if job.state != "finished":
                raise Refusal(409, f"this crawl is {job.state}")
            job.action = "refresh"
            self._set(job, "queued")
            self._start_next()

    def stop(self, job: Stored) -> None:
        with self._lock:
            if job.state in ("queued", "running"):
                self._set(job, "stopping" if job.state == "running" else "stopped")
        self._halt(job.id)

    def delete(self, job: Stored) -> None:
        self.stop(job)
        with self._lock:
            if job.state in ACTIVE:
                raise Refusal(409, "this crawl was resumed meanwhile")
            self._jobs.pop(job.id, None)
        shutil.rmtree(self._folder / job.id, ignore_errors=True)

    def _halt(self, id: str) -> None:
        if running := self._running.get(id):
            while running.thread.is_alive():
                if running.crawl:
                    running.crawl.stop()
                running.thread.join(0.05)

    def _start_next(self) -> None:
        with self._lock:
            for job in reversed(self.all()):
                has_room = len(self._running) < self._most_running and not self._closing
                if job.state == "queued" and has_room:
                    self._set(job, "running")
                    thread = threading.Thread(target=self._run, args=(job,), daemon=True)
                    self._running[job.id] = _Running(thread)
                    thread.start()

    def _run(self, job: Stored) -> None:
        values = (
            job.settings | self._fixed | {"start_urls": [job.url], "database": self.database(job)}
        )
        state: State = "failed"
        error = None
        try:
            # After a restart, the old server's crawl may take a moment to let go of the database.
            wait_until_free(self.database(job))
            crawl = self._running[job.id].crawl = Crawl(Job(job.action, values))
            state = "finished" if crawl.wait().status().state == "finished" else "stopped"
        except CrawlerError as failure:
            error = str(failure).replace(f"{self._folder}/", "")
        finally:
            with self._lock:
                del self._running[job.id]
                interrupted = self._closing and job.state == "running" and state == "stopped"
                self._set(job, "queued" if interrupted else state, error)
                self._start_next()
