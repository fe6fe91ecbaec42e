"""Logs in through a site's form, as a visitor would."""

import time
from collections import defaultdict
from contextlib import closing
from typing import NamedTuple
from urllib.parse import urlencode

from crawler.config.model import Login
from crawler.config.secrets import expand
from crawler.decoding import limited
from crawler.engine.components import Components
from crawler.errors import CrawlerError, PageError, Refused
from crawler.fetch.base import Request
from crawler.fetch.cookies import Jar
from crawler.fetch.retry import RetryPolicy
from crawler.model import Cookie
from crawler.parse.forms import Form, read_forms
from crawler.parse.headers import redirect_target
from crawler.urls import host_of, hostname_of, origin_of, site_of

_MOST_REDIRECTS = 10


class _Step(NamedTuple):
    """What one request of the login gave."""

    url: str
    status: int
    location: str | None
    forms: list[Form]


class FormLogin:
    """One attempt to log in, with its own cookies. The fields are sent only once, since a few
    wrong passwords can lock an account.
    """

    def __init__(self, components: Components, login: Login) -> None:
        self._components = components
        self._settings = components.settings
        self._url = login.url
        self._fields = {name: expand(value, "login") for name, value in login.fields.items()}
        # An http address may move up to https; an https one never down.
        urls = [login.url, *components.seeds]
        self._trusted = {o for url in urls for o in (origin_of(url), f"https://{host_of(url)}")}
        self._jars: dict[str, Jar] = defaultdict(Jar)
        self._cookies: list[Cookie] = []

    def run(self) -> list[Cookie]:
        """The session's cookies. Raises CrawlerError if there is no session."""
        try:
            self._submit(self._follow(self._get(self._url)))
        except (PageError, Refused) as error:
            raise self._failure(str(error)) from None
        finally:
            self._components.http.close()
        return self._cookies

    def _failure(self, cause: str) -> CrawlerError:
        return CrawlerError(f"cannot log in at {self._url}: {cause}")

    def _submit(self, page: _Step) -> None:
        form = self._form_in(page)
        if not form:
            raise self._failure(self._why_no_form(page))
        if form.method != "POST":
            raise self._failure("its form is not sent by POST; log in by hand, and give --cookies")
        if not form.action or origin_of(form.action) not in self._trusted:
            raise self._failure(f"its form would send the fields to {form.action}, another site")
        untouched = [(name, value) for name, value in form.values if name not in self._fields]
        pairs = [*untouched, *self._fields.items()]
        body = urlencode(pairs, encoding=form.encoding, errors="xmlcharrefreplace").encode()
        headers = {
            "Content-Type": "application/x-www-form-urlencoded",
            "Origin": origin_of(page.url),
            "Referer": page.url,
        }
        answer = self._send(Request(form.action, headers, "POST", body=body))
        if self._form_in(self._follow(answer)):
            raise self._failure("the site shows the form again; check the user name and password")
        if answer.status >= 400:
            raise self._failure(f"the form was answered with status {answer.status}")
        if not any(cookie.data for cookie in self._cookies):
            raise self._failure("the site set no cookie")

    def _form_in(self, page: _Step) -> Form | None:
        return next((form for form in page.forms if form.names >= self._fields.keys()), None)

    def _why_no_form(self, page: _Step) -> str:
        if page.forms:
            closest = max(page.forms, key=lambda form: len(form.names & self._fields.keys()))
            missing = ", ".join(sorted(self._fields.keys() - closest.names))
            return f"its form has no field {missing}, only {', '.join(sorted(closest.names))}"
        if page.location:
            return f"it redirects to {page.location.partition('?')[0]}"
        if page.status >= 400:
            return f"it answers with status {page.status}"
        return "it has no form. If a script draws one, log in by hand, and give --cookies"

    def _follow(self, answer: _Step) -> _Step:
        for _ in range(_MOST_REDIRECTS):
            if not answer.location or origin_of(answer.location) not in self._trusted:
                break
            answer = self._get(answer.location)
        return answer

    def _get(self, url: str) -> _Step:
        return RetryPolicy(self._settings).call(lambda: self._send(Request(url, {})))

    def _send(self, request: Request) -> _Step:
        url = request.url
        site = site_of(hostname_of(host_of(url)))
        request.headers |= self._components.credentials.headers_for(url, self._jars[site])
        with closing(self._components.http(request)) as response:
            body = b"".join(limited(response.chunks, self._settings.max_size, "max_size"))
        time.sleep(self._settings.delay)
        self._cookies += self._jars[site].receive(url, response.cookies, site)
        return _Step(
            url,
            response.status,
            redirect_target(url, response.status, response.headers),
            read_forms(url, response.headers.get("content-type"), body),
        )
