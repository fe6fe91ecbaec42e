"""Every setting, with its default and its meaning."""

import os
import re
from enum import Flag, auto
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from crawler.config.start import check_start_url, is_folder
from crawler.folder.site import Folder
from crawler.patterns import Pattern
from crawler.urls import normalize

_PLAIN_HEADER = re.compile(r"accept(-\w+)?|cache-control|dnt|from|user-agent", re.IGNORECASE)


@cache
def usable_cores() -> list[int]:
    """Cached, so that a worker which has pinned itself to one core still sees them all."""
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number, not true or false")
    return value


def _seconds(value: Any) -> Any:
    spelled = isinstance(value, str) and re.fullmatch(r"([\d.]+) *(ms|s|m|h)", _lower(value))
    if not spelled:
        return _not_boolean(value)
    return float(spelled[1]) * {"ms": 0.001, "s": 1, "m": 60, "h": 3600}[spelled[2]]


def _folder_address(value: str) -> str:
    """Without a closing slash."""
    if not (url := normalize(value)):
        raise ValueError(f"{value!r} is not an http or https address")
    return url.partition("?")[0].removesuffix("/index.html").rstrip("/")


def _order(value: str) -> str:
    if ":" in value:
        return value
    if _lower(value) not in ("breadth", "depth"):
        raise ValueError(f"should be 'breadth', 'depth' or a module:object, not {value!r}")
    return str(_lower(value))


def is_plain_header(name: str) -> bool:
    """Any other header may hold a secret."""
    return bool(_PLAIN_HEADER.fullmatch(name))


def header_text(value: str) -> str:
    if not (value.isascii() and value.isprintable()):
        raise ValueError("a header can only hold printable ASCII")
    return value.strip()


Many = BeforeValidator(_as_list)
Lower = BeforeValidator(_lower)
Count = Annotated[int, Field(ge=1, le=2**62), BeforeValidator(_not_boolean)]
Whole = Annotated[int, Field(ge=0, le=2**62), BeforeValidator(_not_boolean)]
Seconds = Annotated[float, Field(ge=0, le=1e8), BeforeValidator(_seconds)]
Timeout = Annotated[float, Field(gt=0, le=1e8), BeforeValidator(_seconds)]
PatternText = Annotated[str, AfterValidator(lambda text: Pattern(text).source)]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")]
HeaderText = Annotated[str, AfterValidator(header_text)]


class Trait(Flag):
    """How a setting behaves, besides what it means."""

    NONE = 0
    # It may hold a secret, so it is never shown, and stored only as a ${NAME} reference.
    SECRET = auto()
    # It is a file's path, and is made absolute.
    PATH = auto()
    # It describes one run, and is not stored.
    ONE_RUN = auto()
    # It may differ between the machines of one crawl.
    LOCAL = auto()
    # A request to `crawler serve` may set it. It must name no file, plugin or variable.
    WEB = auto()
    # The rest say what a change means for a stored crawl.
    # Nothing: it changes how the crawl works, and not what it finds.
    PACE = auto()
    # The URLs that were not fetched are judged again.
    ADMISSION = auto()
    # Pages must be read again, since it changes what is made of a body.
    READING = auto()


SECRET = Trait.SECRET
PATH = Trait.PATH
ONE_RUN = Trait.ONE_RUN
LOCAL = Trait.LOCAL
WEB = Trait.WEB
PACE = Trait.PACE
ADMISSION = Trait.ADMISSION
READING = Trait.READING


def _setting(default: Any, meaning: str, traits: Trait = Trait.NONE, **limits: Any) -> Any:
    field = Field(default, description=meaning, **limits)
    field.metadata.append(traits)
    return field


@cache
def settings_with(traits: Trait) -> frozenset[str]:
    """The names of the settings that have any of these traits."""
    return frozenset(
        name
        for name, field in Settings.model_fields.items()
        if any(isinstance(item, Trait) and item & traits for item in field.metadata)
    )


def _login_url(typed: str) -> str:
    if is_folder(typed.strip()):
        raise ValueError("the form's url should be a whole http or https URL")
    return check_start_url(typed)


class Login(BaseModel):
    """A login form, and what to type into it."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, hide_input_in_errors=True
    )

    url: Annotated[str, AfterValidator(_login_url)]
    fields: dict[str, str] = Field(min_length=1)


class ItemSelectors(BaseModel):
    """One table of records: what an item is, and where each field is in it."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    each: str
    fields: dict[str, str] = Field(min_length=1)


def _table_name(name: str) -> str:
    if name in ("pages", "links", "json_ld", "audit", "findings"):
        raise ValueError(f"`{name}` is a table already; choose another name")
    return name


