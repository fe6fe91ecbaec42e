"""The HTTP API's routes."""

import asyncio
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Query, Request
from fastapi.responses import FileResponse, JSONResponse, Response, StreamingResponse
from fastapi.security import HTTPBearer
from starlette.background import BackgroundTask

from crawler.analyze.records import Items
from crawler.api.result import Result
from crawler.config.load import build_settings
from crawler.config.start import is_folder
from crawler.errors import DatabaseError
from crawler.fetch.guard import is_on_private_network
from crawler.parse.extract import ExtractingParser
from crawler.report.formats import FORMATS
from crawler.report.site import Site
from crawler.report.view import View
from crawler.store import progress, record
from crawler.store.connect import reading
from crawler.store.copy import copy_crawl
from crawler.text import BYTE_ORDER_MARK
from crawler.urls import host_of
from crawler.web.jobs import ACTIVE, OPENED, Jobs, Refusal, Stored
from crawler.web.models import JobInfo, NewJob, Sitemap

FormatName = Annotated[str, Query(json_schema_extra={"enum": [*FORMATS]})]
_MOST_DOWN = 3
api = APIRouter(dependencies=[Depends(HTTPBearer(auto_error=False))])


def _jobs(request: Request) -> Jobs:
    jobs: Jobs = request.app.state.jobs
    return jobs


AllJobs = Annotated[Jobs, Depends(_jobs)]


def _job(id: str, jobs: AllJobs) -> Stored:
    return jobs.get(id)


OneJob = Annotated[Stored, Depends(_job)]


def _own_job(job: OneJob) -> Stored:
    if job.id == OPENED:
        raise Refusal(409, "this crawl was opened with --db, and can only be looked at")
    return job


OwnJob = Annotated[Stored, Depends(_own_job)]


def _info(jobs: Jobs, job: Stored) -> JobInfo:
    info = JobInfo(**job.model_dump(), is_own=job.id != OPENED)
    # A crawl that has not begun has no database.
    with suppress(DatabaseError), reading(jobs.database(job)) as db:
        seconds, timing = record.read_timing(db)
        info.counts = progress.counts(db)._asdict()
        info.pages_per_second = timing.pages_per_second(seconds)
        info.down = [f"{host.host} ({host.error})" for host in progress.down_hosts(db, _MOST_DOWN)]
    return info


def database_of(jobs: Jobs, job: Stored) -> str:
    if not _info(jobs, job).counts:
        raise Refusal(409, "this crawl has no results")
    return jobs.database(job)


def _add(request: Request, url: str, values: dict[str, Any]) -> Stored:
    if is_folder(url.strip()):
        raise Refusal(422, "url should be an http or https URL")
    settings = build_settings(values | {"start_urls": [url]})
    ExtractingParser(settings.extract)
    Items(settings.items)
    if request.app.state.public_only and is_on_private_network(settings.start_urls[0]):
        raise Refusal(403, "this server does not crawl private addresses; see --allow-private")
    return _jobs(request).add(settings.start_urls[0], values)


def _sitemap(jobs: Jobs, job: Stored) -> Response:
    with reading(database_of(jobs, job)) as db:
        site = Site(db)
    found = [
        {
            "url": node.entry.url,
            "title": node.entry.title,
            "status": node.entry.status,
            "depth": node.entry.depth,
            "parent": node.parent and node.parent.entry.url,
            "broken": node.fault,
            "redirects_to": node.entry.location,
            "links": [target.entry.url for target in site.links_of(node)],
        }
        for node in View(site).walk()
    ]
    return JSONResponse({"id": job.id, "url": job.url, "state": job.state, "pages": found})


@api.post("/crawl", response_model=Sitemap)
async def crawl(
    request: Request,
    jobs: AllJobs,
    url: str,
    max_depth: Annotated[int | None, Query(alias="max-depth", ge=0)] = None,
    max_pages: Annotated[int | None, Query(alias="max-pages", ge=1)] = None,
) -> Response:
    """Crawl a site, wait for the end, and answer with its sitemap."""
    if unknown := set(request.query_params) - {"url", "max-depth", "max-pages"}:
        raise Refusal(422, f"unknown parameter {min(unknown)}; use url, max-depth and max-pages")
    job = await asyncio.to_thread(
        _add, request, url, {"max_depth": max_depth, "max_pages": max_pages}
    )
    while job.state in ACTIVE:
        if await request.is_disconnected():
            await asyncio.to_thread(jobs.stop, job)
        await asyncio.sleep(0.03)
    if job.error:
        raise Refusal(502, job.error)
    return await asyncio.to_thread(_sitemap, jobs, job)


@api.post("/jobs", status_code=201)
def start_job(request: Request, jobs: AllJobs, new: Annotated[NewJob, Body()]) -> JobInfo:  # type: ignore[valid-type]
    """Start a crawl, or queue it if too many are running."""
    values = new.model_dump(exclude_unset=True)  # type: ignore[attr-defined]
    return _info(jobs, _add(request, values.pop("url"), values))


