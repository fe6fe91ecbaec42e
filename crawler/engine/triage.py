"""What becomes of an attempt that went wrong: a retry, a failure, a skip or an outage."""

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
_LEAST_OUTAGE_PAUSE = 0.1
_EVENTS = {"failed": "failed", "retry": "will retry", "outage": "host is down"}


class Triage:
    def __init__(self, settings: Settings, scope: Scope, sender: Sender, log: Log) -> None:
        self._settings, self._scope, self._sender, self._log = settings, scope, sender, log
        self._retries = RetryPolicy(settings)

    def judge(self, task: Task, slot: Slot, error: BaseException) -> Outcome:
        if isinstance(error, CrawlerError):
            raise error
        if isinstance(error, Refused):
            return Outcome(task, "skipped", reason=error.reason, detail=printable(str(error)))
        if not isinstance(error, PageError):
            kind = "plugin" if self._settings.plugins else "internal"
            error = PageError(kind, f"{type(error).__name__}: {error}")
        return self._failure(task, slot, error)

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
            outcome.pause = max(self._settings.backoff, _LEAST_OUTAGE_PAUSE)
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
