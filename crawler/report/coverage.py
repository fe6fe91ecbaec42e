"""What a crawl left out: one description for the summary, `check` and the HTML report."""

from dataclasses import dataclass
from typing import NamedTuple

from crawler.config.start import is_folder
from crawler.policy.refusals import is_login_url
from crawler.report.scripts import find_shells, loss_groups
from crawler.store import progress, queries, record
from crawler.store.database import Database
from crawler.store.record import Record

_MOST_STARTS_JUDGED = 100
_NEARLY_ALL = 0.9


class _Kind(NamedTuple):
    what: str
    remedy: str
    # Whether pages of the site were missed that the user did not ask to leave out.
    is_cut: bool


def _limit(setting: str) -> _Kind:
    return _Kind(f"cut by {setting}", f"a higher --{setting.replace('_', '-')} goes on", True)


# By the reason for which URLs were skipped. Any other reason is the name of a limit.
_KINDS = {
    "pending": _Kind("not fetched yet", "`crawler resume` goes on", True),
    "login": _Kind("behind a login", "credentials, such as --login, let the crawl in", True),
    "depth": _limit("max_depth"),
    "trap": _Kind("skipped as traps", "--follow-traps, or a higher --trap-credit, goes on", True),
    "robots": _Kind("closed by robots.txt", "on a site of your own, --no-robots ignores it", False),
    "unsafe": _Kind("unsafe to follow", "they seem to act; --follow-unsafe overrules that", False),
    "excluded": _Kind("excluded", "--exclude or --include says so", False),
    "filter": _Kind("filtered out", "--url-filter says so", False),
    "nofollow": _Kind("marked nofollow", "--no-obey-nofollow follows them", False),
    "private": _Kind("at private addresses", "--allow-private requests them", False),
    "asset": _Kind(
        "used as image, script or style", "`crawler resume --assets` checks them", False
    ),
    "prefix": _Kind(
        "on the same host, which is nearly all that the start leads to",
        "they are not below its path: `crawler resume --scope host` takes them in",
        False,
    ),
    "scope": _Kind("off the site", "`crawler resume --external` checks them", False),
}


@dataclass
class Gap:
    """The URLs that were not fetched for one reason."""

    reason: str
    urls: int
    is_cut: bool
    # Such as "737 cut by max_pages".
    text: str
    remedy: str

    @property
    def line(self) -> str:
        return f"{self.text}; {self.remedy}"


@dataclass
class Coverage:
    """How much of the site a result speaks for."""

    # Cuts first, and the largest first.
    gaps: list[Gap]
    # Why the crawl did not see what a visitor, or a user with these credentials, would.
    shut_out: str | None
    # Such as "only part of the site (737 cut by max_pages)", for the line that has a verdict.
    caveat: str | None


def read_coverage(db: Database) -> Coverage:
    counts = progress.counts(db)
    left_out = progress.skip_reasons(db) | {
        "pending": counts.pending + counts.claimed,
        "login": progress.behind_login(db),
    }
    # Those are no longer a part of the site.
    left_out.pop("unlinked", None)
    stored = record.read(db)
    if stored.settings["scope"] == "prefix" and (missed := _missed_by_prefix(db)):
        left_out["prefix"] = missed
        left_out["scope"] -= missed
    gaps = [_gap(reason, count) for reason, count in left_out.items() if count]
    gaps += _script_gaps(db, stored)
    gaps.sort(key=lambda gap: (not gap.is_cut, -gap.urls))
    shut_out = _why_shut_out(db, stored)
    cuts = shut_out or ", ".join(gap.text for gap in gaps if gap.is_cut)
    return Coverage(gaps, shut_out, f"only part of the site ({cuts})" if cuts else None)


def _missed_by_prefix(db: Database) -> int:
    """How many pages of the start hosts the prefix left out, if that is nearly all of them."""
    inside, outside = progress.pages_of_start_hosts(db)
    return outside if outside >= _NEARLY_ALL * (inside + outside) else 0


def _script_gaps(db: Database, stored: Record) -> list[Gap]:
    settings = stored.settings
    if settings["render"] or settings.get("auto_render"):
        return [Gap("render", g.pages, False, g.text, g.remedy) for g in loss_groups(db)]
    urls, sampled = find_shells(db)
    if not urls:
        return []
    is_whole_site = len(urls) == sampled
    if sampled == 1:
        text = "the page is drawn by scripts"
    else:
        text = f"{len(urls)} of {sampled} sampled pages are drawn by scripts, such as {urls[0]}"
    flag = "--render" if is_whole_site else "--auto-render"
    remedy = f"`crawler refresh {flag}` runs them, as does `crawler run {flag}`"
    return [Gap("scripts", len(urls), is_whole_site, text, remedy)]


def _gap(reason: str, count: int) -> Gap:
    kind = _KINDS.get(reason) or _limit(reason)
    return Gap(reason, count, kind.is_cut, f"{count:,} {kind.what}", kind.remedy)


def _why_shut_out(db: Database, stored: Record) -> str | None:
    for host in progress.down_hosts(db, _MOST_STARTS_JUDGED):
        if host.shut_out:
            return f"shut out by {host.host}: {host.error}"
    online = [url for url in stored.settings["start_urls"] if not is_folder(url)]
    for url in online[:_MOST_STARTS_JUDGED]:
        chain = queries.redirect_chain(db, url)
        if chain and chain[-1].login_form == "page" and not is_login_url(url):
            return f"{url} shows only a login page"
    return None
