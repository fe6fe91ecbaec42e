"""Puts the server together: routes, pages, access rules and the crawls."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, Response

from crawler.errors import CrawlerError, SettingsError
from crawler.web.access import Access
from crawler.web.gate import Gate
from crawler.web.jobs import Jobs, Refusal
from crawler.web.pages import pages
from crawler.web.routes import api
from crawler.web.view_routes import view_routes
from crawler.web.views import Views


def create_app(
    folder: Path, access: Access, max_jobs: int, public_only: bool, opened: str | None
) -> FastAPI:
    jobs = Jobs(folder, max_jobs, {"allow_private": False} if public_only else {}, opened)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        jobs.open()
        yield
        await asyncio.to_thread(jobs.close)

    def explain(_: Request, error: Exception) -> Response:
        status = getattr(error, "status", 422 if isinstance(error, SettingsError) else 409)
        return JSONResponse({"detail": str(error)}, status)

    # FastAPI's own documentation pages load from a CDN.
    app = FastAPI(title="crawler", lifespan=lifespan, docs_url=None, redoc_url=None)
    app.state.jobs, app.state.public_only = jobs, public_only
    app.state.views = Views()
    app.include_router(api)
    app.include_router(view_routes)
    app.include_router(pages)
    app.add_exception_handler(Refusal, explain)
    app.add_exception_handler(CrawlerError, explain)
    app.add_middleware(Gate, access=access)
    return app
