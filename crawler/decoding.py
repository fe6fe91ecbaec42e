"""Undoes a body's content codings, a piece at a time, so that a bomb is never whole in memory.

libcurl could decode too, but it lacks zstd and refuses the wrong labels that browsers ignore.
"""

import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import chain

import brotli  # type: ignore[import-untyped]
import zstandard

from crawler.errors import PageError, Refused

# A body is passed on in pieces of about this many bytes.
CHUNK_SIZE = 256 << 10
_MOST_CODINGS = 5
GZIP_START = b"\x1f\x8b"
_GZIP_FORMAT = 16 + zlib.MAX_WBITS
_BARE_DEFLATE_FORMAT = -zlib.MAX_WBITS
# zstandard cannot limit its output, so it is fed little: this much grows to 4 MB at most.
_ZSTD_SLICE = 128
# The limit for HTTP, from RFC 9659.
_LARGEST_ZSTD_WINDOW = 8 << 20
# Real codings that cannot be undone here. Any other unknown name, such as `utf-8` or `none`, is a
# server's mistake, and the body is taken as it is.
_UNSUPPORTED = frozenset(
    {"aes128gcm", "compress", "dcb", "dcz", "exi", "pack200-gzip", "x-compress"}
    | {"brotli", "bzip2", "lz4", "lzma", "sdch", "snappy", "x-bzip2", "xz"}
)


def decoded(chunks: Iterator[bytes], content_encoding: str) -> Iterator[bytes]:
    """The body as it was before the codings that the header lists."""
    first = next(chunks, b"")
    if not first:
        # An empty body, such as the answer to HEAD, is not encoded whatever its label.
        return
    chunks = chain([first], chunks)
    names = [name.strip() for name in content_encoding.lower().split(",")]
    codings = [name for name in names if name in _DECODERS or name in _UNSUPPORTED]
    if len(codings) > _MOST_CODINGS:
        raise PageError("decode", f"the body has more than {_MOST_CODINGS} content codings")
    for coding in reversed(codings):
        if coding in _UNSUPPORTED:
            raise PageError("decode", f"the content coding {coding} is not supported")
        chunks = _in_full_chunks(_DECODERS[coding](chunks))
    try:
        yield from chunks
    except (zlib.error, brotli.error, zstandard.ZstdError) as error:
        raise PageError("decode", f"the body is not valid {', '.join(codings)}: {error}") from None


def limited(chunks: Iterable[bytes], most: int, setting: str, size: int = 0) -> Iterator[bytes]:
    """Refuses the body once it has more than `most` bytes. `size` is what came before."""
    for chunk in chunks:
        size += len(chunk)
        if size > most:
            raise Refused(setting, f"larger than {most:,} bytes")
        yield chunk


def _in_full_chunks(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Readers tell a body's type from its first chunk, so small pieces are put together."""
    chunk = bytearray()
    for piece in pieces:
        chunk += piece
        if len(chunk) >= CHUNK_SIZE:
            yield bytes(chunk)
            chunk.clear()
    if chunk:
        yield bytes(chunk)


def _cut_short() -> PageError:
    return PageError("connection", "the body is cut short")


def _inflate(data: bytes, chunks: Iterator[bytes], wbits: int) -> Generator[bytes, None, bytes]:
    """Decode one zlib stream that starts with `data`. Returns the bytes that were read past it."""
    stream = zlib.decompressobj(wbits)
    while True:
        piece = stream.decompress(data, CHUNK_SIZE)
        yield piece
        if stream.eof:
            return stream.unused_data
        data = stream.unconsumed_tail
        if not data and not piece:
            data = next(chunks, b"")
            if not data:
                raise _cut_short()


def _gzip(chunks: Iterator[bytes]) -> Iterator[bytes]:
    rest = yield from _inflate(b"", chunks, _GZIP_FORMAT)
    # More members may follow. Anything else after the first is padding, as it is to a browser.
    while True:
        if len(rest) < len(GZIP_START):
            rest += next(chunks, b"")
        if not rest.startswith(GZIP_START):
            return
        rest = yield from _inflate(rest, chunks, _GZIP_FORMAT)


def _deflate(chunks: Iterator[bytes]) -> Iterator[bytes]:
    first = next(chunks, b"")
    wbits = zlib.MAX_WBITS
    try:
        zlib.decompressobj(wbits).decompress(first[:2])
    except zlib.error:
        # Some servers leave out the two bytes of zlib's header.
        wbits = _BARE_DEFLATE_FORMAT
    yield from _inflate(first, chunks, wbits)


def _brotli(chunks: Iterator[bytes]) -> Iterator[bytes]:
    stream = brotli.Decompressor()
    for chunk in chunks:
        piece = stream.process(chunk, output_buffer_limit=CHUNK_SIZE)
        while piece:
            yield piece
            piece = stream.process(b"", output_buffer_limit=CHUNK_SIZE)
    if not stream.is_finished():
        raise _cut_short()


def _zstd(chunks: Iterator[bytes]) -> Iterator[bytes]:
    decompressor = zstandard.ZstdDecompressor(max_window_size=_LARGEST_ZSTD_WINDOW)
    frame = decompressor.decompressobj()
    for chunk in chunks:
        for start in range(0, len(chunk), _ZSTD_SLICE):
            data = chunk[start : start + _ZSTD_SLICE]
            while data:
                if frame.eof:
                    frame = decompressor.decompressobj()
                yield frame.decompress(data)
                data = frame.unused_data
    if not frame.eof:
        raise _cut_short()


_DECODERS: dict[str, Callable[[Iterator[bytes]], Iterator[bytes]]] = {
    "gzip": _gzip,
    "x-gzip": _gzip,
    "deflate": _deflate,
    "br": _brotli,
    "zstd": _zstd,
}
