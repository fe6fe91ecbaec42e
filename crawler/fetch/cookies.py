"""Cookie jars whose changes can be stored and shared."""

import json
import threading
from email.message import Message
from http import cookiejar
from types import SimpleNamespace
from typing import Any
from urllib.request import Request

from requests.cookies import create_cookie

from crawler.errors import SettingsError
from crawler.files import read_text
from crawler.model import Cookie, cookie_site

# RFC 6265 asks for at least 50 cookies a domain, of 4,096 bytes each.
_MOST_COOKIES = 300
_LARGEST_COOKIE = 8192
_LARGEST_KEY = 1500
_POLICY = cookiejar.DefaultCookiePolicy(
    strict_domain=True, strict_ns_domain=cookiejar.DefaultCookiePolicy.DomainStrictNonDomain
)
_STORED = ("value", "secure", "expires", "domain_specified")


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
            if len(header) <= _LARGEST_COOKIE and header.isprintable():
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
            (site, c.domain, c.path, c.name): json.dumps([getattr(c, name) for name in _STORED])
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


def read_cookie_file(path: str) -> Jar:
    """A Netscape cookies.txt. The standard library's reader wants it saved just so."""
    jar = Jar()
    for number, line in enumerate(read_text(path).splitlines(), 1):
        line = line.strip().removeprefix("#HttpOnly_")
        if not line or line.startswith("#"):
            continue
        try:
            domain, subdomains, cookie_path, secure, expires, name, *rest = line.split(None, 6)
            expiry = int(float(expires)) or None
            value = "".join(rest)
            (name + value).encode("latin-1")
        except (ValueError, OverflowError):
            raise SettingsError(f"cookies: {path}, line {number}: not a cookies.txt line") from None
        domain, shared = domain.lower().lstrip("."), subdomains.lower() == "true"
        # http.cookiejar knows a name without dots as name.local.
        domain = "." * shared + (domain if "." in domain else f"{domain}.local")
        data = json.dumps([value, secure.lower() == "true", expiry, shared])
        jar.restore(Cookie(cookie_site(domain), domain, cookie_path, name, data))
    return jar
