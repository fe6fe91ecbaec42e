"""Makes the mirror's folder match its database.

Workers only put originals in the database or the staging folder. Here they get their names. A
file's digest is committed before the file is moved into place, so after a kill at any point the
mirror still knows which files are its own.
"""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from crawler.config.model import Settings
from crawler.errors import CrawlerError
from crawler.file_names import natural_name
from crawler.files import staged_file, staging_folder
from crawler.mirror.convert import Converter
from crawler.mirror.disk import Disk
from crawler.mirror.plan import Order, Plan
from crawler.mirror.render import Renderer, rendering
from crawler.store import files, lifecycle, queries, record
from crawler.store.connect import connect
from crawler.store.database import Database
from crawler.store.files import Written

# Commits' worth of pages to save at a time, so that the supervisor stays responsive.
_COMMITS_AT_ONCE = 10


@dataclass
class Leftovers:
    """The paths in which the folder differs from the database, or did."""

    # Something that the mirror did not write is in the way.
    left_alone: list[str] = field(default_factory=list)
    # No page has them any more. They are deleted only when the user asks for it.
    stale: list[str] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)


class Mirror:
    """Owns the files in a mirror's folder while a job runs."""

    def __init__(self, settings: Settings, convert: bool, prune: bool) -> None:
        self._settings = settings
        self._convert = convert
        self._prune = prune
        self._staging = staging_folder(Path(settings.database))
        self._disk = Disk(self._staging.parent, ())
        self._serial = 0
        self._placed: set[int] = set()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise CrawlerError(
                f"cannot write in {self._disk.root}: {error.strerror}. Mend that, then run it again"
            ) from None

    def _connect(self) -> Database:
        db = connect(self._settings.database)
        db.prepare_for_crawling()
        return db

    def open(self, db: Database) -> None:
        """Have the files fetched again that were deleted and are not in the database."""
        written = files.written(db)
        self._disk = disk = Disk(self._disk.root, written)
        self._serial = record.read(db).serial
        self._placed = {file.page_id for file in written}
        # Any copy will do: equal content is copied from there.
        present = {file.digest for file in written if disk.exists(file.path)}
        downloads = [each for each in files.saved(db) if not each.is_stored]
        missing = [
            each.id
            for each in downloads
            if each.content_hash not in present
            and not staged_file(self._staging, each.id, each.content_hash).exists()
        ]
        with self._explained():
            self._staging.mkdir(exist_ok=True)
        with db.write():
            lifecycle.fetch_again(db, missing)

    def save_new(self, db: Database) -> None:
        """Put what has just arrived under its natural name, if that is free."""
        disk = self._disk
        last = min(record.read(db).serial, self._serial + _COMMITS_AT_ONCE)
        new: dict[str, Written] = {}
        digests_to_write: dict[int, str] = {}
        with self._explained():
            for each in files.saved_in_commits(db, self._serial + 1, last):
                path = natural_name(each.url, each.content_type)
                taken = each.id in self._placed or path in new or disk.exists(path)
                if not taken and disk.make_room(path):
                    new[path] = Written(path, each.content_hash, each.id, each.content_hash)
                    if each.is_stored:
                        digests_to_write[each.id] = each.content_hash
            for id, body in queries.bodies(db, list(digests_to_write)):
                staged_file(self._staging, id, digests_to_write[id]).write_bytes(body)
            self._publish(db, list(new.values()), replace=False)
        self._serial = last

    def _publish(self, db: Database, new: list[Written], replace: bool) -> list[str]:
        """Returns the paths at which something else is in the way."""
        disk, blocked = self._disk, []
        if new:
            # While workers run, the lock may be with a frozen one that only this process can end.
            with db.write(patience=None if replace else 0.1):
                files.add(db, new)
        for file in new:
            staged = staged_file(self._staging, file.page_id, file.digest)
            if staged.exists():
                free = disk.may_replace(file.path) if replace else not disk.exists(file.path)
                if free and disk.make_room(file.path):
                    staged.replace(f"{disk.root}/{file.path}")
                else:
                    blocked.append(file.path)
            disk.records[file.path][file.digest] = file
        return blocked

    def discard_downloads(self) -> None:
        shutil.rmtree(self._staging, ignore_errors=True)

    def complete(
        self, is_whole: bool, notice: Callable[[str], None], abandon: Callable[[], bool]
    ) -> Leftovers:
        """Give every file its final name and convert its links."""
        leftovers = Leftovers()
        with self._explained():
            with self._connect() as db:
                plan = Plan(db, self._disk, self._convert)
                found = {path: self._disk.ours(path) for path in list(self._disk.records)}
                downloads = self._stage_downloads(plan, found)
                self._clear_unwanted(plan, found, leftovers, self._prune and is_whole)
                blocked = self._publish(db, downloads, replace=True)
            orders = plan.outdated_pages(found)
            if len(orders) > 1000:
                how = " with converted links" if self._convert else ""
                notice(f"Writing {len(orders):,} pages{how}.")
            leftovers.left_alone = sorted(blocked + self._place_pages(plan, orders, abandon))
            if not abandon():
                with self._connect() as db:
                    self._forget_replaced(db, plan, set(leftovers.stale))
                if is_whole:
                    self.discard_downloads()
                with suppress(OSError):
                    self._staging.rmdir()
        return leftovers

    def _place_pages(
        self, plan: Plan, orders: list[Order], abandon: Callable[[], bool]
    ) -> list[str]:
        settings, blocked = self._settings, []
        converter = Converter(plan.paths, settings.ignore_params) if self._convert else None
        renderer = Renderer(settings.database, self._staging, converter)
        with rendering(renderer, orders, settings.worker_count) as batches, self._connect() as db:
            for batch in batches:
                new = [
                    Written(order.path, digest, order.page_id, plan.recipe(plan.pages[order.path]))
                    for order, digest in batch
                ]
                blocked += self._publish(db, new, replace=True)
                if abandon():
                    break
        return blocked

    def _stage_downloads(self, plan: Plan, found: dict[str, Written | None]) -> list[Written]:
        """The downloads that are not yet at their names, each ready in the staging folder."""
        disk = self._disk
        by_digest = {file.digest: path for path, file in found.items() if file}
        new = []
        for path, page in plan.pages.items():
            in_place = (file := found.get(path)) and file.digest == page.content_hash
            if not page.is_stored and not in_place:
                staged = staged_file(self._staging, page.id, page.content_hash)
                if not staged.exists() and (source := by_digest.get(page.content_hash)):
                    shutil.copyfile(disk.root / source, draft := staged.with_suffix(".copy"))
                    draft.replace(staged)
                if staged.exists():
                    new.append(Written(path, page.content_hash, page.id, page.content_hash))
        return new

    def _clear_unwanted(
        self, plan: Plan, found: dict[str, Written | None], leftovers: Leftovers, prune: bool
    ) -> None:
        for path, file in sorted(found.items()):
            if not file or path in plan.pages:
                continue
            is_renamed = plan.has_content_of(file)
            if is_renamed or prune:
                (self._disk.root / path).unlink(missing_ok=True)
                self._disk.prune(path)
            if not is_renamed:
                (leftovers.deleted if prune else leftovers.stale).append(path)

    def _forget_replaced(self, db: Database, plan: Plan, stale: set[str]) -> None:
        replaced = []
        for path, versions in self._disk.records.items():
            # A stale file stays on record, so that a later --prune knows it for the mirror's own.
            if path in stale:
                continue
            wanted = plan.recipe(plan.pages[path]) if path in plan.pages else None
            # An old version stays on record until its successor is, as it may still be there.
            if wanted is None or any(file.recipe == wanted for file in versions.values()):
                replaced += [file for file in versions.values() if file.recipe != wanted]
        with db.write():
            files.forget(db, replaced)
