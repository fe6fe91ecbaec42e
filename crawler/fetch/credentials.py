"""Request headers, and which hosts may see the secret ones."""

import base64
import re
from collections.abc import Iterable
from functools import lru_cache

from crawler.config.model import Settings, header_text, is_plain_header
from crawler.config.secrets import expand, is_plain_field
from crawler.errors import SettingsError
from crawler.fetch.cookie_files import read_cookie_file
from crawler.fetch.cookies import Jar
from crawler.urls import host_of, origin_of, without_password

_SECRET_HEADER = re.compile(
    r"cookie|authorization|authentication-info|(token|secret|password|api-?key|session(-?id)?)$"
)
# A shorter one, such as the `1` of `X-Preview: 1`, would be found everywhere.
_SHORTEST_SECRET = 6


def _header_value(text: str, setting: str) -> str:
    try:
        return header_text(expand(text, setting))
    except ValueError as error:
        raise SettingsError(f"{setting}: {error}") from None


def _secrets(settings: Settings, private_headers: Iterable[str]) -> list[str]:
    # `Bearer ...` is no secret, but the word after it is.
    secrets = [value.rpartition(" ")[2] for value in private_headers]
    if settings.auth:
        secrets.append(expand(settings.auth, "auth").partition(":")[2])
    for name, value in settings.login.fields.items() if settings.login else ():
        typed = expand(value, "login")
        if not is_plain_field(name):
            secrets.append(typed)
    return [secret for secret in secrets if len(secret) >= _SHORTEST_SECRET]


@lru_cache(maxsize=1024)
def _is_secret_header(name: str) -> bool:
    return bool(_SECRET_HEADER.search(name))


class Credentials:
    """Owns the headers from the settings, and the origins that may be sent the secret ones."""

    def __init__(self, settings: Settings, seeds: Iterable[str]) -> None:
        self._public = {
            "User-Agent": settings.user_agent,
            "Accept": "text/html,application/xhtml+xml,*/*;q=0.8",
            "Accept-Encoding": "gzip, deflate, br",
        }
        self._private: dict[str, str] = {}
        for name, value in settings.headers.items():
            plain = is_plain_header(name) and "${" not in value
            headers = self._public if plain else self._private
            headers[name.title()] = _header_value(value, f"the header {name}")
        if settings.auth and settings.bearer_token:
            raise SettingsError("give auth or bearer_token, not both")
        if settings.auth:
            if ":" not in (login := expand(settings.auth, "auth")):
                raise SettingsError("auth: should have the form user:password")
            self._private["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        if settings.bearer_token:
            token = _header_value(settings.bearer_token, "bearer_token")
            self._private["Authorization"] = f"Bearer {token}"
        self._file_cookies = read_cookie_file(settings.cookies) if settings.cookies else Jar()
        self._logged_in = settings.has_credentials
        self._secrets = _secrets(settings, self._private.values())
        # An http start may move up to https; an https start never down.
        self._trusted = {o for url in seeds for o in (origin_of(url), f"https://{host_of(url)}")}

    def headers_for(self, url: str, jar: Jar) -> dict[str, str]:
        headers = self._public.copy()
        if origin_of(url) in self._trusted:
            headers |= self._private
        if cookies := self._cookies_for(url, jar):
            given = [headers["Cookie"]] if "Cookie" in headers else []
            headers["Cookie"] = "; ".join([*given, *cookies.values()])
        return headers

    def cookies_for_scripts(self, url: str, jar: Jar) -> list[str]:
        """As Set-Cookie headers: those that are sent to the URL, unless they may be HttpOnly."""
        sent = self._cookies_for(url, jar)
        return self._file_cookies.for_scripts(sent) + jar.for_scripts(sent)

    def _cookies_for(self, url: str, jar: Jar) -> dict[str, str]:
        cookies = self._file_cookies.pairs_for(url) if origin_of(url) in self._trusted else {}
        if url.startswith("https:") or self._allows_plain_cookies(url):
            cookies |= jar.pairs_for(url)
        return cookies

    def without_secrets(self, header_lines: Iterable[tuple[str, str]]) -> list[str]:
        """A response's headers as `name: value`, apart from cookies and credentials."""
        lines = [
            f"{name}: {without_password(value) if '@' in value else value}"
            for name, value in header_lines
            if not _is_secret_header(name)
        ]
        # Some servers echo the request's headers.
        for secret in self._secrets:
            lines = [line for line in lines if secret not in line]
        return lines

    def _allows_plain_cookies(self, url: str) -> bool:
        """A session that was opened with credentials over https is a credential too."""
        if not self._logged_in:
            return True
        return origin_of(url) in self._trusted or f"https://{host_of(url)}" not in self._trusted
