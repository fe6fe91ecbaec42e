"""Streams a mirror's files to its staging folder, and continues those that were cut off."""

import hashlib
import os
import re
from pathlib import Path

from crawler.decoding import limited
from crawler.errors import CrawlerError, PageError
from crawler.fetch.base import Response
from crawler.files import staged_file

# Smaller files are quicker to fetch again than to keep track of.
_WORTH_CONTINUING = 256 << 10


class Download:
    """Owns one URL's partial file, and the validator that allows it to be continued."""

    def __init__(self, staging: Path, page_id: int, url: str) -> None:
        self._staging, self._page_id = staging, page_id
        self._part = staging / f"{hashlib.sha256(url.encode()).hexdigest()[:32]}.part"
        self._validator = self._part.with_suffix(".validator")
        self._offset = 0

    def range_headers(self) -> dict[str, str]:
        try:
            validator = self._validator.read_text("latin-1")
            # One byte is asked for again, so that the range is never empty.
            self._offset = max(0, self._part.stat().st_size - 1)
        except FileNotFoundError:
            return {}
        if not (validator and self._offset):
            return {}
        ranged = {"Range": f"bytes={self._offset}-", "If-Range": validator}
        return ranged | {"Accept-Encoding": "identity"}

    def discard(self) -> None:
        self._validator.unlink(missing_ok=True)
        self._part.unlink(missing_ok=True)

    def save(self, response: Response, most: int, setting: str) -> tuple[int, str]:
        """The file's size and hash."""
        try:
            size, digest = self._write(response, most, setting)
            self._part.replace(staged_file(self._staging, self._page_id, digest))
            self.discard()
        except OSError as error:
            raise CrawlerError(
                f"cannot write in {self._part.parent}: {error.strerror}. Mend that, then resume"
            ) from None
        return size, digest

    def _write(self, response: Response, most: int, setting: str) -> tuple[int, str]:
        total = self._check_range(response) if response.status == 206 else self._restart(response)
        with self._part.open("a+b") as file:
            file.truncate(self._offset)
            file.seek(0)
            digest = hashlib.file_digest(file, "sha256") if self._offset else hashlib.sha256()
            for chunk in limited(response.chunks, most, setting, self._offset):
                file.write(chunk)
                digest.update(chunk)
            size = file.seek(0, os.SEEK_END)
        if total is not None and size != total:
            raise PageError("connection", f"got {size:,} of {total:,} bytes")
        return size, digest.hexdigest()

    def _check_range(self, response: Response) -> int:
        given = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers.get("content-range", ""))
        if not given or int(given[1]) != self._offset or "content-encoding" in response.headers:
            self.discard()
            raise PageError("connection", "the server sent another range than was asked for")
        return int(given[2])

    def _restart(self, response: Response) -> int | None:
        self.discard()
        self._offset = 0
        etag = response.headers.get("etag", "W/")
        validator = response.headers.get("last-modified") if etag.startswith("W/") else etag
        if validator and (response.length or 0) >= _WORTH_CONTINUING:
            self._validator.write_text(validator, "latin-1")
        return response.length
