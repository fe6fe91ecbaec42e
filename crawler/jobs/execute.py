"""Runs a job from start to end. The command line, the Python API and the HTTP API all call this.

It forks, so the calling process must have no other threads.
"""

import tempfile
from pathlib import Path

from crawler.engine.components import Components
from crawler.engine.supervisor import Stop
from crawler.files import make_folder
from crawler.jobs.analysis import analysed
from crawler.jobs.job import Ending, Job, Observer
from crawler.jobs.prepare import (
    Prepared,
    components_for,
    prepare_continuation,
    prepare_replacement,
    prepare_run,
    would_replace_crawl,
)
from crawler.jobs.run import Run
from crawler.store import lifecycle
from crawler.store.connect import connect, exclusive_use, is_server, open_crawl, upgrade
from crawler.store.locks import remove_database


def execute(job: Job, observer: Observer, stop: Stop) -> Ending:
    database = job.database
    components = components_for(job, job.values, job.mirror) if job.action == "run" else None
    if not components:
        open_crawl(database).close()
    is_new_file = not is_server(database) and not Path(database).exists()
    if job.mirror:
        make_folder(Path(database).parent)
    with exclusive_use(database):
        prepared = _prepare(job, database, components, observer, stop)
        if isinstance(prepared, Ending):
            return prepared
        observer.begin(prepared.serial)
        ending = Run(job, prepared, observer, stop).to_the_end()
        if ending.why == "failed" and is_new_file:
            with connect(database) as db:
                reached_anything = lifecycle.reached_any_host(db)
            if not reached_anything:
                remove_database(database)
    if ending.why == "finished" and prepared.components.settings.items:
        with analysed(database, ["item_rows"], may_fork=True):
            pass
    return ending


def _prepare(
    job: Job, database: str, components: Components | None, observer: Observer, stop: Stop
) -> Prepared | Ending:
    with connect(database, create=True) as db:
        upgrade(db)
        if not components:
            return prepare_continuation(db, job, observer)
        if not would_replace_crawl(db, job):
            prepared = prepare_run(db, job, components, observer)
            return prepared or Ending("already finished", has_results=False)
    return _start_aside(job, components, stop)


def _start_aside(job: Job, components: Components, stop: Stop) -> Prepared | Ending:
    """Begin the new crawl elsewhere, so that the old one stays until a start page has answered."""
    with tempfile.TemporaryDirectory() as folder:
        draft = str(Path(folder, "crawl.db"))
        draft_components = components_for(job, job.values | {"database": draft}, None)
        with connect(draft, create=True) as db:
            prepared = prepare_run(db, job, draft_components, Observer())
        assert prepared
        ending = Run(job, prepared, Observer(), stop).to_the_start_page()
        if ending.why == "finished":
            return prepare_replacement(draft, components)
    if ending.why == "stopped":
        return Ending("stopped", has_results=False)
    cause = ending.error or "time ran out before the start page answered"
    return Ending("failed", f"{cause}. The old crawl is kept", has_results=False)
