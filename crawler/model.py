"""The values that move through a crawl: claim, fetch, parse, commit."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain
from typing import Generic, Literal, NamedTuple, TypeGuard, TypeVar

from crawler.links import Link, Links
from crawler.payloads import Payload

HTML_TYPES = ("text/html", "application/xhtml+xml")
UNREACHED = 2**31 - 1
# A form with one password field: a `box` beside other content, or all that the `page` is for.
LoginForm = Literal["box", "page"]


class Role:
    """Why a URL is wanted: bits that add up as more links to it are found."""

    PAGE = 1
    ASSET = 2
    SITEMAP = 4
    START = 8
    NOFOLLOW = 16
    # It needs no credit: it is plain, or a page that is plain or has paid links to it.
    VOUCHED = 32
    # It has had the one extra try that a redirect loop gets after a cookie was set.
    BOUNCED = 64
    # Given to the crawl, not found by it. Unlike START, it does not pass through redirects.
    SEED = 128
    # A link to it asks for confirmation, or names a method other than GET.
    ACTION = 256
    # It could belong to an endless space of URLs, so its page must show that it pays.
    SUSPECT = 512
    # A suspect with a number where the page that links to it has none, as a list's items have.
    ITEM = 1024
    # A suspect that nothing vouched for, and that was let go on its host's credit.
    ON_CREDIT = 2048


@dataclass(slots=True)
class Parsed:
    """What a parser found in a document."""

    links: Iterable[Link] = field(default_factory=list)
    title: str | None = None
    canonical: str | None = None
    noindex: bool = False
    nofollow: bool = False
    encoding: str | None = None
    # The names that a fragment can point to; None where that is unknown.
    anchors: list[str] | None = None
    values: dict[str, list[str]] = field(default_factory=dict)
    # The visible text, with a line for each run of it, if the document asked for it.
    text: str = ""
    login_form: LoginForm | None = None


@dataclass(slots=True)
class Task:
    """Something to request from a host."""

    url: str
    host_id: int
    attempts: int


@dataclass(slots=True)
class RobotsTask(Task):
    """An origin's robots.txt. It has a row in `robots`, and none in the frontier."""


@dataclass(slots=True)
class PageTask(Task):
    """A URL that was claimed from the frontier, with its last answer if it had one."""

    id: int
    depth: int = 0
    roles: int = Role.PAGE
    crashes: int = 0
    deferrals: int = 0
    # The family of the suspect that first linked to it.
    leader: int | None = None
    # For an asset, the page or stylesheet that first used it.
    referrer: str | None = None
    old_status: int | None = None
    old_hash: str | None = None
    old_title: str | None = None
    old_login_form: LoginForm | None = None
    old_rendering: str | None = None
    old_reading_headers: str | None = None
    etag: str | None = None
    last_modified: str | None = None

    @property
    def had_page(self) -> bool:
        return self.old_status is not None and self.old_status < 300

    @property
    def had_good_answer(self) -> bool:
        """A page or a redirect."""
        return self.old_status is not None and self.old_status < 400


@dataclass(slots=True)
class WitnessTask(PageTask):
    """A page that has worked, asked for only to see whether it still does. Nothing is stored."""


class Symptom(NamedTuple):
    """A sign that the crawl may be shut out. `text` is equal for answers that are alike."""

    # A `change` counts only if a witness shows the same one. `renewed` is a witness's word that
    # the redirects only renew the session.
    kind: Literal["login", "ban", "change", "renewed"]
    text: str


@dataclass(slots=True)
class Evidence:
    """What a suspect's answer shows, as marks: hashes that are compared with those seen before."""

    # For each run of text, its mark, and its mark without the words that only echo a URL or a link.
    runs: list[tuple[int, int]] = field(default_factory=list)
    # The marks of runs such as "Order 17", with their number.
    figures: list[int] = field(default_factory=list)

    @property
    def marks(self) -> Iterable[int]:
        return chain(*self.runs, self.figures)


class Loss(NamedTuple):
    """Something that a rendered page asked for and did not get."""

    # Empty if it is about the page as a whole.
    request: str
    problem: str
    # The flag that would allow it.
    remedy: str | None


@dataclass(slots=True)
class Rendering:
    """What the browser, or the choice not to use it, adds to a page's body."""

    script_kind: int | None
    # None if it was not rendered. `nothing` is a sample that gained nothing, and is kept as sent.
    result: Literal["added", "nothing"] | None = None
    # Those that its markup lacks.
    links: list[Link] = field(default_factory=list)
    losses: list[Loss] = field(default_factory=list)
    # For an archive, the page as it was sent.
    payload: Payload | None = None


