"""Files on the user's disk: lists that they wrote, results, and a mirror's staging folder."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from crawler.errors import CrawlerError, SettingsError

_LARGEST_LIST = 256 << 20


def staging_folder(database: Path) -> Path:
    """Where a mirror's files wait until they have a name."""
    return database.resolve().parent / ".crawler-incoming"


def staged_file(staging: Path, page_id: int, digest: str) -> Path:
    return staging / f"{page_id}-{digest}"


def read_text(path: str | Path) -> str:
    """A text file in whatever encoding it was saved."""
    from w3lib.encoding import html_to_unicode

    try:
        with Path(path).open("rb") as file:
            content = file.read(_LARGEST_LIST + 1)
    except OSError as error:
        raise SettingsError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > _LARGEST_LIST:
        raise SettingsError(f"{path} is larger than 256 MB")
    return html_to_unicode(None, content)[1]


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CrawlerError(f"cannot make the folder {folder}: {error.strerror}") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives the path to write to. The file takes its place only once it is whole."""
    # A device or a pipe, such as /dev/stdout, cannot be replaced.
    in_place = path.exists() and not path.is_file()
    final = path if in_place else path.resolve()
    draft = path if in_place else final.with_name(f".{final.name}.{os.getpid()}.tmp")
    try:
        try:
            yield draft
            if not in_place:
                draft.replace(final)
        finally:
            if not in_place:
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise CrawlerError(f"cannot write {path}: {error.strerror}") from None


def write_atomically(path: Path, pieces: Iterable[str]) -> None:
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        file.writelines(pieces)
