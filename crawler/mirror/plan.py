"""Which document of a mirror belongs at which path."""

import hashlib
from collections.abc import Mapping
from typing import NamedTuple

from crawler.file_names import assign_names
from crawler.links import from_the_end
from crawler.mirror.disk import Disk
from crawler.model import Saved
from crawler.store import files
from crawler.store.database import Database
from crawler.store.files import Written


class Order(NamedTuple):
    """A stored page to write out."""

    page_id: int
    path: str
    # The digest of the file that is there now.
    in_place: str | None


class Plan:
    """The folder as it should be: the document at each path, and the path for each URL."""

    def __init__(self, db: Database, disk: Disk, convert: bool) -> None:
        documents = sorted(files.saved(db), key=lambda each: each.url)
        names = assign_names(documents, disk.is_foreign)
        self.pages = {names[each.id]: each for each in documents}
        self._hashes = {each.id: each.content_hash for each in documents}
        self.paths = {each.url: names[each.id] for each in documents}
        hops = files.redirect_hops(db)
        for url in from_the_end({url: target for url, (target, _) in hops.items()}):
            target, fragment = hops[url]
            if path := self.paths.get(target):
                # The fragment of the last redirect that has one counts.
                self.paths[url] = f"{path}\0{fragment}" if fragment and "\0" not in path else path
        links = repr(sorted(self.paths.items())).encode()
        self._links_digest = hashlib.sha256(links).hexdigest()[:16] if convert else ""

    def recipe(self, page: Saved) -> str:
        """All that a file's content depends on."""
        return page.content_hash + (self._links_digest if page.is_stored else "")

    def has_content_of(self, file: Written) -> bool:
        """Whether the document that a file was made from has a place, under whatever name."""
        content_hash = self._hashes.get(file.page_id)
        return content_hash is not None and file.recipe.startswith(content_hash)

    def outdated_pages(self, found: Mapping[str, Written | None]) -> list[Order]:
        """The stored pages whose files are missing, or were made from something else."""
        orders = []
        for path, page in sorted(self.pages.items()):
            file = found.get(path)
            if page.is_stored and not (file and file.recipe == self.recipe(page)):
                orders.append(Order(page.id, path, file.digest if file else None))
        return orders
