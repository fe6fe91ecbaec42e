"""The calls that start a crawl. Keyword arguments are settings, as in config.yaml."""

from pathlib import Path
from typing import Any

from crawler.api.result import Result
from crawler.api.running import Crawl
from crawler.jobs.job import Job, mirror_job
from crawler.store.connect import open_crawl


def start(*urls: str | Path, fresh: bool = False, **settings: Any) -> Crawl:
    """Like `crawler run`, but returns as soon as the crawl is under way."""
    starts = [str(url.resolve()) if isinstance(url, Path) else url for url in urls]
    return Crawl(Job("run", settings | ({"start_urls": starts} if starts else {}), fresh=fresh))


def crawl(*urls: str | Path, fresh: bool = False, **settings: Any) -> Result:
    """Like `crawler run`."""
    return start(*urls, fresh=fresh, **settings).wait()


async def acrawl(*urls: str | Path, fresh: bool = False, **settings: Any) -> Result:
    """`crawl`, to await. Cancelling it stops the crawl, which can then be resumed."""
    import asyncio

    starting = asyncio.ensure_future(asyncio.to_thread(start, *urls, fresh=fresh, **settings))
    try:
        running = await asyncio.shield(starting)
        # Polled, so that a long crawl does not take up one of the loop's few threads.
        while running.running:
            await asyncio.sleep(0.05)
    except asyncio.CancelledError:
        await asyncio.to_thread((await starting).__exit__)
        raise
    return running.wait()


def resume(
    database: str | Path = "crawl.db",
    *,
    retry_failed: bool = False,
    force: bool = False,
    prune: bool = False,
    **settings: Any,
) -> Result:
    """Like `crawler resume`."""
    values = settings | {"database": database}
    return Crawl(Job("resume", values, retry_failed=retry_failed, force=force, prune=prune)).wait()


def refresh(
    database: str | Path = "crawl.db", *, force: bool = False, prune: bool = False, **settings: Any
) -> Result:
    """Like `crawler refresh`."""
    return Crawl(Job("refresh", settings | {"database": database}, force=force, prune=prune)).wait()


def make_mirror(
    url: str, folder: str | Path, *, convert: bool = True, prune: bool = False, **settings: Any
) -> Result:
    """Like `crawler mirror`."""
    return Crawl(mirror_job(settings | {"start_urls": [url]}, folder, convert, prune)).wait()


def load(database: str | Path = "crawl.db") -> Result:
    """An existing crawl. This never imports a plugin."""
    open_crawl(str(database)).close()
    return Result(database)
