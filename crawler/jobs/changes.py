"""Settings that differ from a stored crawl's: each change is made, or refused."""

from collections.abc import Iterable

from crawler.config.model import Settings, Trait, settings_with
from crawler.config.secrets import storable
from crawler.errors import SettingsError
from crawler.jobs.job import Job, Observer
from crawler.store import lifecycle, progress
from crawler.store.database import Database
from crawler.store.record import Record

_SKIP_REASONS = {
    "max_depth": "depth",
    "max_pages": "max_pages",
    "max_pages_per_host": "max_pages_per_host",
    "include": "excluded",
    "exclude": "excluded",
}


def listed(names: Iterable[str]) -> str:
    return ", ".join(sorted(names))


def changed_settings(stored: Record, settings: Settings) -> set[str]:
    # A database from an earlier release lacks the settings that came later.
    before = storable(Settings()) | stored.settings
    now = storable(settings)
    return {name for name in now if now[name] != before[name] and name != "start_urls"}


def refuse_for_running_crawl(changed: set[str]) -> None:
    if conflicts := changed - settings_with(Trait.LOCAL):
        raise SettingsError(f"cannot change {listed(conflicts)} while the crawl runs")


def refuse_for_finished_crawl(db: Database, job: Job, changed: set[str]) -> None:
    """Its pages would be taken for what these settings give."""
    # A setting that is left out now is a change too, if it kept the crawl from something.
    skipped = progress.skip_reasons(db)
    limiting = {name for name, reason in _SKIP_REASONS.items() if reason in skipped}
    if conflicts := (changed - settings_with(Trait.PACE)) & (job.values.keys() | limiting):
        raise SettingsError(
            f"the crawl in {db.name} is finished, and was made with another {listed(conflicts)}. "
            "`resume` goes on with wider limits or new selectors, `refresh` reads its pages again "
            "with new settings, and `fresh` replaces it"
        )


def apply_to_stored_pages(
    db: Database, job: Job, settings: Settings, changed: set[str], observer: Observer
) -> None:
    """Call once the frontier has been brought in line with the settings."""
    unapplied = changed & settings_with(Trait.READING)
    if job.action != "refresh" and "extract" in unapplied and not settings.parsers:
        from crawler.jobs.selectors import extract_again

        if extract_again(db, settings.extract):
            unapplied.remove("extract")
    if not (unapplied and lifecycle.has_content(db)):
        return
    lifecycle.read_all_again(db)
    if job.action == "refresh":
        return
    if not progress.counts(db).pending:
        raise SettingsError(
            f"nothing is left to fetch, so a change to {listed(unapplied)} would do nothing. "
            "Give it to `refresh`, which reads every page again"
        )
    observer.notice(
        f"The change to {listed(unapplied)} holds for pages fetched from now on; "
        "`crawler refresh` will read the others again."
    )
