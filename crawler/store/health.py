"""Records what a batch of outcomes says of its hosts: latency, pauses, outages and rate limits."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import starmap

from sqlalchemy import select, update

from crawler.config.model import Settings
from crawler.model import Outcome, Task, is_of_page
from crawler.policy.rate_limit import RateLimit
from crawler.store.database import Database
from crawler.store.expressions import in_batch, select_fields
from crawler.store.hosts import scheme_bit
from crawler.store.tables import hosts

# A host that is down is probed after this share of the time that it has been down.
_PROBE_WAIT_SHARE = 0.25
_LONGEST_PROBE_WAIT = 10


@dataclass
class _Health(RateLimit):
    """A host's row, as far as its answers change it."""

    id: int = 0
    due_at: float = 0
    taken: int = 0
    requests: int = 0
    request_seconds: float = 0
    answered: int = 0
    canary: str | None = None
    first_seconds: float | None = None
    down_since: float | None = None
    given_up: int = 0
    shut_out: str | None = None
    error: str | None = None

    def pause(self, seconds: float, now: float) -> None:
        if seconds:
            self.due_at = max(self.due_at, now + seconds)

    def count(self, outcome: Outcome[Task]) -> None:
        if outcome.elapsed:
            self.requests += 1
            self.request_seconds += outcome.elapsed
        if _is_answer(outcome):
            self.answered |= scheme_bit(outcome.task.url)
        if not is_of_page(outcome):
            return
        if outcome.verdict == "skipped" or not outcome.ends_task:
            self.taken -= 1
        if _is_answer(outcome) and outcome.status == 200:
            self.canary = outcome.task.url
            self.first_seconds = self.first_seconds or outcome.elapsed

    def mark_up(self) -> None:
        self.down_since = None
        self.given_up = 0
        self.shut_out = None
        self.error = None

    def mark_down(self, outage: Outcome[Task], max_outage: float, now: float) -> None:
        self.down_since = self.down_since or now
        self.shut_out = outage.shut_out
        self.error = outage.error
        down_for = now - self.down_since
        # Waiting brings no session back.
        patience = 0 if outage.shut_out == "login" else max_outage - down_for
        self.given_up = int(patience <= 0)
        wait = min(_PROBE_WAIT_SHARE * down_for, _LONGEST_PROBE_WAIT)
        if outage.shut_out:
            # Asking often can prolong a ban.
            wait = down_for
        self.pause(max(0, min(wait, patience)), now)

    def mark_limited(self, patience: float, now: float) -> None:
        self.pause(self.on_refusal(now), now)
        refused_for = now - (self.limited_since or now)
        if refused_for >= patience:
            self.down_since = self.limited_since
            self.given_up = 1
            self.error = f"it has answered only 429, too many requests, for {refused_for:.0f} s"


_HEALTH = select_fields(_Health, hosts).where(in_batch(hosts.c.id))


def _is_answer(outcome: Outcome[Task]) -> bool:
    return outcome.verdict in ("done", "unchanged")


def record(
    db: Database, settings: Settings, outcomes: Collection[Outcome[Task]], now: float
) -> None:
    by_host: dict[int, list[Outcome[Task]]] = {}
    for outcome in outcomes:
        by_host.setdefault(outcome.task.host_id, []).append(outcome)
    found = list(starmap(_Health, db.rows_for_batch(_HEALTH, list(by_host))))
    for host in found:
        _take_in(host, by_host[host.id], settings, now)
    db.update(hosts, [vars(host) for host in found])


def _take_in(host: _Health, outcomes: list[Outcome[Task]], settings: Settings, now: float) -> None:
    answers = sum(map(_is_answer, outcomes))
    if answers and (host.limited_since or host.let_in_at):
        host.on_answers(answers, now, paused_until=host.due_at)
    outage = None
    for outcome in outcomes:
        host.count(outcome)
        host.pause(outcome.pause, now)
        if outcome.verdict == "outage":
            outage = outcome
        # A site that shuts the crawl out may still serve its public pages.
        elif outage and not outage.shut_out and _is_answer(outcome):
            outage = None
    if host.given_up and host.shut_out:
        return
    if outage:
        host.mark_down(outage, settings.max_outage, now)
    elif answers:
        host.mark_up()
    if any(outcome.verdict == "deferred" for outcome in outcomes):
        host.mark_limited(settings.rate_patience, now)


def reopen(db: Database) -> None:
    """Forget what made the last run give up."""
    was_down = hosts.c.down_since.is_not(None)
    was_limited = hosts.c.limited_since.is_not(None) | hosts.c.let_in_at.is_not(None)
    db.run(
        update(hosts)
        .where(was_down | was_limited)
        .values(given_up=0, down_since=None, shut_out=None, limited_since=None, let_in_at=None)
    )


def shuts_out(db: Database, names: Collection[str]) -> bool:
    """Whether one of these hosts turns the crawl away."""
    closed = select(hosts.c.id).where(in_batch(hosts.c.name), hosts.c.shut_out.is_not(None))
    return bool(db.rows_for_batch(closed, list(names)))
