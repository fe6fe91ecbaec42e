"""Records what a batch of outcomes says of its hosts: latency, pauses, outages and rate limits."""

from collections.abc import Collection
from dataclasses import astuple, dataclass

from crawler.config.model import Settings
from crawler.model import Outcome
from crawler.policy.rate_limit import RateLimit
from crawler.store.database import Database, singles
from crawler.store.hosts import postpone, scheme_bit

_LONGEST_PROBE_WAIT = 10


@dataclass
class _News:
    """What one batch says of one host."""

    requests: int = 0
    seconds: float = 0
    given_back: int = 0
    answers: int = 0
    schemes: int = 0
    canary: str | None = None
    first_seconds: float | None = None
    pause: float = 0
    # The outcome that says that it is down, if that is the latest evidence.
    outage: Outcome | None = None
    rate_limited: bool = False

    def add(self, outcome: Outcome) -> None:
        task = outcome.task
        if outcome.elapsed:
            self.requests += 1
            self.seconds += outcome.elapsed
        if task.id and outcome.verdict in ("retry", "deferred", "outage", "skipped"):
            self.given_back += 1
        self.pause = max(self.pause, outcome.pause)
        if outcome.verdict == "outage":
            self.outage = outcome
        elif outcome.verdict == "deferred":
            self.rate_limited = True
        elif outcome.verdict in ("done", "unchanged"):
            self.answers += 1
            self.schemes |= scheme_bit(task.url)
            # A site that shuts the crawl out may still serve its public pages.
            if self.outage and not self.outage.shut_out:
                self.outage = None
            if task.id and outcome.status == 200:
                self.canary = task.url
                self.first_seconds = self.first_seconds or outcome.elapsed


@dataclass
class _Trouble:
    """Columns of `hosts`."""

    down_since: float | None = None
    given_up: int = 0
    shut_out: str | None = None
    error: str | None = None


def record(db: Database, settings: Settings, outcomes: Collection[Outcome], now: float) -> None:
    news = {outcome.task.host_id: _News() for outcome in outcomes}
    for outcome in outcomes:
        news[outcome.task.host_id].add(outcome)
    db.run_batch(
        """UPDATE hosts SET requests = hosts.requests + b.requests,
            request_seconds = request_seconds + b.seconds, taken = taken - b.given_back,
            answered = hosts.answered | b.schemes, canary = coalesce(b.canary, hosts.canary),
            first_seconds = coalesce(hosts.first_seconds, b.first)
        FROM batch b WHERE hosts.id = b.id""",
        "id:int requests:int seconds:real given_back:int schemes:int canary:text first:real",
        [
            (id, n.requests, n.seconds, n.given_back, n.schemes, n.canary, n.first_seconds)
            for id, n in news.items()
        ],
    )
    _record_trouble(db, settings, news, now)
    postpone(db, {id: now + host.pause for id, host in news.items() if host.pause})


def _record_trouble(db: Database, settings: Settings, news: dict[int, _News], now: float) -> None:
    changed = []
    for id, paused_until, *columns in db.packed_batch(
        """h.id, h.due_at, h.down_since, h.given_up, h.shut_out, h.error,
        h.limited_since, h.pace, h.let_in_at, h.answers_since""",
        "FROM batch CROSS JOIN hosts h WHERE h.id = batch.id",
        "id:int",
        singles(news),
    ):
        host = news[id]
        trouble = _after_outage(_Trouble(*columns[:4]), host, settings, now)
        limit = RateLimit(*columns[4:])
        if host.answers and (limit.limited_since or limit.let_in_at):
            limit.on_answers(host.answers, now, paused_until)
        if host.rate_limited:
            host.pause = max(host.pause, limit.on_refusal(now))
            if (refused_for := now - (limit.limited_since or now)) >= settings.rate_patience:
                error = f"it has answered only 429, too many requests, for {refused_for:.0f} s"
                trouble = _Trouble(limit.limited_since, given_up=1, error=error)
        if (row := [*astuple(trouble), *astuple(limit)]) != columns:
            changed.append((id, *row))
    db.run_batch(
        """UPDATE hosts SET down_since = b.down_since, given_up = b.given_up, shut_out = b.shut_out,
            error = b.error, limited_since = b.limited_since, pace = b.pace,
            let_in_at = b.let_in_at, answers_since = b.answers_since
        FROM batch b WHERE hosts.id = b.id""",
        """id:int down_since:real given_up:int shut_out:text error:text
        limited_since:real pace:real let_in_at:real answers_since:int""",
        changed,
    )


def _after_outage(before: _Trouble, host: _News, settings: Settings, now: float) -> _Trouble:
    """Also lengthens the host's pause, for as long as it stays down."""
    if before.given_up and before.shut_out:
        return before
    if not host.outage:
        return _Trouble() if host.answers else before
    down_since = before.down_since or now
    down_for = now - down_since
    shut_out = host.outage.shut_out
    # Waiting brings no session back.
    left = 0 if shut_out == "login" else settings.max_outage - down_for
    # Asking often can prolong a ban.
    pause = down_for if shut_out else min(down_for / 4, _LONGEST_PROBE_WAIT)
    host.pause = max(host.pause, min(pause, left))
    return _Trouble(down_since, int(left <= 0), shut_out, host.outage.error)


def reopen(db: Database) -> None:
    """Forget what made the last run give up."""
    db.run(
        """UPDATE hosts SET given_up = 0, down_since = NULL, shut_out = NULL, limited_since = NULL,
            let_in_at = NULL
        WHERE down_since IS NOT NULL OR limited_since IS NOT NULL OR let_in_at IS NOT NULL"""
    )


def shuts_out(db: Database, hosts: Collection[str]) -> bool:
    """Whether one of these hosts turns the crawl away."""
    rest = "FROM batch CROSS JOIN hosts h WHERE h.name = batch.name AND h.shut_out IS NOT NULL"
    return bool(db.packed_batch("h.id", rest, "name:text", singles(hosts)))