class Settings(BaseModel):
    """Each field is a key of the YAML file, a flag and a keyword of the Python API."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, hide_input_in_errors=True
    )

    start_urls: Annotated[list[Annotated[str, AfterValidator(check_start_url)]], Many] = _setting(
        [], "URLs to start from, or a folder such as ./public"
    )
    database: str = _setting(
        "crawl.db", "a SQLite file or a postgresql:// URL", ONE_RUN, min_length=1
    )
    folder_origin: Annotated[str, AfterValidator(_folder_address)] = _setting(
        "http://site.invalid", "the address at which a folder is deployed, with any path"
    )
    clean_urls: bool = _setting(False, "in a folder, serve /prices from prices.html", READING)
    orphans: bool = _setting(False, "also fetch a folder's pages that no link leads to")

    scope: Annotated[Literal["prefix", "host", "domain", "any"], Lower] = _setting(
        "host",
        "stay below the start URL, on its host, in its domain, or go anywhere",
        WEB | ADMISSION,
    )
    include: Annotated[list[PatternText], Many] = _setting(
        [], "fetch only URLs that match", WEB | ADMISSION
    )
    exclude: Annotated[list[PatternText], Many] = _setting(
        [], "never fetch URLs that match, such as /tags/ or *.pdf", WEB | ADMISSION
    )
    ignore_params: Annotated[list[str], Many] = _setting(
        [], "query parameters to drop from links, such as utm_*", WEB | READING
    )
    max_depth: Whole | None = _setting(None, "most links from the start page", WEB | ADMISSION)
    max_pages: Count | None = _setting(None, "most URLs to fetch", WEB)
    max_pages_per_host: Count | None = _setting(None, "most URLs to fetch from one host", WEB)
    max_time: Timeout | None = _setting(None, "stop this run after so many seconds", ONE_RUN | WEB)
    order: Annotated[str, AfterValidator(_order)] = _setting(
        "breadth", "breadth, depth, or an ordering plugin", PACE | ADMISSION
    )
    robots: bool = _setting(True, "obey robots.txt", WEB)
    sitemaps: bool = _setting(False, "also fetch what the site's sitemaps list", WEB | ADMISSION)
    obey_nofollow: bool = _setting(False, "do not follow nofollow links", WEB | ADMISSION)
    follow_unsafe: Annotated[list[PatternText], Many] = _setting(
        [], "follow links that match, although they seem to act (log out, delete)", ADMISSION
    )
    follow_traps: Annotated[list[PatternText], Many] = _setting(
        [], "fetch URLs that match, although they seem to be a trap", WEB | ADMISSION
    )
    assets: bool = _setting(False, "also request images, scripts and stylesheets", WEB | ADMISSION)
    external_assets: bool = _setting(False, "also request assets on other hosts", ADMISSION)
    external: bool = _setting(
        False, "request each off-site link once, without crawling it", WEB | ADMISSION
    )

    workers: Count | None = _setting(
        None, "processes [default: usable cores, at most 8]", LOCAL | PACE, le=64
    )
    connections: Count = _setting(8, "most requests in flight to one host", WEB | PACE, le=4096)
    max_connections: Count = _setting(
        768, "most requests in flight on this machine", LOCAL | PACE, le=8192
    )
    delay: Seconds = _setting(0, "least seconds between requests to one host", WEB | PACE)
    timeout: Timeout = _setting(30, "seconds of silence that end a request", WEB | PACE)
    deadline: Timeout | None = _setting(
        None, "seconds for a whole answer [default: 4 timeouts]", PACE
    )
    attempts: Count = _setting(4, "tries for each URL", WEB | PACE, le=100)
    backoff: Seconds = _setting(0.5, "seconds before the first retry; doubles each time", PACE)
    max_retry_after: Seconds = _setting(300, "longest Retry-After to wait for", PACE)
    max_outage: Seconds = _setting(60, "seconds to wait for a host that went down", PACE)
    max_rate_wait: Seconds | None = _setting(
        None, "seconds to wait for a host that answers only 429 [default: 5 max_outage]", PACE
    )
    lease: Timeout = _setting(
        30, "seconds until other machines take over a silent one's URLs", PACE, ge=2
    )

    max_url_length: Count = _setting(4096, "longest URL, in characters", ADMISSION, le=32_000)
    max_size: Count = _setting(64 << 20, "largest page, in bytes after decompression")
    max_file_size: Count = _setting(
        64 << 30, "largest file that a mirror or an archive saves, in bytes"
    )
    max_links: Count = _setting(200_000, "most links, and most anchors, on one page")
    max_parse_time: Timeout = _setting(20, "most CPU seconds to parse one page")
    max_redirects: Whole = _setting(20, "most redirects in a row", ADMISSION)
    max_repeats: Count = _setting(
        4, "most times that one name occurs in a path: /a/b/a/ has 2", ADMISSION
    )
    max_params: Count = _setting(50, "most parameters in a query", ADMISSION)
    trap_credit: Whole = _setting(
        300,
        "how many pages with nothing new to fetch from a host's calendars, filters and the like",
        WEB | ADMISSION,
    )
    trap_depth: Count = _setting(
        1000, "deeper pages are taken for a possible trap, such as /page/5, /page/6, … without end"
    )

    user_agent: HeaderText = _setting("crawler/0.1", "the User-Agent header", WEB)
    headers: dict[HeaderName, HeaderText] = _setting(
        {}, "extra headers, as 'Name: value'", SECRET | ADMISSION
    )
    auth: str | None = _setting(None, "user:password for basic authentication", SECRET | ADMISSION)
    bearer_token: HeaderText | None = _setting(
        None, "a token for bearer authentication", SECRET | ADMISSION
    )
    cookies: str | None = _setting(None, "a cookies.txt or JSON file", PATH | LOCAL | ADMISSION)
    login: Login | None = _setting(None, "the URL of a login form to submit", SECRET | ADMISSION)
    proxy: str | None = _setting(
        None, "a proxy URL [default: from the environment]", SECRET | LOCAL | PACE
    )
    ca_bundle: str | None = _setting(
        None, "a file of trusted TLS certificates", PATH | LOCAL | PACE
    )
    verify_tls: bool = _setting(True, "verify TLS certificates", PACE)
    allow_private: bool | None = _setting(
        None, "connect to private addresses [default: only if the crawl starts on one]"
    )

    store_bodies: bool = _setting(True, "keep HTML and CSS bodies in the database", READING)
    archive: bool = _setting(
        False, "keep every body, assets included, for a WARC or WACZ file", WEB | READING
    )
    extract: dict[str, str] = _setting(
        {}, "values to store, as 'name: CSS or XPath selector'", WEB | READING
    )
    items: dict[Annotated[str, AfterValidator(_table_name)], ItemSelectors] = _setting(
        {}, "tables of records, each with `each` and `fields`", WEB
    )
    render: bool = _setting(False, "run each page's JavaScript in Chromium", READING)
    auto_render: bool = _setting(
        False, "render only the kinds of page to which that adds links or text", READING
    )
    max_scrolls: Whole = _setting(20, "most times to scroll a rendered page for more", READING)
    browser: str | None = _setting(None, "the Chromium program [default: found on PATH]", ONE_RUN)
    parsers: dict[str, str] = _setting(
        {}, "parser plugins, as 'media/type: module:object'", READING
    )
    url_filter: str | None = _setting(None, "a URL filter plugin, as module:object")
    fetcher: str | None = _setting(None, "a fetcher plugin, as module:object")

    log_level: Annotated[Literal["debug", "info", "warning", "error"], Lower] = _setting(
        "warning", "the least serious log entry to write", ONE_RUN
    )
    log_format: Annotated[Literal["console", "json"], Lower] = _setting(
        "console", "log format", ONE_RUN
    )
    log_file: str | None = _setting(None, "write the log to this file, not stderr", PATH | ONE_RUN)

    @property
    def folder(self) -> str | None:
        return next((start for start in self.start_urls if is_folder(start)), None)

    def open_folder(self) -> Folder | None:
        return Folder(self.folder, self.folder_origin, self.clean_urls) if self.folder else None

    @property
    def has_credentials(self) -> bool:
        """Whether the site may take the crawl for one of its users."""
        given = self.auth or self.bearer_token or self.cookies or self.login
        return bool(given) or not all(map(is_plain_header, self.headers))

    @property
    def rate_patience(self) -> float:
        return 5 * self.max_outage if self.max_rate_wait is None else self.max_rate_wait

    @property
    def answer_deadline(self) -> float:
        return self.deadline or 4 * self.timeout

    @property
    def may_render(self) -> bool:
        return self.render or self.auto_render

    @property
    def worker_count(self) -> int:
        # Each worker would start a Chromium, and one can use all cores.
        usual = 1 if self.render else min(8, len(usable_cores()))
        return min(self.workers or usual, self.max_connections)

    @property
    def plugins(self) -> set[str]:
        named = {self.order, self.url_filter, self.fetcher, *self.parsers.values()}
        return {name for name in named if name and name not in ("breadth", "depth")}
