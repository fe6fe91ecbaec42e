"""Cookie jars whose changes can be stored and shared."""

import json
import re
import threading
from email.message import Message
from http import cookiejar
from types import SimpleNamespace
from typing import Any
from urllib.request import Request

from requests.cookies import create_cookie

from crawler.model import Cookie
from crawler.urls import host_of, hostname_of, is_public_suffix

# RFC 6265 asks for at least 50 cookies a domain, of 4,096 bytes each.
_MOST_COOKIES = 300
_LARGEST_COOKIE = 8192
_LARGEST_KEY = 1500
CONTROL_CHARACTER = re.compile("[\0-\x08\n-\x1f\x7f]")
_STORED = ("value", "secure", "expires", "domain_specified")


class _Policy(cookiejar.DefaultCookiePolicy):
    """Refuses a cookie for a public suffix, which would reach other people's sites."""

    def set_ok(self, cookie: cookiejar.Cookie, request: Request) -> bool:
        domain = cookie.domain.lstrip(".")
        is_for_others = cookie.domain_specified and domain != hostname_of(host_of(request.full_url))
        if is_for_others and is_public_suffix(domain):
            return False
        return super().set_ok(cookie, request)


_POLICY = _Policy(strict_ns_domain=cookiejar.DefaultCookiePolicy.DomainStrictNonDomain)


def cookie_data(value: str, secure: bool, expires: int | None, for_subdomains: bool) -> str:
    """The `data` of a `Cookie`."""
    return json.dumps([value, secure, expires, for_subdomains])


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

    def receive(self, url: str, headers: list[str], site: str) -> list[Cookie]:
        """Take in Set-Cookie headers. Returns what changed."""
        message = Message()
        for header in headers:
            if len(header) <= _LARGEST_COOKIE and not CONTROL_CHARACTER.search(header):
                message["Set-Cookie"] = header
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
        return {
            (site, c.domain, c.path, c.name): cookie_data(*(getattr(c, name) for name in _STORED))
            for c in self._cookies
        }

    def restore(self, stored: Cookie) -> None:
        cookie = create_cookie(stored.name, "", domain=stored.domain, path=stored.path)
        if stored.data:
            vars(cookie).update(zip(_STORED, json.loads(stored.data), strict=True))
        else:
            cookie.expires = 1
        with self._lock:
            self._cookies.set_cookie(cookie)
        self._used = True
