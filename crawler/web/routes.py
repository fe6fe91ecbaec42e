"""The HTTP API's routes."""

import asyncio
import json
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Depends, Query, Request
from fastapi.responses import FileResponse, JSONResponse, Response, StreamingResponse
from fastapi.security import HTTPBearer
from starlette.background import BackgroundTask

from crawler.api.result import Result
from crawler.config.load import build_settings
from crawler.config.start import is_folder
from crawler.errors import DatabaseError
from crawler.fetch.guard import is_on_private_network
from crawler.parse.extract import ExtractingParser
from crawler.report.formats import FORMATS
from crawler.report.html import tree_data
from crawler.report.site import Site
from crawler.report.view import View
from crawler.store import progress, record
from crawler.store.connect import reading
from crawler.store.copy import copy_crawl
from crawler.web.jobs import ACTIVE, Jobs, Refusal, Stored
from crawler.web.models import JobInfo, NewJob, Sitemap

FormatName = Annotated[str, Query(json_schema_extra={"enum": [*FORMATS]})]
api = APIRouter(dependencies=[Depends(HTTPBearer(auto_error=False))])


def _jobs(request: Request) -> Jobs:
    jobs: Jobs = request.app.state.jobs
    return jobs


AllJobs = Annotated[Jobs, Depends(_jobs)]


def _job(id: str, jobs: AllJobs) -> Stored:
    return jobs.get(id)


OneJob = Annotated[Stored, Depends(_job)]


def _info(jobs: Jobs, job: Stored) -> JobInfo:
    info = JobInfo(**job.model_dump(), counts={}, pages_per_second=0)
    # A crawl that has not begun has no database.
    with suppress(DatabaseError), reading(str(jobs.database(job))) as db:
        seconds, timing = record.read_timing(db)
        info.counts = progress.counts(db)._asdict()
        info.pages_per_second = timing.pages_per_second(seconds)
    return info


def _database(jobs: Jobs, job: Stored) -> str:
    if not _info(jobs, job).counts:
        raise Refusal(409, "this crawl has no results")
    return str(jobs.database(job))


def _add(request: Request, url: str, values: dict[str, Any]) -> Stored:
    if is_folder(url.strip()):
        raise Refusal(422, "url should be an http or https URL")
    settings = build_settings(values | {"start_urls": [url]})
    ExtractingParser(settings.extract)
    if request.app.state.public_only and is_on_private_network(settings.start_urls[0]):
        raise Refusal(403, "this server does not crawl private addresses; see --allow-private")
    return _jobs(request).add(settings.start_urls[0], values)


def _sitemap(jobs: Jobs, job: Stored) -> Response:
    with reading(_database(jobs, job)) as db:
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
    return [_info(jobs, job) for job in jobs.all()[:limit]]


@api.get("/jobs/{id}")
def job_progress(jobs: AllJobs, job: OneJob) -> JobInfo:
    """A crawl's state and progress."""
    return _info(jobs, job)


@api.post("/jobs/{id}/stop")
def stop_job(jobs: AllJobs, job: OneJob) -> JobInfo:
    """Stop a crawl. Nothing is lost."""
    jobs.stop(job)
    return _info(jobs, job)


@api.post("/jobs/{id}/resume")
def resume_job(jobs: AllJobs, job: OneJob) -> JobInfo:
    """Go on with a crawl that was stopped or has failed."""
    jobs.resume(job)
    return _info(jobs, job)


@api.delete("/jobs/{id}", status_code=204)
def delete_job(jobs: AllJobs, job: OneJob) -> None:
    """Stop a crawl and delete its database."""
    jobs.delete(job)


@api.get("/jobs/{id}/sitemap", response_model=Sitemap)
def job_sitemap(jobs: AllJobs, job: OneJob) -> Response:
    """The pages found so far."""
    return _sitemap(jobs, job)


@api.get("/jobs/{id}/tree", include_in_schema=False)
def job_tree(jobs: AllJobs, job: OneJob) -> Response:
    with reading(_database(jobs, job)) as db:
        return Response(json.dumps(tree_data(Site(db))), media_type="application/json")


def _in_blocks(pieces: Iterator[str]) -> Iterator[str]:
    """Each step of a streamed answer costs a trip to another thread."""
    while block := list(islice(pieces, 200)):
        yield "".join(block)


@api.get("/jobs/{id}/report", response_class=StreamingResponse)
def download_report(
    jobs: AllJobs,
    job: OneJob,
    format: FormatName = "html",
    table: Literal["pages", "links"] = "pages",
) -> Response:
    """Download a report, as `crawler report` writes it."""
    blocks = _in_blocks(Result(_database(jobs, job)).report_pieces(format, table=table))
    # The first step is taken here, where an error can still become a status.
    content = chain([next(blocks, "")], blocks)
    kind = FORMATS[format]
    headers = {"Content-Disposition": f'attachment; filename="crawl-{job.id}.{kind.extension}"'}
    return StreamingResponse(content, headers=headers, media_type=kind.media_type)


@api.get("/jobs/{id}/database", response_class=FileResponse)
def download_database(jobs: AllJobs, job: OneJob) -> Response:
    """Download a consistent copy of the crawl's SQLite database."""
    folder = tempfile.TemporaryDirectory(dir=jobs.database(job).parent, ignore_cleanup_errors=True)
    copy = Path(folder.name, "crawl.db")
    copy_crawl(_database(jobs, job), str(copy))
    return FileResponse(
        copy,
        media_type="application/vnd.sqlite3",
        filename=f"crawl-{job.id}.db",
        background=BackgroundTask(folder.cleanup),
    )
