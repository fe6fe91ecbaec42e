"""A response body on its way in: counted, hashed and compressed as the parser reads it."""

import hashlib
import threading
from collections.abc import Iterable, Iterator

import zstandard


class Body:
    """Owns the size, the hash and the kept copy of one body, as its chunks pass through."""

    def __init__(self, chunks: Iterable[bytes], keep: bool) -> None:
        self.size = 0
        self._hash = hashlib.sha256()
        self._kept: list[bytes] | None = [] if keep else None
        self._packer: zstandard.ZstdCompressionObj | None = None
        self.chunks = self._read(chunks)

    def _read(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            self.size += len(chunk)
            self._hash.update(chunk)
            if self._kept is not None:
                self._keep(self._kept, chunk)
            yield chunk

    def _keep(self, kept: list[bytes], chunk: bytes) -> None:
        kept.append(self._packer.compress(chunk) if self._packer else chunk)
        # A large body is compressed as it comes, so that it is never whole in memory.
        if not self._packer and self.size > 1 << 20:
            self._packer = zstandard.ZstdCompressor(1).compressobj()
            kept[:] = [self._packer.compress(b"".join(kept))]

    def finish(self) -> str:
        """Read what the parser left. Returns the body's hash."""
        for _ in self.chunks:
            pass
        return self._hash.hexdigest()

    def compressed(self) -> bytes | None:
        if self._kept is None:
            return None
        if self._packer:
            return b"".join([*self._kept, self._packer.flush()])
        with _compressor_lock:
            return _compressor.compress(b"".join(self._kept))


# One for all threads: each would hold a megabyte of its own.
_compressor = zstandard.ZstdCompressor(1)
_compressor_lock = threading.Lock()
