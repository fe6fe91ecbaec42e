"""Gets the database ready for a job, or refuses the job with nothing changed."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crawler.config.load import build_settings
from crawler.config.model import Settings
from crawler.config.secrets import require_secrets, storable
from crawler.engine.components import Components
from crawler.errors import CrawlerError, DatabaseError, SettingsError
from crawler.files import staging_folder
from crawler.jobs import changes
from crawler.jobs.job import Job, Observer
from crawler.model import Role
from crawler.policy.admission import Admission
from crawler.store import checkpoint, cookies, lifecycle, record, schema, workers
from crawler.store.connect import connect, is_server, reading
from crawler.store.copy import copy_tables
from crawler.store.database import Database
from crawler.store.graph import Graph
from crawler.store.record import Record


@dataclass
class Prepared:
    components: Components
    mirror: str | None
    # The last commit before this job's own.
    serial: int = 0
    # Whether the database has a session from the `login` form that is in use.
    has_session: bool = False


def components_for(job: Job, values: Mapping[str, Any], mirror: str | None) -> Components:
    settings = build_settings(values)
    if not settings.start_urls:
        raise SettingsError("give a URL to crawl, or a --config file with start_urls")
    if mirror and (is_server(settings.database) or not settings.store_bodies or settings.external):
        raise SettingsError(
            "a mirror needs a SQLite file and store_bodies, and cannot use external"
        )
    if mirror and settings.archive:
        raise SettingsError("a mirror cannot be an archive too; use `crawler run --archive`")
    if settings.items:
        from crawler.analyze.records import Items

        # A bad selector is refused now, not after the crawl.
        Items(settings.items)
        if not settings.store_bodies:
            raise SettingsError("items are read from the stored pages, so they need store_bodies")
    staging = staging_folder(Path(settings.database)) if mirror else None
    return Components(settings, staging, job.force)


def would_replace_crawl(db: Database, job: Job) -> bool:
    return job.fresh and schema.holds_crawl(db) and lifecycle.has_content(db)


def prepare_replacement(draft: str, components: Components) -> Prepared:
    """Put the crawl that was begun in `draft` in the old one's place, in one transaction."""
    with reading(draft) as source, connect(components.settings.database) as db:
        db.prepare_for_crawling()
        with db.write():
            if _retire_dead(db, components.settings):
                raise _in_use(db)
            schema.drop(db)
            copy_tables(source, db)
    return Prepared(components, None, has_session=True)


def prepare_run(
    db: Database, job: Job, components: Components, observer: Observer
) -> Prepared | None:
    """None if the database holds this very crawl, finished."""
    if not job.fresh and schema.holds_crawl(db) and lifecycle.has_content(db):
        if job.must_be_new:
            raise CrawlerError(f"{db.name} holds a crawl already; --fresh replaces it")
        if _check_same_crawl(db, job, components.settings):
            return None
        if record.read(db).phase != "finished":
            observer.notice(f"Resuming the unfinished crawl in {db.name}.")
    db.prepare_for_crawling()
    with db.write():
        # Asked again under the lock: another machine may be starting the same crawl.
        keep = schema.holds_crawl(db)
        if keep:
            in_use = bool(_retire_dead(db, components.settings))
            if in_use and job.fresh:
                raise _in_use(db)
            same_site = _starts_at(record.read(db), components.settings)
            keep = not job.fresh and (in_use or same_site or lifecycle.has_content(db))
        if not keep:
            schema.drop(db)
            schema.create(db)
            record.create(db, storable(components.settings))
        record.update(db, mirror=job.mirror)
        return _open_run(db, job, components, observer)


def prepare_continuation(db: Database, job: Job, observer: Observer) -> Prepared:
    stored = record.read(db)
    # An earlier release may have stored settings that are gone.
    values = {k: v for k, v in stored.settings.items() if k in Settings.model_fields} | job.values
    if job.values.get("headers"):
        given = {name.lower() for name in job.values["headers"]}
        kept = {k: v for k, v in stored.settings["headers"].items() if k.lower() not in given}
        values["headers"] = kept | job.values["headers"]
    if isinstance(login := job.values.get("login"), dict) and stored.settings.get("login"):
        fields = stored.settings["login"]["fields"] | login.get("fields", {})
        values["login"] = stored.settings["login"] | login | {"fields": fields}
    if job.more_excludes:
        values["exclude"] = list(dict.fromkeys([*stored.settings["exclude"], *job.more_excludes]))
    require_secrets(values)
    settings = build_settings(values)
    if unconfirmed := settings.plugins - build_settings(job.values | {"login": None}).plugins:
        raise SettingsError(
            f"this crawl uses the plugin {', '.join(sorted(unconfirmed))}, and code is never "
            "loaded on a database's word: name it again, by flag or with --config"
        )
    if not _starts_at(stored, settings):
        raise _another_site(db, stored)
    if job.action == "refresh" and stored.phase == "crawling":
        raise CrawlerError(f"the crawl in {db.name} is unfinished; `crawler resume` finishes it")
    if job.prune and not stored.mirror:
        raise SettingsError(f"--prune deletes a mirror's stale files, and {db.name} is no mirror")
    components = components_for(job, values, stored.mirror)
    db.prepare_for_crawling()
    with db.write():
        _retire_dead(db, settings)
        return _open_run(db, job, components, observer)


def _in_use(db: Database) -> DatabaseError:
    return DatabaseError(f"{db.name} is in use by another crawl")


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
    if finished:
        changes.refuse_for_finished_crawl(db, job, changes.changed_settings(stored, settings))
    return finished


def _retire_dead(db: Database, settings: Settings) -> list[str]:
    """Returns the workers that live on: those of other machines."""
    living = workers.living(db) if is_server(settings.database) else []
    for worker in workers.leases(db).keys() - living:
        workers.retire(db, settings, worker)
    return living


def _open_run(db: Database, job: Job, components: Components, observer: Observer) -> Prepared:
    settings, stored = components.settings, record.read(db)
    changed = changes.changed_settings(stored, settings)
    if workers.leases(db):
        changes.refuse_for_running_crawl(changed)
        observer.notice("Joining the workers that are on this crawl.")
        return Prepared(components, stored.mirror, stored.serial, has_session=True)
    begins_refresh = job.action == "refresh" and stored.phase == "finished"
    if (begins_refresh or stored.phase == "refreshing") and not checkpoint.exists(db):
        checkpoint.take(db)
    values = storable(settings)
    graph = Graph(db, Admission(settings, stored.detours, components.ordering))
    graph.seed(components.seeds + job.listed_urls, Role.START | Role.PAGE)
    # What an earlier release queued has not been judged by the settings that came later.
    lifecycle.apply_changes(db, graph, changed | (values.keys() - stored.settings.keys()))
    lifecycle.reopen(db, graph, job.retry_failed)
    changes.apply_to_stored_pages(db, job, settings, changed, observer)
    if changed:
        observer.notice(f"Changed settings: {changes.listed(changed)}.")
    # The cookies that the site set would outrank those of the user's new login.
    if settings.cookies and Path(settings.cookies).stat().st_mtime > record.last_active_at(db):
        cookies.clear(db)
    record.update(db, settings=values)
    if begins_refresh:
        lifecycle.begin_refresh(db, graph)
    elif stored.phase == "finished":
        record.update(db, phase="crawling")
    record.begin_run(db)
    return Prepared(components, stored.mirror, stored.serial)
