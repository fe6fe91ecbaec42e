"""Says why a crawl could not be finished."""

from crawler.store import progress, queries
from crawler.store.database import Database
from crawler.store.progress import HostFigures
from crawler.store.queries import Entry
from crawler.text import counted

_CREDENTIALS = "--cookies, --login, --auth or --bearer-token"
_WAYS_ON = {
    "login": "Log in again, and `resume` with the new credentials",
    "ban": "Once it lets you in again, `resume` goes on; a --delay may keep it from a new ban",
}


def explain_failure(db: Database, advise: bool = True) -> str:
    """`advise` adds how to go on with the URLs that are pending."""
    if down := progress.down_hosts(db, 3):
        return _explain_outage(db, down, advise)
    starts = queries.start_entries(db)
    first = starts[0].url
    for start in starts:
        if cause := _explain_start(first, start):
            return cause
    return f"{first} redirects, but never to a page"


def _explain_start(first: str, start: Entry) -> str | None:
    url = start.url
    if start.state == "failed" and (start.error or "").startswith("login:"):
        found = "is a login page" if url == first else f"leads to the login page {url}"
        return f"the credentials do not work: {first} {found}"
    if start.state == "failed":
        return f"cannot reach {url} ({start.error})"
    if start.reason == "robots":
        return f"may not fetch {url}: {start.detail}. On a site of your own, --no-robots ignores it"
    if start.reason == "scope":
        return f"{first} redirects to {url}, which is out of scope. Start there to crawl it"
    if start.reason:
        return f"{url} was skipped ({': '.join(filter(None, [start.reason, start.detail]))})"
    if start.status in (401, 403):
        return f"{url} answered with status {start.status}. It may need other {_CREDENTIALS}"
    if start.status and start.status >= 400:
        return f"{url} answered with status {start.status}"
    return None


def _explain_outage(db: Database, down: list[HostFigures], advise: bool) -> str:
    shut_out = next((host.shut_out for host in down if host.shut_out), None)
    hosts = ", ".join(f"{host.host} ({host.error})" for host in down)
    cause = f"shut out by {hosts}" if shut_out else f"gave up waiting for {hosts}"
    if not advise:
        return cause
    cause += f", with {counted(progress.counts(db).pending, 'URL')} still pending"
    return f"{cause}. {_WAYS_ON[shut_out]}" if shut_out else cause
