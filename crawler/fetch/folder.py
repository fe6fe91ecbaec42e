"""Answers requests from a built site in a folder."""

import mimetypes
from collections.abc import Iterator
from pathlib import Path

from crawler.decoding import CHUNK_SIZE
from crawler.errors import PageError, Refused
from crawler.fetch.base import Request, Response
from crawler.folder.site import Folder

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


def fetch_from_folder(folder: Folder, request: Request) -> Response:
    try:
        found = folder.look_up(request.url)
        size = found.file.stat().st_size if found and found.file else 0
    except PermissionError:
        return Response(403)
    except FileNotFoundError:
        return Response(404)
    if found is None:
        raise Refused("scope", f"it is outside {folder.address}, where the folder is deployed")
    if found.location:
        return Response(found.status, {"location": found.location})
    if not found.file:
        return Response(found.status)
    headers = {"content-length": str(size)}
    if suffix := found.file.suffix.lower():
        headers["content-type"] = _TYPES.get(suffix, "application/octet-stream")
    return Response(200, headers, _chunks(found.file))
