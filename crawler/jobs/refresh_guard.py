"""Judges whether a refresh is looking at the site, or at a site that is broken for the moment."""

import time
from collections import Counter, defaultdict

from crawler.store import damage, queries
from crawler.store.damage import Change
from crawler.store.database import Database
from crawler.store.queries import Entry, describe_fault
from crawler.text import counted, shorten
from crawler.urls import host_of

# A host looks broken if it loses this share of its pages, and at least so many.
_LARGE_SHARE = 0.4
_LEAST_LOSS = 3
# In a crawl of many hosts some always die. Only those with this share of its pages count.
_MAIN_HOST_SHARE = 0.1
# When the start page changes into the same answer as so many others, the rest need not be asked.
_COLLAPSE_WITH_START = 5
_MOST_STARTS_JUDGED = 100
# Judging reads every page's row, so on a large crawl it waits this many times as long as it took.
_REST_FACTOR = 20


class RefreshGuard:
    """Owns the limits past which a refresh is undone."""

    def __init__(self, start_urls: list[str]) -> None:
        self._start_urls = start_urls[:_MOST_STARTS_JUDGED]
        self._next_at = 0.0

    def should_stop(self, db: Database) -> bool:
        """For calling often while the refresh runs."""
        started = time.monotonic()
        if started < self._next_at:
            return False
        objection = self.objection(db)
        self._next_at = started + _REST_FACTOR * (time.monotonic() - started)
        return bool(objection)

    def objection(self, db: Database) -> str | None:
        """Why the site looks broken, by what has been answered so far."""
        return self._start_fails(db) or self._pages_are_lost(db)

    def start_has_answered(self, db: Database) -> bool:
        return any(end.state == "done" and end.is_content for _, end in self._starts(db))

    def _starts(self, db: Database) -> list[tuple[Entry, Entry]]:
        """Each start URL that used to work, and where it leads now."""
        chains = [queries.redirect_chain(db, url) for url in self._start_urls]
        ends = [(chain[0], chain[-1]) for chain in chains if chain]
        return [(start, end) for start, end in ends if _was_below(db, start, 400)]

    def _start_fails(self, db: Database) -> str | None:
        starts = self._starts(db)
        faults = [
            f"the start page {start.url} {fault}"
            for start, end in starts
            if (fault := _fault(db, start, end))
        ]
        return faults[0] if faults and len(faults) >= len(starts) / 2 else None

    def _pages_are_lost(self, db: Database) -> str | None:
        collapsed: dict[str, Counter[str]] = defaultdict(Counter)
        for answer, group in _collapses(damage.changes(db)).items():
            urls = {change.url for change in group}
            if len(urls) > _COLLAPSE_WITH_START and not urls.isdisjoint(self._start_urls):
                return f"the start page and {len(urls) - 1:,} others now give {answer}"
            for change in group:
                if change.is_linked:
                    collapsed[host_of(change.url)][f"give {answer}"] += 1
        hosts = damage.by_host(db)
        all_pages = sum(host.pages for host in hosts)
        for host in hosts:
            losses = collapsed[host.host] + Counter({
                "are gone": host.gone,
                "fail": host.refused,
                "are no longer linked": host.unlinked,
            })  # fmt: skip
            too_many = max(_LARGE_SHARE * host.pages, min(_LEAST_LOSS, host.pages))
            if losses.total() >= too_many and host.pages >= _MAIN_HOST_SHARE * all_pages:
                fates = ", ".join(f"{count:,} {fate}" for fate, count in losses.most_common(3))
                return f"of {counted(host.pages, 'page')} on {host.host}, {fates}"
        return None


def _was_below(db: Database, entry: Entry, status: int) -> bool:
    old_status = damage.old_status(db, entry.id)
    return old_status is not None and old_status < status


def _fault(db: Database, start: Entry, end: Entry) -> str | None:
    if end.state in ("pending", "claimed"):
        return None
    if end.state == "failed" or (end.status or 0) >= 400:
        return f"fails ({describe_fault(end.status, end.error)})"
    if end.state == "skipped":
        return f"leads to {end.url}, which is skipped ({end.reason})"
    if end.location:
        return "redirects, but never to a page"
    if end.login_form == "page" and end is not start and not _was_below(db, end, 300):
        return f"leads to the login page {end.url}"
    return None


def _collapses(changes: list[Change]) -> dict[str, list[Change]]:
    """The answers that several pages which used to differ give now, each with those pages."""
    groups = defaultdict(list)
    for change in changes:
        if change.location:
            answer = f"a redirect to {change.location.partition('?')[0]}"
        elif change.title and change.title != change.old_title:
            answer = f'one page, titled "{shorten(change.title, 80)}"'
        else:
            answer = f"one page, with the hash {change.content_hash}"
        groups[answer].append(change)
    return {answer: group for answer, group in groups.items() if _used_to_differ(group)}


def _used_to_differ(group: list[Change]) -> bool:
    if len({change.old_hash for change in group}) == 1:
        return False
    # Pages that shared a title and still have their own text were only renamed.
    had_one_title = len({change.old_title for change in group}) == 1 and group[0].old_title
    return not (had_one_title and len({change.content_hash for change in group}) == len(group))
