"""What the HTTP API takes and gives."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, create_model

from crawler.config.model import Settings, Trait, settings_with
from crawler.web.jobs import State


class _WithUrl(BaseModel):
    model_config = ConfigDict(extra="forbid")

    url: str = Field(description="an http or https URL", max_length=4096)


_fields: dict[str, Any] = {
    name: (field.annotation, field)
    for name, field in Settings.model_fields.items()
    if name in settings_with(Trait.WEB)
}
NewJob = create_model("NewJob", __base__=_WithUrl, **_fields)


class JobInfo(BaseModel):
    id: str
    url: str
    settings: dict[str, Any]
    created_at: float
    state: State
    error: str | None
    is_own: bool = Field(description="false for the crawl that `serve --db` has opened")
    counts: dict[str, int] = Field(default={}, description="URLs by state")
    pages_per_second: float = 0
    down: list[str] = Field(default=[], description="hosts that have stopped answering")


class SitemapPage(BaseModel):
    url: str
    title: str | None
    status: int | None
    depth: int
    parent: str | None = Field(description="the page above it in the site tree")
    broken: str | None = Field(description="what is wrong with it, if anything")
    redirects_to: str | None
    links: list[str]


class Sitemap(BaseModel):
    id: str = Field(description="the crawl's id in the job API")
    url: str
    state: State
    pages: list[SitemapPage] = Field(description="each page before those under it")
