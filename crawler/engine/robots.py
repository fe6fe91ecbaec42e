"""robots.txt in a worker: fetching one, and the rules that the worker has at hand."""

import time
from collections import OrderedDict
from contextlib import closing
from typing import NamedTuple

from crawler.engine.components import Components
from crawler.engine.scheduler import Slot
from crawler.engine.sender import Sender
from crawler.engine.triage import left_out
from crawler.errors import Refused
from crawler.fetch.base import Response
from crawler.fetch.retry import StatusError
from crawler.logs import Log
from crawler.model import Outcome, PageTask, RobotsTask
from crawler.parse.headers import redirect_target
from crawler.parse.robots import LARGEST_FILE, Robots
from crawler.store.robots import LIFETIME, StoredRobots
from crawler.urls import origin_of, target_of, without_route

_MOST_REDIRECTS = 5
_MOST_ORIGINS = 3000
_MOST_CHARACTERS = 2 << 20
# Lets URLs through that were claimed just before the rules expired.
_GRACE = 1


def fetch_robots(task: RobotsTask, slot: Slot, sender: Sender) -> Outcome[RobotsTask]:
    """A 4xx, or too many redirects, gives no rules. Raises PageError for a server in trouble."""
    url: str | None = task.url
    outcome = Outcome(task, "done", robots_text="")
    for _ in range(_MOST_REDIRECTS + 1):
        if not url:
            break
        with closing(sender.send(slot, url)) as response:
            outcome.status = response.status
            if response.status >= 500 or response.status == 429:
                raise StatusError(response.status, response.headers)
            if response.status < 300:
                outcome.robots_text = _read_rules(response)
        url = redirect_target(url, response.status, response.headers)
    return outcome


def _read_rules(response: Response) -> str:
    body = b""
    for chunk in response.chunks:
        body += chunk
        if len(body) > LARGEST_FILE:
            # Half a line could forbid more than the whole one does.
            body = body[: body.rfind(b"\n", 0, LARGEST_FILE) + 1]
            break
    return body.decode("utf-8-sig", "replace").replace("\0", "")


class _Rules(NamedTuple):
    # None if the file could not be read.
    robots: Robots | None
    stored: StoredRobots
    expires_at: float


class RobotsCache:
    """Owns the parsed robots.txt of the origins that a worker has served lately."""

    def __init__(self, components: Components, log: Log) -> None:
        self._components = components
        self._settings = components.settings
        self._log = log
        self._rules: OrderedDict[str, _Rules] = OrderedDict()
        self._characters = 0

    def _is_obeyed(self, url: str) -> bool:
        return self._settings.robots and not self._components.is_in_folder(url)

    def lacks(self, origin: str) -> bool:
        if not (self._is_obeyed(origin + "/") or self._settings.sitemaps):
            return False
        rules = self._rules.get(origin)
        return not rules or rules.expires_at < time.monotonic()

    def learn(self, stored: StoredRobots, now: float) -> None:
        if old := self._rules.pop(stored.origin, None):
            self._characters -= len(old.stored.body or "")
        robots = None if stored.body is None else Robots(stored.body)
        age = now - (stored.fetched_at or now)
        expires_at = time.monotonic() + LIFETIME - age + _GRACE
        self._rules[stored.origin] = _Rules(robots, stored, expires_at)
        self._characters += len(stored.body or "")
        if robots and robots.crawl_delay and self._settings.robots:
            self._log.info("obeying Crawl-delay", origin=stored.origin, seconds=robots.crawl_delay)

    def trim(self) -> None:
        while len(self._rules) > _MOST_ORIGINS or self._characters > _MOST_CHARACTERS:
            _, oldest = self._rules.popitem(last=False)
            self._characters -= len(oldest.stored.body or "")

    def judge(self, task: PageTask) -> Outcome[PageTask] | None:
        rules = self._rules.get(origin_of(task.url))
        if not (rules and self._is_obeyed(task.url)):
            return None
        if rules.robots:
            line = rules.robots.forbidding_line(target_of(without_route(task.url)))
            return left_out(task, "robots", line) if line else None
        stored = rules.stored
        if stored.reason == "robots":
            return left_out(task, "robots", f"robots.txt cannot be read ({stored.error})")
        if stored.reason:
            return left_out(task, stored.reason, stored.error)
        return Outcome(task, "failed", error=stored.error)

    def check(self, url: str) -> None:
        """For a request that is no task of its own. Raises Refused."""
        origin = origin_of(url)
        rules = self._rules.get(origin)
        is_allowed = rules and rules.robots and not rules.robots.forbidding_line(target_of(url))
        if self._is_obeyed(url) and (self.lacks(origin) or not is_allowed):
            raise Refused("robots", "robots.txt does not allow it")
