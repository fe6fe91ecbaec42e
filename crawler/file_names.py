"""File names for URLs: portable, inside their folder, and never the same for two documents."""

import hashlib
import mimetypes
import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import lru_cache
from urllib.parse import unquote

from crawler.model import HTML_TYPES, Saved
from crawler.urls import directory_of, host_of, path_of

_LONGEST_NAME = 120
# Leaves room for the mirror's own folder within Windows' 260 characters.
_LONGEST_PATH = 220
_UNPORTABLE = re.compile(
    r'[<>:"/\\|?*\x00-\x1f\x7f-\x9f\u200b-\u200f\u202a-\u202e\u206a-\u206f\ufeff]|[. ]$'
)
_DEVICE = re.compile(
    r"(con|prn|aux|nul|conin\$|conout\$|com[\d¹²³]|lpt[\d¹²³]) *(\.|$)", re.IGNORECASE
)
_TYPES = mimetypes.MimeTypes()
_EXTENSIONS = {
    "text/html": [".html", ".htm"],
    "application/xhtml+xml": [".xhtml", ".html", ".htm"],
    **{f"{kind}/javascript": [".js", ".mjs"] for kind in ("text", "application")},
    "application/x-javascript": [".js", ".mjs"],
    "text/markdown": [".md"],
    "image/webp": [".webp"],
    "image/x-icon": [".ico"],
    **{f"font/{kind}": [f".{kind}"] for kind in ("woff", "woff2", "ttf", "otf")},
}
_PAGE_EXTENSIONS = (".html", ".htm", ".xhtml", ".php", ".asp", ".aspx", ".jsp", ".cgi")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


@lru_cache(maxsize=1024)
def _portable(segment: str) -> str:
    name = _UNPORTABLE.sub("_", unicodedata.normalize("NFC", segment)) or "_"
    if _DEVICE.match(name):
        name = f"_{name}"
    if len(name.encode()) > _LONGEST_NAME:
        name = f"{name.encode()[: _LONGEST_NAME - 9].decode(errors='ignore')}~{_digest(segment)}"
    return name


def _split_extension(name: str, media_type: str | None) -> tuple[str, str]:
    """A browser that opens a file goes by its extension, so that must fit the content."""
    found = re.search(r"(?<=.)\.[A-Za-z0-9]{1,8}$", name, re.DOTALL)
    stem, own = (name[: found.start()], found[0]) if found else (name, "")
    fitting = _EXTENSIONS.get(media_type or "") or _TYPES.guess_all_extensions(media_type or "")
    # Servers use these for whatever they do not know, so the URL's own extension says more.
    vague = media_type in ("application/octet-stream", "text/plain", "text/xml", "application/xml")
    if (
        own.lower() in fitting
        or not fitting
        or (vague and own and own.lower() not in _PAGE_EXTENSIONS)
    ):
        return stem, own
    return name, {"application/xml": ".xml"}.get(media_type or "", fitting[0])


def natural_name(url: str, media_type: str | None, suffix: str = "") -> str:
    host = _portable(host_of(url))
    # The database and the staging folder live beside the hosts.
    if host.startswith(("crawl.db", ".")):
        host = f"_{host}"
    *directories, name = map(unquote, path_of(url).split("/")[1:])
    stem, extension = _split_extension(name or "index", media_type)
    if "?" in url:
        stem += "@" + unquote(url.partition("?")[2])
    path = "/".join([host, *map(_portable, directories), _portable(stem) + suffix + extension])
    if len(path.encode()) > _LONGEST_PATH:
        path = f"{host}/_long/{_portable(stem[:20])}~{_digest(url)}{suffix}{extension}"
    return path


def fold(path: str) -> str:
    """What is left of a name on a file system that ignores case and Unicode form."""
    return path.lower() if path.isascii() else unicodedata.normalize("NFD", path.upper().casefold())


def assign_names(saved: Iterable[Saved], is_foreign: Callable[[str], bool]) -> dict[int, str]:
    """A path for each document. It depends on the set of documents, never on their order.

    Where names clash, the URL that spells the name exactly keeps it, lower case first, and the
    others get a suffix.
    Equal documents that would get one name, such as / and /index.html, share it.
    """
    wishes = [(natural_name(each.url, each.content_type), each) for each in saved]
    wishes.sort(
        key=lambda wish: (
            not wish[1].url.endswith(wish[0].partition("/")[2]),
            wish[1].url.swapcase(),
        )
    )
    directories = set()
    for path in {fold(path).rpartition("/")[0] for path, _ in wishes}:
        while path and path not in directories:
            directories.add(path)
            path = path.rpartition("/")[0]
    owners: dict[str, tuple[str, Saved]] = {}
    names: dict[int, str] = {}

    def try_name(path: str, each: Saved) -> bool:
        if fold(path) in directories or is_foreign(path):
            return False
        kept, owner = owners.setdefault(fold(path), (path, each))
        if owner is each or _is_same(owner, each):
            names[each.id] = kept
        return each.id in names

    for each in [each for path, each in wishes if not try_name(path, each)]:
        salt = each.url
        while not try_name(natural_name(each.url, each.content_type, f"~{_digest(salt)}"), each):
            salt += "~"
    return names


def _is_same(one: Saved, other: Saved) -> bool:
    has_links = one.is_stored or one.content_type in (*HTML_TYPES, "text/css")
    same_place = directory_of(one.url) == directory_of(other.url) or not has_links
    same_content = (one.content_hash, one.content_type) == (other.content_hash, other.content_type)
    return same_place and same_content
