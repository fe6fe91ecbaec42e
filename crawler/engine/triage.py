"""What becomes of a failed attempt: a retry, a deferral, a failure, a skip or an outage."""

import time
from contextlib import closing
from typing import TypeVar

from crawler.config.model import Settings
from crawler.engine.scheduler import Slot
from crawler.engine.sender import Sender
from crawler.errors import CrawlerError, PageError, Refused
from crawler.fetch.retry import UNREACHABLE, RetryPolicy, StatusError, is_overload, may_be_outage
from crawler.logs import Log
from crawler.model import Outcome, PageTask, RobotsTask, Task
from crawler.policy.scope import Scope
from crawler.store.hosts import scheme_bit
from crawler.text import printable
from crawler.urls import origin_of

# After so many failures in a row, find out whether the whole host is down.
_FAILURES_BEFORE_PROBE = 8
# After so many 429s for one URL, find out whether the host sends them for others too.
_DEFERRALS_BEFORE_PROBE = 3
# One error is no outage, so a probe that fails is sent once more.
_PROBES = 2
_LONGEST_WAIT_BETWEEN_PROBES = 0.5
_LEAST_PAUSE = 0.1
_LONGEST_ERROR = 500
_HEAD_IS_UNKNOWN = (405, 501)
_EVENTS = {"failed": "failed", "retry": "will retry", "outage": "host is down"}
_Task = TypeVar("_Task", bound=Task)


def left_out(task: _Task, reason: str, detail: str | None) -> Outcome[_Task]:
    """Skipping a URL drops its old answer, which only the user's own filter may do."""
    if isinstance(task, PageTask) and task.had_good_answer and reason != "filter":
        return Outcome(task, "failed", error=f"{reason}: {detail}")
    return Outcome(task, "skipped", reason=reason, detail=detail)


class Triage:
    """Turns an exception into an outcome. To judge one, it may ask for a page that has worked."""

    def __init__(self, settings: Settings, scope: Scope, sender: Sender, log: Log) -> None:
        self._settings = settings
        self._scope = scope
        self._sender = sender
        self._log = log
        self._retries = RetryPolicy(settings)

    def judge(self, slot: Slot, error: BaseException) -> Outcome[Task]:
        task = slot.task
        if isinstance(error, CrawlerError):
            raise error
        if isinstance(error, Refused):
            return left_out(task, error.reason, printable(str(error)))
        if not isinstance(error, PageError):
            kind = "plugin" if self._settings.plugins else "internal"
            error = PageError(kind, f"{type(error).__name__}: {error}")
        return self._deferral(slot, error) or self._failure(slot, error)

    def _deferral(self, slot: Slot, error: PageError) -> Outcome[Task] | None:
        """The outcome if the error is the host's rate limit."""
        task = slot.task
        if not (isinstance(task, PageTask) and isinstance(error, StatusError)):
            return None
        if error.status != 429 or not self._scope.covers_host(slot.host.name):
            return None
        # While other pages are served, the 429 is this page's own answer.
        if task.deferrals >= _DEFERRALS_BEFORE_PROBE and self._probe(slot) not in (None, 429):
            return None
        pause = self._retries.host_pause(error)
        if error.retry_after is None and slot.host.pace:
            # The crawl is close to the limit already, so a short pause is enough to try.
            pause = min(pause, 2 * slot.host.pace)
        pause = max(pause, _LEAST_PAUSE)
        wait = max(pause, self._retries.deferral_wait(task.deferrals))
        self._log.info("rate limited", url=task.url, pause=pause)
        return Outcome(task, "deferred", error.status, error=str(error), wait=wait, pause=pause)

    def _failure(self, slot: Slot, error: PageError) -> Outcome[Task]:
        task = slot.task
        attempt = task.attempts + 1
        outcome = Outcome(task, "failed", error=printable(str(error))[:_LONGEST_ERROR])
        outcome.pause = self._retries.host_pause(error)
        outcome.overloaded = is_overload(error)
        wait = self._retries.next_wait(error, attempt)
        is_only_checked = self._settings.external and not self._scope.covers_host(slot.host.name)
        if isinstance(error, StatusError):
            outcome.status = error.status
            if is_only_checked:
                wait = None
        if wait is not None:
            outcome.verdict = "retry"
            outcome.wait = wait
        if not is_only_checked and self._is_outage(slot, error, outcome):
            self._sender.seems_offline = True
            outcome.verdict = "outage"
            outcome.pause = max(self._settings.backoff, _LEAST_PAUSE)
        elif isinstance(task, RobotsTask):
            # It has no row in the frontier to wait in, and nothing can go before it.
            outcome.pause = max(outcome.pause, outcome.wait)
        is_minor = outcome.verdict == "retry" or isinstance(task, RobotsTask)
        emit = self._log.info if is_minor else self._log.warning
        event = _EVENTS[outcome.verdict]
        emit(event, url=task.url, kind=error.kind, error=outcome.error, attempt=attempt)
        return outcome

    def _is_outage(self, slot: Slot, error: PageError, outcome: Outcome[Task]) -> bool:
        """Notes in the outcome if it finds the host up, or up again."""
        host = slot.host
        has_answered = bool(host.answered & scheme_bit(slot.task.url))
        if error.kind in UNREACHABLE:
            # A host that never answered is taken for dead, unless the network itself is in doubt.
            return has_answered or (self._sender.seems_offline and not host.answered)
        if not (has_answered and may_be_outage(error) and host.canary and slot.is_held):
            return False
        is_in_doubt = host.is_down or slot.failures_in_a_row + 1 >= _FAILURES_BEFORE_PROBE
        if not (is_in_doubt or outcome.verdict == "failed"):
            return False
        was_down = host.is_down
        for _ in range(_PROBES):
            status = self._probe(slot)
            if status is not None and status < 500:
                outcome.host_is_up = True
                if was_down:
                    self._allow_extra_attempt(outcome)
                return False
            was_down = True
            time.sleep(min(self._settings.backoff, _LONGEST_WAIT_BETWEEN_PROBES))
        return True

    def _allow_extra_attempt(self, outcome: Outcome[Task]) -> None:
        """The error may be the last of an outage, so the URL does not fail on it. Only once."""
        if outcome.verdict == "failed" and outcome.task.attempts < self._settings.attempts:
            outcome.verdict = "retry"

    def _probe(self, slot: Slot) -> int | None:
        """The status that a URL which has worked gives now. None if there is no answer."""
        canary = slot.host.canary
        if not (canary and slot.is_held):
            return None
        try:
            status = self._status_of(slot, canary, "HEAD")
            if status in _HEAD_IS_UNKNOWN:
                status = self._status_of(slot, f"{origin_of(canary)}/robots.txt", "GET")
        except Exception:
            return None
        return status

    def _status_of(self, slot: Slot, url: str, method: str) -> int:
        with closing(self._sender.send(slot, url, method=method)) as response:
            return response.status
