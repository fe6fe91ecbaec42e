"""The routes that feed the interface, a page at a time. They may change with it."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request

from crawler.web.jobs import ACTIVE, Refusal
from crawler.web.routes import AllJobs, OneJob, database_of
from crawler.web.views import Shown, Views

view_routes = APIRouter(prefix="/jobs/{id}/view", include_in_schema=False)
_MOST_ROWS = 5000


def _views(request: Request) -> Views:
    views: Views = request.app.state.views
    return views


AllViews = Annotated[Views, Depends(_views)]


def _shown(jobs: AllJobs, job: OneJob, views: AllViews) -> Shown:
    return views.kept(database_of(jobs, job))


OneView = Annotated[Shown, Depends(_shown)]


@view_routes.get("/overview")
def overview(jobs: AllJobs, job: OneJob, views: AllViews) -> dict[str, Any]:
    database = database_of(jobs, job)
    shown = views.current(database, job.state in ACTIVE)
    version = f"{shown.version} {shown.is_analysed}"
    is_analysing = views.is_analysing(database)
    return shown.view.overview | {"version": version, "isAnalysing": is_analysing}


@view_routes.get("/list")
def page_of_list(
    shown: OneView,
    name: str,
    offset: Annotated[int, Query(ge=0)] = 0,
    limit: Annotated[int, Query(ge=1, le=_MOST_ROWS)] = 100,
    kind: str = "",
    search: Annotated[str, Query(max_length=5000)] = "",
    sort: str = "",
) -> dict[str, Any]:
    view = shown.view
    items = shown.table.select(kind, search, sort) if name == "urls" else view.lists.get(name, [])
    some = items[offset : offset + limit]
    rows = [view.urls[item] if isinstance(item, int) else item for item in some]
    return {"total": len(items), "rows": rows}


@view_routes.get("/url/{url_id}")
def one_url(shown: OneView, url_id: int) -> dict[str, Any]:
    if url_id not in shown.view.urls:
        raise Refusal(404, "this crawl has no such URL")
    return shown.view.urls[url_id]
