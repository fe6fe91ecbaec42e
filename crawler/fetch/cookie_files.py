"""Reads the cookie files that people bring: cookies.txt, Python's LWP format, and JSON.

The standard library's readers want a file saved just so, and know neither wget's ports nor JSON.
"""

import json
import re
from collections.abc import Callable, Iterator
from datetime import datetime
from email.utils import unquote
from functools import partial
from typing import Any, NamedTuple

from crawler.errors import SettingsError
from crawler.fetch.cookies import CONTROL_CHARACTER, CookieData, Jar
from crawler.files import read_text
from crawler.model import Cookie
from crawler.urls import hostname_of

_JSON_START = re.compile(r"\s*+(?:\{|\[\s*+[{\]])")
_HTTP_ONLY_PREFIX = "#HttpOnly_"
_LWP_PREFIX = "Set-Cookie3:"
_LWP_PART = re.compile(r'([^=;\s]++)(?:=("(?:[^"\\]|\\.)*+"|[^;]*+))?')
# What a reader raises for an entry that is no cookie.
_MALFORMED = (ValueError, OverflowError, LookupError, TypeError, AttributeError)


class _Entry(NamedTuple):
    """One cookie, as a file has it."""

    domain: str
    for_subdomains: bool
    path: str
    secure: bool
    # In seconds since 1970. A session cookie has 0 or less.
    expires: float
    name: str
    value: str
    for_scripts: bool


def read_cookie_file(path: str) -> Jar:
    jar = Jar()
    for place, read, written in _entries(path):
        try:
            jar.restore(_as_cookie(read(written)))
        except _MALFORMED:
            raise SettingsError(f"cookies: {path}, {place}: this is not a cookie") from None
    return jar


def _entries(path: str) -> Iterator[tuple[str, Callable[[Any], _Entry], Any]]:
    """Each one's place in the file, its reader, and what is written there."""
    text = read_text(path)
    if _JSON_START.match(text):
        for number, fields in enumerate(_json_list(path, text), 1):
            yield f"entry {number}", _from_json, fields
        return
    # Some programs mark no cookie as HttpOnly. In their files, any cookie may be that.
    from_text = partial(_from_text, has_marks=_HTTP_ONLY_PREFIX in text)
    for number, line in enumerate(map(str.strip, re.split("\r\n|\r|\n", text)), 1):
        unmarked = line.removeprefix(_HTTP_ONLY_PREFIX)
        if unmarked and not unmarked.startswith("#"):
            yield f"line {number}", _from_lwp if line.startswith(_LWP_PREFIX) else from_text, line


def _json_list(path: str, text: str) -> list[Any]:
    try:
        content = json.loads(text)
    except (ValueError, RecursionError):
        raise SettingsError(f"cookies: {path} is not valid JSON") from None
    entries = content.get("cookies") if isinstance(content, dict) else content
    if not isinstance(entries, list):
        raise SettingsError(f"cookies: {path} holds no list of cookies")
    return entries


def _from_text(line: str, has_marks: bool) -> _Entry:
    for_scripts = has_marks and not line.startswith(_HTTP_ONLY_PREFIX)
    line = line.removeprefix(_HTTP_ONLY_PREFIX)
    # Python leaves a session cookie's expiry empty. An editor may have turned tabs into spaces.
    fields = line.split("\t", 6) if line.count("\t") >= 5 else line.split(None, 6)
    domain, subdomains, path, secure, expires, name, *value = (field.strip() for field in fields)
    return _Entry(
        domain,
        for_subdomains=subdomains.lower() == "true",
        path=path,
        secure=secure.lower() == "true",
        expires=float(expires or 0),
        name=name,
        value="".join(value),
        for_scripts=for_scripts,
    )


def _from_lwp(line: str) -> _Entry:
    (name, value), *rest = _LWP_PART.findall(line.removeprefix(_LWP_PREFIX))
    parts = {key: unquote(text) for key, text in rest}
    domain = parts["domain"]
    expires = datetime.fromisoformat(parts["expires"]).timestamp() if "expires" in parts else 0
    return _Entry(
        domain,
        for_subdomains=domain.startswith("."),
        path=parts["path"],
        secure="secure" in parts,
        expires=expires,
        name=name,
        value=unquote(value),
        for_scripts="httponly" not in map(str.lower, parts),
    )


def _from_json(fields: dict[str, Any]) -> _Entry:
    """As browser extensions, Playwright and Selenium write them."""
    domain = fields["domain"]
    expires = fields.get("expirationDate") or fields.get("expires") or fields.get("expiry") or 0
    return _Entry(
        domain,
        for_subdomains=domain.startswith(".") or fields.get("hostOnly") is False,
        path=fields.get("path") or "/",
        secure=bool(fields.get("secure")),
        expires=float(expires),
        name=fields["name"],
        value=fields["value"],
        for_scripts=fields.get("httpOnly") is False,
    )


def _as_cookie(entry: _Entry) -> Cookie:
    if CONTROL_CHARACTER.search(entry.name + entry.value):
        raise ValueError("a control character")
    # wget writes the port too.
    domain = hostname_of(entry.domain.lower().lstrip("."))
    # http.cookiejar knows a name without dots as name.local.
    if "." not in domain:
        domain += ".local"
    is_address = domain.rpartition(".")[2].isdigit()
    for_subdomains = entry.for_subdomains and not is_address
    if for_subdomains:
        domain = "." + domain
    expires = int(entry.expires) if entry.expires > 0 else None
    data = CookieData(
        _as_sent(entry.value), entry.secure, expires, for_subdomains, entry.for_scripts
    )
    return Cookie("", domain, entry.path, _as_sent(entry.name), json.dumps(data))


def _as_sent(text: str) -> str:
    """Browsers send UTF-8, and a header's text here is its bytes."""
    return text.encode().decode("latin-1")
