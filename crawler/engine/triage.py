"""What becomes of a failed attempt: a retry, a deferral, a failure, a skip or an outage."""

import time
from contextlib import closing

from crawler.config.model import Settings
from crawler.engine.lane import Slot
from crawler.engine.sender import Sender
from crawler.errors import CrawlerError, PageError, Refused
from crawler.fetch.retry import UNREACHABLE, RetryPolicy, StatusError, is_overload, may_be_outage
from crawler.logs import Log
from crawler.model import Outcome, Task
from crawler.policy.scope import Scope
from crawler.store.hosts import scheme_bit
from crawler.text import printable
from crawler.urls import host_of, origin_of

# After so many failures in a row, find out whether the whole host is down.
_FAILURES_BEFORE_PROBE = 8
_DEFERRALS_BEFORE_PROBE = 3
_LEAST_PAUSE = 0.1
_EVENTS = {"failed": "failed", "retry": "will retry", "outage": "host is down"}


def left_out(task: Task, reason: str, detail: str | None) -> Outcome:
    """Skipping a URL drops its old answer, which only the user's own filter may do."""
    if task.had_good_answer and reason != "filter":
        return Outcome(task, "failed", error=f"{reason}: {detail}")
    return Outcome(task, "skipped", reason=reason, detail=detail)


class Triage:
    def __init__(self, settings: Settings, scope: Scope, sender: Sender, log: Log) -> None:
        self._settings, self._scope, self._sender, self._log = settings, scope, sender, log
        self._retries = RetryPolicy(settings)

    def judge(self, task: Task, slot: Slot, error: BaseException) -> Outcome:
        if isinstance(error, CrawlerError):
            raise error
        if isinstance(error, Refused):
            return left_out(task, error.reason, printable(str(error)))
        if not isinstance(error, PageError):
            kind = "plugin" if self._settings.plugins else "internal"
            error = PageError(kind, f"{type(error).__name__}: {error}")
        if isinstance(error, StatusError) and self._is_rate_limit(task, slot, error):
            return self._deferral(task, slot, error)
        return self._failure(task, slot, error)

    def _is_rate_limit(self, task: Task, slot: Slot, error: StatusError) -> bool:
        if error.status != 429 or not task.id or not self._scope.covers_host(host_of(task.url)):
            return False
        canary = slot.lane.host.canary
        if task.deferrals < _DEFERRALS_BEFORE_PROBE or not (canary and slot.held):
            return True
        # While other pages are served, the 429 is this page's own answer.
        try:
            return self._status_of(slot, canary, "HEAD") == 429
        except PageError:
            return True

    def _deferral(self, task: Task, slot: Slot, error: StatusError) -> Outcome:
        pause = self._retries.host_pause(error)
        if error.retry_after is None and (pace := slot.lane.host.pace):
            # The crawl is close to the limit already, so a short pause is enough to try.
            pause = min(pause, 2 * pace)
        pause = max(pause, _LEAST_PAUSE)
        wait = max(pause, self._retries.deferral_wait(task.deferrals))
        self._log.info("rate limited", url=task.url, pause=pause)
        return Outcome(task, "deferred", error.status, error=str(error), wait=wait, pause=pause)

    def _failure(self, task: Task, slot: Slot, error: PageError) -> Outcome:
        attempt = task.attempts + 1
        wait = self._retries.next_wait(error, attempt)
        only_checked = self._settings.external and not self._scope.covers_host(host_of(task.url))
        if only_checked and isinstance(error, StatusError):
            wait = None
        outcome = Outcome(
            task,
            "failed" if wait is None else "retry",
            error.status if isinstance(error, StatusError) else None,
            error=printable(str(error))[:500],
            wait=wait or 0,
            pause=self._retries.host_pause(error),
            overloaded=is_overload(error),
        )
        slot.lane.failures_in_a_row += outcome.overloaded
        if not only_checked and self._is_outage(task, slot, error, last_attempt=wait is None):
            self._sender.offline = True
            outcome.verdict = "outage"
            outcome.pause = max(self._settings.backoff, _LEAST_PAUSE)
        elif not task.id:
            # robots.txt has no row in the frontier to wait in, and nothing can go before it.
            outcome.pause = max(outcome.pause, outcome.wait)
        event = _EVENTS[outcome.verdict]
        emit = self._log.info if outcome.verdict == "retry" or not task.id else self._log.warning
        emit(event, url=task.url, kind=error.kind, error=outcome.error, attempt=attempt)
        return outcome

    def _is_outage(self, task: Task, slot: Slot, error: PageError, last_attempt: bool) -> bool:
        lane = slot.lane
        has_answered = bool(lane.host.answered & scheme_bit(task.url))
        if error.kind in UNREACHABLE:
            # A host that never answered is taken for dead, unless the network itself is in doubt.
            return has_answered or (self._sender.offline and not lane.host.answered)
        if not (has_answered and may_be_outage(error) and lane.host.canary):
            return False
        in_doubt = lane.host.down or lane.failures_in_a_row >= _FAILURES_BEFORE_PROBE
        if not (in_doubt or last_attempt) or not slot.held:
            return False
        if self._answers(slot, lane.host.canary):
            lane.failures_in_a_row = 0
            return False
        return True

    def _answers(self, slot: Slot, canary: str) -> bool:
        """Whether a URL that worked before still does. One error is no outage, so it gets two."""
        for _ in range(2):
            try:
                status = self._status_of(slot, canary, "HEAD")
                if status in (405, 501):
                    status = self._status_of(slot, f"{origin_of(canary)}/robots.txt", "GET")
            except Exception:
                status = 599
            if status < 500:
                return True
            time.sleep(min(self._settings.backoff, 0.5))
        return False

    def _status_of(self, slot: Slot, url: str, method: str) -> int:
        with closing(self._sender.send(slot, url, method=method)) as response:
            return response.status
