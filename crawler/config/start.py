"""Start URLs, as people type them."""

import re
from pathlib import Path
from urllib.parse import quote

from crawler.urls import normalize

_HAS_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:(?!\d+([/?#]|$))", re.IGNORECASE)


def is_folder(start: str) -> bool:
    return start.startswith((".", "/"))


def check_start_url(typed: str) -> str:
    """A normal URL, or the absolute path of a folder or of a page in one."""
    typed = typed.strip()
    if is_folder(typed):
        return str(Path(typed).resolve())
    if re.match(r"([a-z]+://)?[^/?#]*@", typed, re.IGNORECASE):
        raise ValueError("a URL must not hold a user name or password; use `auth`")
    url = normalize(typed if _HAS_SCHEME.match(typed) else f"https://{typed}")
    if not url:
        raise ValueError(f"{typed!r} is not an http or https URL, nor a folder such as ./public")
    return url


def seed_urls(start_urls: list[str], folder_origin: str) -> list[str]:
    def in_folder(start: str) -> str:
        return f"{folder_origin}/{quote(Path(start).name) if Path(start).is_file() else ''}"

    return [in_folder(start) if is_folder(start) else start for start in start_urls]


def base_on(origin: str, folder_origin: str) -> str:
    """Where a site's own files, such as its sitemap, are: at the root, or at a folder's path."""
    return folder_origin if folder_origin.startswith(origin + "/") else origin
