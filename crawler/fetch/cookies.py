"""Cookie jars whose changes can be stored and shared."""

import json
import re
import threading
from collections.abc import Mapping
from email.message import Message
from http import cookiejar
from types import SimpleNamespace
from typing import Any, NamedTuple
from urllib.request import Request

from requests.cookies import create_cookie

from crawler.model import Cookie
from crawler.urls import host_of, hostname_of, is_public_suffix

# RFC 6265 asks for at least 50 cookies a domain, of 4,096 bytes each.
_MOST_COOKIES = 300
_LARGEST_COOKIE = 8192
_LARGEST_KEY = 1500
CONTROL_CHARACTER = re.compile("[\0-\x08\n-\x1f\x7f]")
_HTTP_ONLY = "HttpOnly"
# http.cookiejar tells this attribute's letter cases apart, and browsers do not.
_ANY_HTTP_ONLY = re.compile(r";\s*+httponly", re.IGNORECASE)


class _Policy(cookiejar.DefaultCookiePolicy):
    """Refuses a cookie for a public suffix, which would reach other people's sites."""

    def set_ok(self, cookie: cookiejar.Cookie, request: Request) -> bool:
        domain = cookie.domain.lstrip(".")
        is_for_others = cookie.domain_specified and domain != hostname_of(host_of(request.full_url))
        if is_for_others and is_public_suffix(domain):
            return False
        return super().set_ok(cookie, request)


_POLICY = _Policy(strict_ns_domain=cookiejar.DefaultCookiePolicy.DomainStrictNonDomain)


class CookieData(NamedTuple):
    """As a JSON list, this is the `data` of a `Cookie`."""

    value: str | None
    secure: bool
    expires: int | None
    for_subdomains: bool
    # Whether it is known not to be HttpOnly. Cookies that release 0.1 stored do not say.
    for_scripts: bool = False


_DELETED = CookieData("", secure=False, expires=1, for_subdomains=False)


def _data_of(cookie: cookiejar.Cookie) -> CookieData:
    for_scripts = not cookie.has_nonstandard_attr(_HTTP_ONLY)
    return CookieData(
        cookie.value, cookie.secure, cookie.expires, cookie.domain_specified, for_scripts
    )


def _set_cookie_header(cookie: cookiejar.Cookie) -> str:
    parts = [f"{cookie.name}={cookie.value}", f"Path={cookie.path}"]
    if cookie.domain_specified:
        parts.append(f"Domain={cookie.domain}")
    if cookie.secure:
        parts.append("Secure")
    return "; ".join(parts)


class Jar:
    """The cookies of one site. Many threads may use it at once."""

    def __init__(self) -> None:
        self._cookies = cookiejar.CookieJar(_POLICY)
        # Nothing else may change the cookies while `receive` works out what an answer changed.
        self._lock = threading.Lock()
        self._used = False

    def pairs_for(self, url: str) -> dict[str, str]:
        """Each `name=value` to send, by name."""
        if not self._used:
            return {}
        request = Request(url)
        with self._lock:
            self._cookies.add_cookie_header(request)
        pairs = request.get_header("Cookie", "").split("; ")
        # The most specific cookie of a name comes first, and is the one that servers read.
        return {pair.partition("=")[0]: pair for pair in reversed(pairs) if pair}

    def for_scripts(self, pairs: Mapping[str, str]) -> list[str]:
        """A Set-Cookie header for each of these pairs that is here, and that scripts may read."""
        with self._lock:
            sent = [c for c in self._cookies if pairs.get(c.name) == f"{c.name}={c.value}"]
        return [_set_cookie_header(cookie) for cookie in sent if _data_of(cookie).for_scripts]

    def receive(self, url: str, headers: list[str], site: str) -> list[Cookie]:
        """Take in Set-Cookie headers. Returns what changed."""
        message = Message()
        for header in headers:
            if len(header) <= _LARGEST_COOKIE and not CONTROL_CHARACTER.search(header):
                message["Set-Cookie"] = _ANY_HTTP_ONLY.sub(f"; {_HTTP_ONLY}", header)
        answer: Any = SimpleNamespace(info=lambda: message)
        with self._lock:
            before = self._contents(site)
            self._cookies.extract_cookies(answer, Request(url))
            self._used = True
            after = self._contents(site)
            for key in after.keys() - before.keys():
                if len(after) > _MOST_COOKIES or len("".join(key)) > _LARGEST_KEY:
                    self._cookies.clear(*key[1:])
                    del after[key]
        keys = before.keys() | after.keys()
        return [Cookie(*key, after.get(key)) for key in keys if before.get(key) != after.get(key)]

    def _contents(self, site: str) -> dict[tuple[str, str, str, str], str]:
        return {(site, c.domain, c.path, c.name): json.dumps(_data_of(c)) for c in self._cookies}

    def restore(self, stored: Cookie) -> None:
        data = CookieData(*json.loads(stored.data)) if stored.data else _DELETED
        cookie = create_cookie(
            stored.name,
            "",
            domain=stored.domain,
            path=stored.path,
            secure=data.secure,
            expires=data.expires,
            rest={} if data.for_scripts else {_HTTP_ONLY: None},
        )
        # `create_cookie` takes no value of None, and guesses the other from the domain.
        cookie.value = data.value
        cookie.domain_specified = data.for_subdomains
        with self._lock:
            self._cookies.set_cookie(cookie)
        self._used = True
