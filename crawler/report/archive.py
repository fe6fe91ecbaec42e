"""The `warc` and `wacz` reports: a crawl's answers as a web archive."""

import hashlib
import json
import struct
import tempfile
import time
import zipfile
from collections.abc import Iterator
from datetime import UTC, datetime
from http.client import responses
from importlib.metadata import version
from pathlib import Path
from typing import IO, Any

from surt import surt  # type: ignore[import-untyped]
from warcio import StatusAndHeaders, WARCWriter  # type: ignore[import-untyped]

from crawler.errors import CrawlerError, SettingsError
from crawler.files import replacing
from crawler.model import HTML_TYPES, Role
from crawler.payloads import MOST_IN_MEMORY
from crawler.store import archive, progress, queries, record
from crawler.store.archive import Archived
from crawler.store.database import Database
from crawler.text import counted

_SOFTWARE = f"crawler {version('crawler')}"
# A stored body is decoded and whole, so these no longer describe it.
_STALE_HEADERS = ("content-encoding", "transfer-encoding", "content-length", "content-md5")
_WARC_IN_PACKAGE = "data.warc.gz"
# A ZIP "extended timestamp" field with one time, which follows.
_TIME_FIELD_HEAD = struct.pack("<HHB", 0x5455, 5, 1)
_PAGES_HEAD = {"format": "json-pages-1.0", "id": "pages", "title": "All Pages"}


def _checked_output(db: Database, output: Path | None) -> Path:
    if output is None:
        raise SettingsError("an archive is a file; name it with --output")
    incomplete = archive.count_incomplete(db)
    unfetched = progress.skip_reasons(db).get("asset", 0)
    if incomplete or unfetched:
        is_finished = record.read(db).phase == "finished"
        first = "" if is_finished else "`crawler resume` and then "
        missing = counted(incomplete + unfetched, "URL")
        raise CrawlerError(
            f"this crawl has kept too little for an archive: {missing} would be missing. "
            f"{first}`crawler refresh --archive` completes it"
        )
    return output


def _time_of(answer: Archived) -> datetime:
    return datetime.fromtimestamp(answer.fetched_at, UTC)


def _write_records(
    db: Database, file: IO[bytes], name: str, gzip: bool
) -> Iterator[tuple[Archived, dict[str, Any]]]:
    """Gives each answer once it is written, with what an index says of it."""
    writer = WARCWriter(file, gzip=gzip, warc_version="1.1")
    about = {"software": _SOFTWARE, "format": "WARC File Format 1.1"}
    writer.write_record(writer.create_warcinfo_record(name, about))
    for answer in archive.answers(db):
        offset = file.tell()
        with tempfile.SpooledTemporaryFile(MOST_IN_MEMORY) as body:
            for piece in archive.body_pieces(db, answer):
                body.write(piece)
            size = body.tell()
            body.seek(0)
            response = writer.create_warc_record(
                answer.url,
                "response",
                payload=body,
                length=size,
                http_headers=_http_headers(answer, size),
                warc_headers_dict={"WARC-Date": f"{_time_of(answer):%FT%TZ}"},
            )
            writer.write_record(response)
        yield (
            answer,
            {
                "url": answer.url,
                "mime": answer.content_type or "unk",
                "status": str(answer.status),
                "digest": response.rec_headers.get_header("WARC-Payload-Digest"),
                "length": str(file.tell() - offset),
                "offset": str(offset),
                "filename": name,
            },
        )


def _http_headers(answer: Archived, size: int) -> StatusAndHeaders:
    lines = (line.partition(": ") for line in json.loads(answer.response_headers))
    headers = [(name.title(), value) for name, _, value in lines if name not in _STALE_HEADERS]
    status = f"{answer.status} {responses.get(answer.status, 'Unknown')}"
    return StatusAndHeaders(status, [*headers, ("Content-Length", str(size))], "HTTP/1.1")


