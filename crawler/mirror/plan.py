"""Which document of a mirror belongs at which path."""

import hashlib

from crawler.config.model import Settings
from crawler.mirror.disk import Disk
from crawler.mirror.names import Saved, assign_names
from crawler.store import files
from crawler.store.database import Database


class Plan:
    def __init__(self, db: Database, disk: Disk, settings: Settings, convert: bool) -> None:
        rows = files.saved(db)
        documents = sorted((Saved(*row[:4]) for row in rows), key=lambda each: each.url)
        names = assign_names(documents, disk.is_foreign)
        self.stored = {row[0] for row in rows if row[4]}
        self.pages = {names[each.id]: each for each in documents}
        self.paths = {each.url: names[each.id] for each in documents}
        hops = files.redirect_hops(db)
        for url in hops:
            final, fragment = url, None
            for _ in range(settings.max_redirects + 1):
                if final in hops:
                    final, own = hops[final]
                    fragment = own or fragment
            if final not in hops and final in self.paths:
                self.paths[url] = self.paths[final] + (f"\0{fragment}" if fragment else "")
        links = repr(sorted(self.paths.items())).encode()
        self._links_digest = hashlib.sha256(links).hexdigest()[:16] if convert else ""

    def recipe(self, page: Saved) -> str:
        """All that a file's content depends on."""
        return page.content_hash + (self._links_digest if page.id in self.stored else "")
