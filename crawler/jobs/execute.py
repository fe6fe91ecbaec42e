"""Runs a job from start to end. The command line, the Python API and the HTTP API all call this.

It forks, so the calling process must have no other threads.
"""

from contextlib import suppress
from pathlib import Path

from crawler.config.load import build_settings
from crawler.engine.supervisor import Stop, Supervisor
from crawler.errors import CrawlerError
from crawler.jobs.job import Ending, Job, Observer
from crawler.jobs.prepare import Prepared, prepare_continuation, prepare_run, toolkit_for
from crawler.policy.admission import Admission
from crawler.report.failure import explain_failure
from crawler.store import claims, lifecycle, record
from crawler.store.connect import connect, exclusive_use, is_server, open_crawl
from crawler.store.database import Database
from crawler.store.graph import Graph
from crawler.store.locks import remove_database


def execute(job: Job, observer: Observer, stop: Stop) -> Ending:
    database = build_settings(job.values).database
    toolkit = toolkit_for(job.values, job.mirror) if job.action == "run" else None
    if not toolkit:
        open_crawl(database).close()
    is_new_file = not is_server(database) and not Path(database).exists()
    if job.mirror:
        _make_folder(Path(database).parent)
    with exclusive_use(database):
        with connect(database, create=True) as db:
            if toolkit:
                prepared = prepare_run(db, job, toolkit, observer)
            else:
                prepared = prepare_continuation(db, job, observer)
        if prepared.already_finished:
            return Ending("already finished", has_results=False)
        ending = _crawl(prepared, observer, stop)
        if ending.why == "failed" and is_new_file:
            with connect(database) as db:
                reached_anything = lifecycle.reached_any_host(db)
            if not reached_anything:
                remove_database(database)
    return ending


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CrawlerError(f"cannot make the folder {folder}: {error.strerror}") from None


def _crawl(prepared: Prepared, observer: Observer, stop: Stop) -> Ending:
    toolkit, settings = prepared.toolkit, prepared.toolkit.settings
    mirror = None
    if prepared.mirror:
        from crawler.mirror.sync import Mirror

        mirror = Mirror(settings, prepared.mirror == "converted")

    def tick(db: Database) -> None:
        observer.tick(db)
        if mirror:
            mirror.save_new(db)

    supervisor = Supervisor(toolkit, stop, tick)
    with connect(settings.database) as db:
        observer.tick(db)
        if mirror:
            mirror.open(db)
        idle = claims.nothing_left(db, settings.max_pages)
    while True:
        if not idle:
            supervisor.run()
        with connect(settings.database) as db:
            if ending := _conclude(db, prepared, supervisor, stop):
                observer.tick(db)
                break
        idle = False
    if mirror and stop.requests < 2:
        ending.left_alone = mirror.complete(observer.notice, lambda: stop.requests > 1)
    return ending


def _conclude(
    db: Database, prepared: Prepared, supervisor: Supervisor, stop: Stop
) -> Ending | None:
    toolkit = prepared.toolkit
    db.prepare_for_crawling()
    with db.write():
        stored = record.read(db)
        graph = Graph(db, Admission(toolkit.settings, stored.twins, toolkit.ordering))
        nothing_left = lifecycle.finish(db, graph, toolkit.settings)
    if record.read(db).phase == "finished":
        if stored.cookie_serial:
            with suppress(CrawlerError):
                db.erase_deleted()
        return Ending("stopped" if stop.requests else "finished")
    if stop.requests:
        return Ending("stopped")
    if nothing_left:
        return Ending("failed", explain_failure(db), lifecycle.has_start_page(db))
    return Ending("out of time") if supervisor.out_of_time else None