def warc(db: Database, output: Path | None) -> Iterator[str]:
    """Writes the file, and gives a line that says so."""
    output = _checked_output(db, output)
    with replacing(output) as draft, draft.open("wb") as file:
        count = sum(1 for _ in _write_records(db, file, output.name, output.suffix == ".gz"))
    return iter([f"Wrote {counted(count, 'answer')} to {output}.\n"])


class _Counting:
    """A member of a ZIP file that knows its size and its hash."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._size = 0
        self.hash = hashlib.sha256()

    def write(self, data: bytes) -> int:
        self._size += len(data)
        self.hash.update(data)
        return self._file.write(data)

    def tell(self) -> int:
        return self._size

    def flush(self) -> None:
        pass


def wacz(db: Database, output: Path | None) -> Iterator[str]:
    """WACZ 1.1.1. Writes the file, and gives a line that says so."""
    output = _checked_output(db, output)
    index = []
    pages: list[dict[str, Any]] = [_PAGES_HEAD]
    # Nothing in it is compressed again, so that a replay can read any part in place.
    with replacing(output) as draft, zipfile.ZipFile(draft, "w") as package:
        path = f"archive/{_WARC_IN_PACKAGE}"
        with package.open(_large_member(path), "w", force_zip64=True) as member:
            file: Any = _Counting(member)
            for answer, entry in _write_records(db, file, _WARC_IN_PACKAGE, gzip=True):
                index.append(
                    f"{surt(answer.url)} {_time_of(answer):%Y%m%d%H%M%S} {json.dumps(entry)}\n"
                )
                if _is_page(answer):
                    pages.append(_page_entry(answer))
        resources = [
            _resource(path, file.hash.hexdigest(), file.tell()),
            _add(package, "indexes/index.cdx", "".join(sorted(index))),
            _add(package, "pages/pages.jsonl", "".join(json.dumps(page) + "\n" for page in pages)),
        ]
        manifest = _add(package, "datapackage.json", _manifest(db, resources, pages[1:]))
        digest = {"path": manifest["path"], "hash": manifest["hash"]}
        _add(package, "datapackage-digest.json", json.dumps(digest))
    return iter([f"Wrote {counted(len(index), 'answer')} to {output}.\n"])


def _large_member(path: str) -> zipfile.ZipInfo:
    member = zipfile.ZipInfo(path, time.localtime()[:6])
    # ReplayWeb.page skips a member's ZIP64 header only if the directory lists some extra field.
    member.extra = _TIME_FIELD_HEAD + struct.pack("<L", int(time.time()))
    return member


def _is_page(answer: Archived) -> bool:
    is_html = answer.content_type in HTML_TYPES
    return answer.status == 200 and is_html and bool(answer.roles & Role.PAGE)


def _page_entry(answer: Archived) -> dict[str, Any]:
    id = hashlib.sha256(answer.url.encode()).hexdigest()[:24]
    title = answer.title or answer.url
    return {"id": id, "url": answer.url, "ts": f"{_time_of(answer):%FT%TZ}", "title": title}


def _resource(path: str, digest: str, size: int) -> dict[str, Any]:
    return {"name": Path(path).name, "path": path, "hash": f"sha256:{digest}", "bytes": size}


def _add(package: zipfile.ZipFile, path: str, text: str) -> dict[str, Any]:
    data = text.encode()
    package.writestr(path, data)
    return _resource(path, hashlib.sha256(data).hexdigest(), len(data))


def _manifest(db: Database, resources: list[dict[str, Any]], pages: list[dict[str, Any]]) -> str:
    manifest = {
        "profile": "data-package",
        "wacz_version": "1.1.1",
        "title": queries.main_origin(db),
        "created": f"{datetime.now(UTC):%FT%TZ}",
        "software": _SOFTWARE,
        "resources": resources,
    }
    if pages:
        manifest |= {"mainPageUrl": pages[0]["url"], "mainPageDate": pages[0]["ts"]}
    return json.dumps(manifest, indent=1)