@api.get("/jobs")
def list_jobs(jobs: AllJobs, limit: Annotated[int, Query(ge=1, le=10_000)] = 50) -> list[JobInfo]:
    """The crawls, newest first."""
    return [_info(jobs, job) for job in [jobs.opened(), *jobs.all()[:limit]] if job]


@api.get("/jobs/{id}")
def job_progress(jobs: AllJobs, job: OneJob) -> JobInfo:
    """A crawl's state and progress."""
    return _info(jobs, job)


@api.post("/jobs/{id}/stop")
def stop_job(jobs: AllJobs, job: OwnJob) -> JobInfo:
    """Stop a crawl. Nothing is lost."""
    jobs.stop(job)
    return _info(jobs, job)


@api.post("/jobs/{id}/resume")
def resume_job(jobs: AllJobs, job: OwnJob) -> JobInfo:
    """Go on with a crawl that was stopped or has failed."""
    jobs.resume(job)
    return _info(jobs, job)


@api.post("/jobs/{id}/refresh")
def refresh_job(jobs: AllJobs, job: OwnJob) -> JobInfo:
    """Crawl a finished site again, to see what has changed."""
    jobs.refresh(job)
    return _info(jobs, job)


@api.delete("/jobs/{id}", status_code=204)
def delete_job(jobs: AllJobs, job: OwnJob) -> None:
    """Stop a crawl and delete its database."""
    jobs.delete(job)


@api.get("/jobs/{id}/sitemap", response_model=Sitemap)
def job_sitemap(jobs: AllJobs, job: OneJob) -> Response:
    """The pages found so far."""
    return _sitemap(jobs, job)


@api.get("/jobs/{id}/search")
def search_text(
    jobs: AllJobs, job: OneJob, words: str, limit: Annotated[int, Query(ge=1, le=1000)] = 10
) -> Response:
    """The pages whose main text has these words, as `crawler search --json` gives them."""
    hits = Result(database_of(jobs, job)).search(words, limit)
    return JSONResponse([hit._asdict() for hit in hits])


def _in_blocks(pieces: Iterator[str]) -> Iterator[str]:
    """Each step of a streamed answer costs a trip to another thread."""
    while block := list(islice(pieces, 200)):
        yield "".join(block)


@api.get("/jobs/{id}/report", response_class=StreamingResponse)
def download_report(
    jobs: AllJobs, job: OneJob, format: FormatName = "html", table: str = "pages"
) -> Response:
    """Download a report, as `crawler report` writes it. A folder of files comes as a ZIP."""
    result = Result(database_of(jobs, job))
    if format in FORMATS and FORMATS[format].writes_output:
        return _written_report(result, job, format)
    blocks = _in_blocks(result.report_pieces(format, table=table))
    # The first step is taken here, where an error can still become a status.
    content = chain([BYTE_ORDER_MARK if format == "csv" else "", next(blocks, "")], blocks)
    kind = FORMATS[format]
    name = _file_name(job, table if "table" in kind.options else format, kind.extension)
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return StreamingResponse(content, headers=headers, media_type=kind.media_type)


@api.get("/jobs/{id}/database", response_class=FileResponse)
def download_database(jobs: AllJobs, job: OneJob) -> Response:
    """Download a consistent copy of the crawl's SQLite database."""
    beside = None if job.id == OPENED else Path(jobs.database(job)).parent
    folder = tempfile.TemporaryDirectory(dir=beside, ignore_cleanup_errors=True)
    copy = Path(folder.name, "crawl.db")
    copy_crawl(database_of(jobs, job), str(copy))
    return _temporary_file(copy, folder, _file_name(job, "crawl", "db"), "application/vnd.sqlite3")


def _written_report(result: Result, job: Stored, format: str) -> Response:
    kind = FORMATS[format]
    folder = tempfile.TemporaryDirectory()
    path = Path(folder.name, _file_name(job, format, kind.extension))
    result.save_report(format, path)
    if path.is_file():
        return _temporary_file(path, folder, path.name, kind.media_type)
    packed = Path(shutil.make_archive(str(path), "zip", path))
    return _temporary_file(packed, folder, _file_name(job, format, "zip"), "application/zip")


def _file_name(job: Stored, what: str, extension: str) -> str:
    site = Path(job.url).name if is_folder(job.url) else host_of(job.url)
    name = f"{site}-{'report' if what == 'html' else what}"
    return f"{re.sub(r'[^A-Za-z0-9.-]+', '_', name)}.{extension}"


def _temporary_file(
    path: Path, folder: tempfile.TemporaryDirectory[str], name: str, media_type: str
) -> Response:
    cleanup = BackgroundTask(folder.cleanup)
    return FileResponse(path, media_type=media_type, filename=name, background=cleanup)
