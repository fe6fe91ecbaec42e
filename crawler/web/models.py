"""What the HTTP API takes and gives."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, create_model

from crawler.config.model import Settings
from crawler.web.jobs import State

# None of these can name a folder, a file, a plugin or an environment variable.
_OPEN_SETTINGS = (
    *("scope", "include", "exclude", "ignore_params", "max_depth", "max_pages", "max_time"),
    *("max_pages_per_host", "robots", "sitemaps", "obey_nofollow", "assets", "external"),
    *("connections", "delay", "timeout", "attempts", "user_agent", "extract"),
)


class _WithUrl(BaseModel):
    model_config = ConfigDict(extra="forbid")

    url: str = Field(description="an http or https URL", max_length=4096)


_fields: dict[str, Any] = {
    name: (Settings.model_fields[name].annotation, Settings.model_fields[name])
    for name in _OPEN_SETTINGS
}
NewJob = create_model("NewJob", __base__=_WithUrl, **_fields)


class JobInfo(BaseModel):
    id: str
    url: str
    settings: dict[str, Any]
    created_at: float
    state: State
    error: str | None
    counts: dict[str, int] = Field(description="URLs by state")
    pages_per_second: float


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
