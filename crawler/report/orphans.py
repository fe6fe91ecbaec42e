"""The pages that no link leads to: those of a sitemap, and the files of a folder."""

from collections.abc import Collection

from crawler.folder.site import ERROR_PAGE, Folder
from crawler.model import Role
from crawler.report.site import Site
from crawler.store.database import Database
from crawler.store.queries import Entry


def find_orphans(db: Database, folder: Folder | None, entries: Collection[Entry]) -> list[str]:
    orphans = set()
    if any(entry.roles & Role.SITEMAP for entry in entries):
        orphans = {node.entry.url for node in Site(db).pages if node.orphan}
    if folder:
        queued = (entry.url for entry in entries if entry.is_from_folder)
        orphans.update(filter(folder.file_for, queued))
        orphans.update(folder.pages_besides(entry.url for entry in entries))
        # The host shows these for missing pages, in each directory that has one.
        orphans = {url for url in orphans if not url.endswith(f"/{ERROR_PAGE}")}
    return sorted(orphans)
