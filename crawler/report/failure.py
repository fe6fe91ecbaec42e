"""Says why a crawl could not be finished."""

from crawler.store import progress
from crawler.store.database import Database
from crawler.text import counted


def explain_failure(db: Database) -> str:
    if down := progress.down_hosts(db, 3):
        pending = counted(progress.counts(db).pending, "URL")
        hosts = ", ".join(f"{host.host} ({host.error})" for host in down)
        return f"gave up waiting for {hosts}, with {pending} still pending"
    starts = progress.start_urls(db)
    first = starts[0][0]
    for url, state, reason, detail, status, error in starts:
        if state == "failed":
            return f"cannot reach {url} ({error})"
        if reason == "robots":
            return f"may not fetch {url}: {detail}. On a site of your own, --no-robots ignores it"
        if reason == "scope":
            return f"{first} redirects to {url}, which is out of scope. Start there to crawl it"
        if reason:
            return f"{url} was skipped ({reason}{f': {detail}' if detail else ''})"
        if status and status >= 400:
            return f"{url} answered with status {status}"
    return f"{first} redirects, but never to a page"