@dataclass(slots=True)
class FetchedPage:
    """A final answer, ready to store. A column of `pages` comes from the field of the same name,
    here or in `parsed`.
    """

    status: int
    parsed: Parsed = field(default_factory=Parsed)
    content_type: str | None = None
    size: int | None = None
    content_hash: str | None = None
    reading_headers: str | None = None
    etag: str | None = None
    last_modified: str | None = None
    location: str | None = None
    in_scope: bool = True
    first_byte_ms: int | None = None
    response_headers: str | None = None
    script_kind: int | None = None
    rendering: str | None = None
    losses: str | None = None
    compressed: bytes | None = None
    evidence: Evidence | None = None
    # Its edges: what the parser found, and what the headers add.
    links: Links = field(default_factory=Links)
    # The part of the outcome's `elapsed` that was our own parsing.
    held_up: float = 0
    # For an archive, its body as it was sent, unless that is `compressed`.
    payload: Payload | None = None

    @property
    def payload_hash(self) -> str | None:
        return self.payload.hash if self.payload else None


@dataclass(slots=True)
class Revalidation:
    """What is new about a page that has not changed. The fields are columns of `pages`."""

    etag: str | None
    last_modified: str | None
    revalidated_headers: str


# `deferred` is a 429, and like an outage it uses no attempt.
Verdict = Literal["done", "unchanged", "retry", "deferred", "failed", "skipped", "outage"]
_Task_co = TypeVar("_Task_co", bound=Task, covariant=True)


@dataclass(slots=True)
class Outcome(Generic[_Task_co]):
    """The end of one attempt at a task."""

    task: _Task_co
    verdict: Verdict
    status: int | None = None
    # One of these three, if the verdict is `done` or `unchanged`.
    page: FetchedPage | None = None
    revalidation: Revalidation | None = None
    robots_text: str | None = None
    # Why it was skipped, or what went wrong.
    reason: str | None = None
    detail: str | None = None
    error: str | None = None
    # Seconds until this URL, and until any URL of the host, may be tried again.
    wait: float = 0
    pause: float = 0
    overloaded: bool = False
    # Although it failed, another page of the host has just answered.
    host_is_up: bool = False
    # Seconds until the body ended; 0 if no request was sent.
    elapsed: float = 0
    symptom: Symptom | None = None
    # For an outage in which the host answers, but turns the crawl away.
    shut_out: Literal["login", "ban"] | None = None

    @property
    def ends_task(self) -> bool:
        return self.verdict not in ("retry", "deferred", "outage")

    @property
    def uses_attempt(self) -> bool:
        return self.verdict not in ("skipped", "deferred", "outage")


def is_of_page(outcome: Outcome[Task]) -> TypeGuard[Outcome[PageTask]]:
    return isinstance(outcome.task, PageTask)


def is_of_robots(outcome: Outcome[Task]) -> TypeGuard[Outcome[RobotsTask]]:
    return isinstance(outcome.task, RobotsTask)


class Cookie(NamedTuple):
    """A cookie that a site has set or deleted, as the workers share it."""

    site: str
    domain: str
    path: str
    name: str
    # The other attributes, as JSON; None once the cookie is deleted.
    data: str | None

    @property
    def key(self) -> tuple[str, str, str, str]:
        return self.site, self.domain, self.path, self.name


class Saved(NamedTuple):
    """A document that is to get a file."""

    id: int
    url: str
    content_type: str | None
    content_hash: str
    # Its body is in the database. Otherwise it was downloaded to a file.
    is_stored: bool = False


# The places in the sketch of a text, by which near duplicates are found.
SKETCH_SIZE = 64


@dataclass
class PageFacts:
    """What a page's markup declares, as far as an audit asks."""

    language: str | None = None
    titles: int = 0
    descriptions: list[str] = field(default_factory=list)
    canonicals: list[str] = field(default_factory=list)
    # Each language with its URL, and each heading with its level.
    hreflang: list[tuple[str, str]] = field(default_factory=list)
    headings: list[tuple[int, str]] = field(default_factory=list)
    has_h1: bool = False
    has_viewport: bool = False
    images_without_alt: list[str] = field(default_factory=list)
    empty_links: list[str] = field(default_factory=list)
