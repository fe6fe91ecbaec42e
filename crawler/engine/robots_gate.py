"""Holds claimed URLs back until their origin's robots.txt has ruled on them."""

import time
from collections import OrderedDict
from typing import NamedTuple

from crawler.engine.lane import Lane
from crawler.engine.toolkit import Toolkit
from crawler.engine.triage import left_out
from crawler.errors import Refused
from crawler.logs import Log
from crawler.model import Outcome, Task
from crawler.parse.robots import Robots
from crawler.store.robots import LIFETIME, StoredRobots
from crawler.urls import origin_of, target_of

_MOST_ORIGINS = 3000
_MOST_CHARACTERS = 2 << 20


class _Rules(NamedTuple):
    robots: Robots | None
    stored: StoredRobots
    expires_at: float


class RobotsGate:
    def __init__(self, toolkit: Toolkit, log: Log) -> None:
        self._toolkit, self._settings, self._log = toolkit, toolkit.settings, log
        self._rules: OrderedDict[str, _Rules] = OrderedDict()
        self._characters = 0

    def lacks(self, origin: str) -> bool:
        settings = self._settings
        obeyed = settings.robots and not self._toolkit.is_in_folder(origin + "/")
        if not (obeyed or settings.sitemaps):
            return False
        rules = self._rules.get(origin)
        return not rules or rules.expires_at < time.monotonic()

    def learn(self, stored: StoredRobots, now: float) -> None:
        if old := self._rules.pop(stored.origin, None):
            self._characters -= len(old.stored.body or "")
        robots = None if stored.body is None else Robots(stored.body)
        # A second's grace lets URLs through that were claimed just before it expired.
        left = (stored.fetched_at or now) + LIFETIME - now + 1
        self._rules[stored.origin] = _Rules(robots, stored, time.monotonic() + left)
        self._characters += len(stored.body or "")
        if robots and robots.crawl_delay and self._settings.robots:
            self._log.info("obeying Crawl-delay", origin=stored.origin, seconds=robots.crawl_delay)

    def trim(self) -> None:
        while len(self._rules) > _MOST_ORIGINS or self._characters > _MOST_CHARACTERS:
            self._characters -= len(self._rules.popitem(last=False)[1].stored.body or "")

    def admit(self, lane: Lane) -> list[Outcome]:
        """Queue the lane's waiting URLs that are allowed. Returns the outcomes of the others."""
        refused, still_waiting = [], []
        lacking = {origin for origin in origins_of(lane.waiting) if self.lacks(origin)}
        for task in lane.waiting:
            if lacking and origin_of(task.url) in lacking:
                still_waiting.append(task)
            elif outcome := self._judge(task):
                refused.append(outcome)
            else:
                lane.queue.append(task)
        lane.waiting = still_waiting
        return refused

    def _judge(self, task: Task) -> Outcome | None:
        rules = self._rules.get(origin_of(task.url))
        if not rules or not self._settings.robots or self._toolkit.is_in_folder(task.url):
            return None
        if rules.robots:
            line = rules.robots.forbidding_line(target_of(task.url))
            return left_out(task, "robots", line) if line else None
        reason, error = rules.stored.reason, rules.stored.error
        if reason == "robots":
            error = f"robots.txt cannot be read ({error})"
        return left_out(task, reason, error) if reason else Outcome(task, "failed", error=error)

    def check(self, url: str) -> None:
        """For a request that is no task of its own. Raises Refused."""
        if self.lacks(origin_of(url)) or self._judge(Task(0, url, 0, 0, 0, 0, 0)):
            raise Refused("robots", f"robots.txt does not allow {url}")


def origins_of(tasks: list[Task]) -> set[str]:
    return {origin_of(task.url) for task in tasks}
