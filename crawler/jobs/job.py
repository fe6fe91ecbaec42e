"""What the user asks for, and what they hear of it while it runs."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from crawler.store.database import Database


@dataclass
class Job:
    action: Literal["run", "resume", "refresh"]
    # The settings that the user gave. `resume` and `refresh` lay them over the stored ones.
    values: dict[str, Any]
    fresh: bool = False
    # Refuse to go on with a crawl that the database already holds.
    must_be_new: bool = False
    retry_failed: bool = False
    # Take the site's answers as they are, even if it looks broken or seems to turn the crawl away.
    force: bool = False
    # Delete a mirror's stale files.
    prune: bool = False
    # Patterns to add to the stored `exclude`.
    more_excludes: list[str] = field(default_factory=list)
    # URLs to fetch although nothing may link to them.
    listed_urls: list[str] = field(default_factory=list)
    mirror: Literal["converted", "exact"] | None = None

    @property
    def database(self) -> str:
        from crawler.config.load import build_settings

        return build_settings({"database": self.values.get("database")}).database


def mirror_job(values: dict[str, Any], folder: str | Path, convert: bool, prune: bool) -> Job:
    defaults = {"scope": "prefix", "assets": True}
    values = defaults | values | {"database": str(Path(folder, "crawl.db"))}
    return Job("run", values, mirror="converted" if convert else "exact", prune=prune)


@dataclass
class Ending:
    why: Literal["finished", "already finished", "stopped", "out of time", "failed", "undone"]
    # Why it failed, or why a refresh was undone.
    error: str | None = None
    # False if the crawl left no database, or none worth a summary.
    has_results: bool = True
    # For a mirror: the files that it did not overwrite.
    left_alone: list[str] = field(default_factory=list)
    # For a mirror: the files that no page has any more, and those of them that were deleted.
    stale: list[str] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)


class Observer:
    def notice(self, message: str) -> None:
        """Something that the user should know."""

    def begin(self, serial: int) -> None:
        """The database is ready. What this job fetches is in the commits after `serial`."""

    def tick(self, db: "Database") -> None:
        """Called once before the workers start, often while they run, and once after."""
