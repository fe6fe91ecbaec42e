"""Gets the database ready for a job, or refuses the job with nothing changed."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crawler.config.load import build_settings
from crawler.config.model import Settings
from crawler.config.secrets import require_secrets, storable
from crawler.engine.toolkit import Toolkit
from crawler.errors import CrawlerError, DatabaseError, PageError, SettingsError
from crawler.files import staging_folder
from crawler.jobs.job import Job, Observer
from crawler.model import Role
from crawler.policy.admission import Admission
from crawler.store import lifecycle, record, schema, workers
from crawler.store.connect import is_server
from crawler.store.database import Database
from crawler.store.graph import Graph
from crawler.store.record import Record

# These may differ between the machines of one crawl.
_LOCAL_SETTINGS = {"workers", "max_connections", "ca_bundle", "cookies", "proxy"}


@dataclass
class Prepared:
    toolkit: Toolkit
    mirror: str | None
    already_finished: bool = False


def toolkit_for(values: Mapping[str, Any], mirror: str | None) -> Toolkit:
    settings = build_settings(values)
    if not settings.start_urls:
        raise SettingsError("give a URL to crawl, or a --config file with start_urls")
    if mirror and (is_server(settings.database) or not settings.store_bodies or settings.external):
        raise SettingsError(
            "a mirror needs a SQLite file and store_bodies, and cannot use external"
        )
    return Toolkit(settings, staging_folder(Path(settings.database)) if mirror else None)


def prepare_run(db: Database, job: Job, toolkit: Toolkit, observer: Observer) -> Prepared:
    if schema.holds_crawl(db) and lifecycle.has_content(db):
        if job.fresh:
            _check_start(toolkit)
        elif job.must_be_new:
            raise CrawlerError(f"{db.name} holds a crawl already; --fresh replaces it")
        elif _check_same_crawl(db, job, toolkit.settings):
            return Prepared(toolkit, job.mirror, already_finished=True)
        elif record.read(db).phase != "finished":
            observer.notice(f"Resuming the unfinished crawl in {db.name}.")
    db.prepare_for_crawling()
    with db.write():
        # Asked again under the lock: another machine may be starting the same crawl.
        keep = schema.holds_crawl(db)
        if keep:
            in_use = bool(_retire_dead(db, toolkit.settings))
            if in_use and job.fresh:
                raise DatabaseError(f"{db.name} is in use by another crawl")
            same_site = _starts_at(record.read(db), toolkit.settings)
            keep = not job.fresh and (in_use or same_site or lifecycle.has_content(db))
        if not keep:
            schema.drop(db)
            schema.create(db)
            record.create(db, storable(toolkit.settings))
        _open_run(db, job, toolkit, observer)
        record.update(db, mirror=job.mirror)
    return Prepared(toolkit, job.mirror)


def prepare_continuation(db: Database, job: Job, observer: Observer) -> Prepared:
    stored = record.read(db)
    values = stored.settings | job.values
    if job.values.get("headers"):
        given = {name.lower() for name in job.values["headers"]}
        kept = {k: v for k, v in stored.settings["headers"].items() if k.lower() not in given}
        values["headers"] = kept | job.values["headers"]
    if job.more_excludes:
        values["exclude"] = list(dict.fromkeys([*stored.settings["exclude"], *job.more_excludes]))
    require_secrets(values)
    settings = build_settings(values)
    if unconfirmed := settings.plugins - build_settings(job.values).plugins:
        raise SettingsError(
            f"this crawl uses the plugin {', '.join(sorted(unconfirmed))}, and code is never "
            "loaded on a database's word: name it again, by flag or with --config"
        )
    if not _starts_at(stored, settings):
        raise _another_site(db, stored)
    if job.action == "refresh" and stored.phase == "crawling":
        raise CrawlerError(f"the crawl in {db.name} is unfinished; `crawler resume` finishes it")
    toolkit = toolkit_for(values, stored.mirror)
    db.prepare_for_crawling()
    with db.write():
        _retire_dead(db, settings)
        _open_run(db, job, toolkit, observer)
    return Prepared(toolkit, stored.mirror)


def _starts_at(stored: Record, settings: Settings) -> bool:
    return set(stored.settings["start_urls"]) == set(settings.start_urls)


def _another_site(db: Database, stored: Record) -> CrawlerError:
    return CrawlerError(
        f"{db.name} holds a crawl of {stored.settings['start_urls'][0]}. Use --db to name another "
        "database, or `run --fresh` to replace this one"
    )


def _check_same_crawl(db: Database, job: Job, settings: Settings) -> bool:
    """Whether `run` has nothing to do."""
    stored = record.read(db)
    if not _starts_at(stored, settings):
        raise _another_site(db, stored)
    finished = stored.phase == "finished" and not (job.mirror or job.listed_urls)
    if bool(stored.mirror) != bool(job.mirror) and not finished:
        other = (
            "a mirror; use `crawler resume`" if stored.mirror else "no mirror; use another folder"
        )
        raise CrawlerError(f"the crawl in {db.name} is {other}")
    return finished


def _check_start(toolkit: Toolkit) -> None:
    """A mistyped address must not cost the crawl that --fresh would replace."""
    url = toolkit.seeds[0]
    if not (toolkit.is_in_folder(url) or toolkit.settings.fetcher):
        try:
            toolkit.http.check_reachable(url)
        except PageError as error:
            raise CrawlerError(f"cannot reach {url} ({error})") from None


def _retire_dead(db: Database, settings: Settings) -> list[str]:
    """Returns the workers that live on: those of other machines."""
    living = workers.living(db) if is_server(settings.database) else []
    for worker in workers.leases(db).keys() - living:
        workers.retire(db, settings, worker)
    return living


def _open_run(db: Database, job: Job, toolkit: Toolkit, observer: Observer) -> None:
    stored, values = record.read(db), storable(toolkit.settings)
    changed = {
        key for key in {*values, *stored.settings} if values.get(key) != stored.settings.get(key)
    }
    if workers.leases(db):
        if conflicts := changed - _LOCAL_SETTINGS:
            raise SettingsError(
                f"cannot change {', '.join(sorted(conflicts))} while the crawl runs"
            )
        observer.notice("Joining the workers that are on this crawl.")
        return
    if changed:
        observer.notice(f"Changed settings: {', '.join(sorted(changed))}.")
    graph = Graph(db, Admission(toolkit.settings, stored.twins, toolkit.ordering))
    graph.seed(toolkit.seeds + job.listed_urls, Role.START | Role.PAGE)
    lifecycle.apply_changes(db, graph, changed)
    lifecycle.reopen(db, graph, job.retry_failed)
    record.update(db, settings=values)
    if stored.phase == "finished":
        record.update(db, phase="crawling")
        if job.action == "refresh":
            lifecycle.begin_refresh(db, graph)
    record.begin_run(db)
