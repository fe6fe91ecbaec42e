"""Recognises the answers with which a site turns a crawl away."""

import re
from urllib.parse import parse_qsl, unquote

from crawler.model import HTML_TYPES, FetchedPage, PageTask, Role, Symptom
from crawler.text import shorten
from crawler.urls import host_of, path_of

GONE = (404, 410)
_LOGIN_WORDS = (
    r"(?:log|sign)[ _-]?(?:in|on)|anmeld\w*|connexion|iniciar[ _-]?sesi\w*|inloggen|accedi"
    r"|войти|вход|ログイン|登录|로그인"
)
_LOGIN_TITLE = re.compile(rf"\b(?:{_LOGIN_WORDS})\b", re.IGNORECASE)
_LOGIN_PATH = re.compile(
    rf"(?:[/:_-]|user)(?:{_LOGIN_WORDS}|sso|o?auth|authori[sz]e|authenticate|sessions?/new)"
    r"(?:\.(?:php|aspx?|jsp|do|action|cgi))?/?$|/(?:log|sign)[_-]?in[/.]",
    re.IGNORECASE,
)
_LOGIN_HOST = re.compile(r"(?:login|signin|sso|auth|idp)\.")
_LOGIN_VALUE = re.compile(rf"(?:.*[:/]|.*:user)?(?:{_LOGIN_WORDS})", re.IGNORECASE)
_RETURN_PARAMETER = re.compile(
    r"next|continue|destination|came_from|goto|service|relaystate|(?:return|redir|back).*",
    re.IGNORECASE,
)


def is_login_url(url: str) -> bool:
    if _LOGIN_HOST.match(host_of(url)) or _LOGIN_PATH.search(unquote(path_of(url))):
        return True
    parameters = parse_qsl(url.partition("?")[2])
    return any(_LOGIN_VALUE.fullmatch(value) for _, value in parameters)


def is_named_as_login(url: str, title: str | None) -> bool:
    return is_login_url(url) or bool(_LOGIN_TITLE.search(title or ""))


def _asks_for_password(task: PageTask, page: FetchedPage, logged_in: bool) -> bool:
    form = page.parsed.login_form
    if not form or is_login_url(task.url):
        return False
    if task.had_page:
        return not task.old_login_form or (task.old_login_form, form) == ("box", "page")
    # Whoever is logged in is shown no login box either.
    return form == "page" or logged_in


def _leads_to_login(url: str, target: str) -> bool:
    if is_login_url(target):
        return not is_login_url(url)
    # A gate of any name is told where to send the visitor back to.
    parameters = parse_qsl(target.partition("?")[2])
    way_back = (value for name, value in parameters if _RETURN_PARAMETER.fullmatch(name))
    return any(unquote(path_of(url)) in unquote(value) for value in way_back)


def _redirect_symptom(task: PageTask, target: str, logged_in: bool) -> Symptom | None:
    if not target.startswith(("http://", "https://")):
        return None
    text = f"a redirect to {shorten(target.partition('?')[0], 200)}"
    if _leads_to_login(task.url, target):
        return Symptom("login", text)
    only_respelled = path_of(target).rstrip("/") == path_of(task.url).rstrip("/")
    if (logged_in or task.had_page) and not only_respelled:
        return Symptom("change", text)
    return None


def symptom_of(task: PageTask, page: FetchedPage, logged_in: bool) -> Symptom | None:
    """What this answer has in common with one that a crawl gets once it is shut out."""
    status = page.status
    if status == 401:
        return Symptom("login", "status 401")
    if status == 403:
        return Symptom("ban", "status 403")
    if status >= 400:
        is_usual = status in GONE and not task.had_page
        return None if is_usual else Symptom("change", f"status {status}")
    if page.location:
        return _redirect_symptom(task, page.location, logged_in)
    if _asks_for_password(task, page, logged_in):
        return Symptom("login", "a login form")
    # Pages are told apart by title, since a notice may show the time or the URL that was asked for.
    title = page.parsed.title
    if (title or page.content_hash) == (task.old_title or task.old_hash):
        return None
    if task.had_page and page.content_type in HTML_TYPES:
        name = f'titled "{shorten(title, 80)}"' if title else f"with the hash {page.content_hash}"
        return Symptom("change", f"one page, {name}")
    return None


def why_refused(
    task: PageTask, page: FetchedPage, symptom: Symptom | None, needs_login: bool
) -> str | None:
    """The error for an answer that would replace a good one, or pose as the start page."""
    if task.had_good_answer and page.status >= 400 and page.status not in GONE:
        return f"http: status {page.status}"
    if task.had_good_answer and 300 <= page.status < 400 and not page.location:
        return "redirect without a valid Location"
    if task.had_page and symptom and symptom.kind == "login":
        return f"login: it now gives {symptom.text}"
    if needs_login and task.roles & Role.START and page.parsed.login_form == "page":
        is_asked_for = task.roles & Role.SEED and is_login_url(task.url)
        return None if is_asked_for else "login: this is a login page"
    return None
