"""A body that waits for its parser or for the database. A large one waits in a temporary file."""

import hashlib
import tempfile
from collections.abc import Iterable, Iterator

from crawler.errors import CrawlerError

_PIECE = 1 << 20
MOST_IN_MEMORY = 256 << 10


class Payload:
    """Owns the bytes, until it is dropped."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._file = tempfile.SpooledTemporaryFile(MOST_IN_MEMORY)  # noqa: SIM115
        digest = hashlib.sha256()
        for chunk in chunks:
            digest.update(chunk)
            try:
                self._file.write(chunk)
            except OSError as error:
                raise CrawlerError(
                    f"cannot write in {tempfile.gettempdir()}: {error.strerror}. "
                    "Mend that, or set TMPDIR, then resume"
                ) from None
        self.size = self._file.tell()
        self.hash = digest.hexdigest()

    def pieces(self) -> Iterator[bytes]:
        self._file.seek(0)
        return iter(lambda: self._file.read(_PIECE), b"")

    def __del__(self) -> None:
        self._file.close()
