"""Answers requests from a built site in a folder, as a plain static server would."""

import mimetypes
import stat
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from crawler.config.start import INDEX_NAMES
from crawler.errors import PageError
from crawler.fetch.base import CHUNK_SIZE, Request, Response
from crawler.urls import path_of

# Python's own table, not the machine's, so that every machine gives the same crawl.
_TYPES = mimetypes.MimeTypes().types_map[True] | {
    ".xhtml": "application/xhtml+xml",
    ".gz": "application/gzip",
}


def _chunks(path: Path) -> Iterator[bytes]:
    try:
        with path.open("rb") as file:
            while chunk := file.read(CHUNK_SIZE):
                yield chunk
    except OSError as error:
        raise PageError("file", error.strerror or str(error)) from None


class FolderFetcher:
    """Serves the files under one folder, and none outside it."""

    def __init__(self, root: Path) -> None:
        self._root = root.resolve()

    def __call__(self, request: Request) -> Response:
        try:
            return self._answer(request.url)
        except PermissionError:
            return Response(403)
        except (OSError, ValueError, RuntimeError):
            return Response(404)

    def _answer(self, url: str) -> Response:
        name = unquote(path_of(url), errors="surrogateescape")
        path = self._root / name.lstrip("/")
        if name.endswith("/"):
            indexes = (path / index for index in INDEX_NAMES)
            path = next((index for index in indexes if index.exists()), path / INDEX_NAMES[0])
        real = path.resolve()
        if not real.is_relative_to(self._root):
            return Response(404)
        found = real.stat()
        if stat.S_ISDIR(found.st_mode):
            page, mark, query = url.partition("?")
            return Response(301, {"location": f"{page}/{mark}{query}"})
        if not stat.S_ISREG(found.st_mode):
            return Response(404)
        headers = {"content-length": str(found.st_size)}
        if path.suffix:
            headers["content-type"] = _TYPES.get(path.suffix.lower(), "application/octet-stream")
        return Response(200, headers, _chunks(real))
