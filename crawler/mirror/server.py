"""Serves a mirror on loopback at the site's own paths, for copies that do not work from file://."""

import posixpath
from functools import partial
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import quote, unquote

from crawler.errors import CrawlerError
from crawler.file_names import natural_name
from crawler.mirror.disk import Disk
from crawler.mirror.plan import Plan
from crawler.store import files, queries, record
from crawler.store.connect import reading
from crawler.urls import hostname_of, label

_OWN_NAMES = ("127.0.0.1", "localhost")
_WAITING_CONNECTIONS = 128


class _Copy(NamedTuple):
    """What there is to serve. A file is named by its path below `root`."""

    root: Path
    # The folder of the main host.
    home: str
    # For each path and query of the site, its file.
    by_target: dict[str, str]
    files: set[str]
    start: str


def _read_copy(folder: Path) -> _Copy:
    with reading(str(folder / "crawl.db")) as db:
        if not record.read(db).mirror:
            raise CrawlerError(f"{folder} is no mirror; `crawler mirror URL DIR` makes one")
        origin = queries.main_origin(db)
        plan = Plan(db, Disk(folder, files.written(db)), convert=False)
        starts = [entry.url for entry in queries.start_entries(db) if entry.is_content]
    by_target = {label(url, origin): path.partition("\0")[0] for url, path in plan.paths.items()}
    home = natural_name(origin + "/", None).partition("/")[0]
    start = label(starts[0], origin) if starts else "/"
    return _Copy(folder, home, by_target, set(plan.pages), start)


class _Handler(SimpleHTTPRequestHandler):
    """Gives only the mirror's own files, and so never its database."""

    def __init__(self, copy: _Copy, *arguments: Any) -> None:
        self._copy = copy
        self._file = ""
        super().__init__(*arguments)

    def send_head(self) -> BinaryIO | None:
        copy = self._copy
        # A page from elsewhere could reach this server under a DNS name of its own.
        if hostname_of(self.headers.get("Host", "")) not in _OWN_NAMES:
            self.send_error(HTTPStatus.FORBIDDEN)
            return None
        path = unquote(self.path.partition("?")[0])
        # A script asks by the site's URL, and a converted link by the file's name.
        candidates = [
            copy.by_target.get(self.path),
            copy.home + path,
            path[1:],
            copy.by_target.get(self.path.partition("?")[0]),
        ]
        self._file = next((each for each in candidates if each in copy.files), None) or ""
        own_path = "/" + self._file.removeprefix(f"{copy.home}/")
        if not self._file and path == "/" and copy.start != "/":
            self._redirect(copy.start)
        elif not self._file:
            self.send_error(HTTPStatus.NOT_FOUND)
        elif posixpath.dirname(own_path) != posixpath.dirname(path):
            # Its links are relative to where the file is.
            self._redirect(quote(own_path))
        else:
            return super().send_head()
        return None

    def translate_path(self, path: str) -> str:
        return str(self._copy.root / self._file)

    def _redirect(self, location: str) -> None:
        self.send_response(HTTPStatus.FOUND)
        self.send_header("Location", location)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = _WAITING_CONNECTIONS


def open_server(folder: Path, port: int) -> tuple[ThreadingHTTPServer, str]:
    """The server, which is yet to be run, and the URL of the copy's start page."""
    copy = _read_copy(folder)
    try:
        server = _Server(("127.0.0.1", port), partial(_Handler, copy))
    except OSError as error:
        raise CrawlerError(f"cannot serve on port {port}: {error.strerror}") from None
    return server, f"http://127.0.0.1:{server.server_port}{copy.start}"
