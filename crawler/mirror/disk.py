"""The mirror's folder, and which of the files in it are the mirror's own."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from crawler.store.files import Written


class Disk:
    """A file is ours if its content is one that was recorded for its path before it was written."""

    def __init__(self, root: Path, written: Iterable[Written]) -> None:
        self.root = root
        self.records: dict[str, dict[str, Written]] = defaultdict(dict)
        for file in written:
            self.records[file.path][file.digest] = file
        self._usable_directories: set[str] = set()
        self._listings: dict[str, set[str]] = {}

    def exists(self, path: str) -> bool:
        return os.path.lexists(f"{self.root}/{path}")

    def digest(self, path: str) -> str | None:
        try:
            descriptor = os.open(f"{self.root}/{path}", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            with os.fdopen(descriptor, "rb", buffering=0) as file:
                digest = hashlib.sha256()
                while chunk := file.read(1 << 20):
                    digest.update(chunk)
        except OSError:
            return None
        return digest.hexdigest()

    def ours(self, path: str) -> Written | None:
        return self.records[path].get(self.digest(path) or "") if path in self.records else None

    def is_foreign(self, path: str) -> bool:
        """Whether something that the mirror never wrote has this very name."""
        if path in self.records or not self.exists(path):
            return False
        # Where case is ignored, the name may also lead to one of our own files.
        directory, _, name = f"{self.root}/{path}".rpartition("/")
        if directory not in self._listings:
            self._listings[directory] = {entry.name for entry in Path(directory).iterdir()}
        return name in self._listings[directory]

    def may_replace(self, path: str) -> bool:
        if not self.exists(path):
            return True
        # A power cut can leave a file empty.
        emptied = path in self.records and not (self.root / path).lstat().st_size
        return emptied or bool(self.ours(path))

    def make_room(self, path: str) -> bool:
        """Create the file's directory. False if a file or a symbolic link is in the way."""
        directory = path.rpartition("/")[0]
        if directory and directory not in self._usable_directories:
            if not self.make_room(directory):
                return False
            place = self.root / directory
            with suppress(FileExistsError):
                place.mkdir()
            if place.is_symlink() or not place.is_dir():
                return False
            self._usable_directories.add(directory)
        return True

    def prune(self, path: str) -> None:
        """Remove the directories that a file's removal left empty."""
        self._usable_directories.clear()
        with suppress(OSError):
            for directory in Path(path).parents[:-1]:
                (self.root / directory).rmdir()
