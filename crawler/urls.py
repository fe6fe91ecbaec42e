"""URLs as the WHATWG URL Standard resolves them. Everything else takes them in this form."""

import re
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from typing import TYPE_CHECKING
from urllib.parse import unquote

from ada_url import join_url

if TYPE_CHECKING:
    from publicsuffixlist import PublicSuffixList

# Longer URLs are kept only as far as this, which is past any allowed max_url_length.
LONGEST_KEPT = 40_000
_PATH_PARAMETER = re.compile(r";([^;/=]+)=[^;/]*")
# Browsers take backslashes for slashes, need none after a scheme, and drop tabs and line breaks.
_USER_INFO = re.compile(
    r"((?:\b(?:https?|ftp):|[/\\]\s*[/\\])[/\\\s]*+)[^/\\?#]{0,2000}@", re.IGNORECASE
)


def origin_of(url: str) -> str:
    return url[: url.index("/", 8)]


def host_of(url: str) -> str:
    """The host name, with the port unless it is the scheme's default."""
    return url.split("/", 3)[2]


def hostname_of(host: str) -> str:
    return host if host.endswith("]") else host.rsplit(":", 1)[0]


def target_of(url: str) -> str:
    """The path and the query: what an HTTP request asks for."""
    return url[url.index("/", 8) :]


def label(url: str, origin: str) -> str:
    """The path and the query of a URL on that origin, and any other URL in full."""
    return url[len(origin) :] if url.startswith(origin + "/") else url


def path_of(url: str) -> str:
    return target_of(url).partition("?")[0]


def without_route(url: str) -> str:
    """What the server is asked for. Only a rendered crawl has URLs that end with a `#/route`."""
    return url.partition("#")[0]


def directory_of(url: str) -> str:
    before_query = url.partition("?")[0]
    return before_query[: before_query.rindex("/") + 1]


def resolve(base: str, href: str) -> str | None:
    """The http(s) URL that `href` names, without fragment or password; else None."""
    try:
        url = join_url(base, href).partition("#")[0]
    except ValueError:
        return None
    if not url.startswith(("http://", "https://")):
        return None
    if "@" in url:
        scheme, _, authority, rest = url.split("/", 3)
        url = f"{scheme}//{authority.rpartition('@')[2]}/{rest}"
    return url[:LONGEST_KEPT]


def without_password(written: str) -> str:
    """An address as a page spells it, fit to be shown."""
    return _USER_INFO.sub(r"\1***@", written) if "@" in written else written


def normalize(url: str) -> str | None:
    return resolve("about:blank", url)


def drop_parameters(url: str, patterns: list[str]) -> str:
    """Remove the `?name=` and `;name=` parameters whose names match a pattern."""

    def ignored(name: str) -> bool:
        return any(fnmatchcase(unquote(name).lower(), pattern.lower()) for pattern in patterns)

    path, mark, query = url.partition("?")
    if ";" in path:
        path = _PATH_PARAMETER.sub(lambda found: "" if ignored(found[1]) else found[0], path)
    kept = [pair for pair in query.split("&") if not ignored(pair.partition("=")[0])]
    return path + mark + "&".join(kept) if kept else path


@cache
def _public_suffixes() -> "PublicSuffixList":
    # It takes a while to read, and a crawl without cookies never needs it.
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList()


def is_public_suffix(hostname: str) -> bool:
    """Whether anyone can get a name below it, as below co.uk or github.io."""
    return _public_suffixes().is_public(hostname)


@lru_cache(maxsize=4096)
def site_of(hostname: str) -> str:
    """The name that was registered: hosts that share it can see each other's cookies."""
    if "." not in hostname or hostname.rpartition(".")[2].isdigit():
        return hostname
    return _public_suffixes().privatesuffix(hostname) or hostname
