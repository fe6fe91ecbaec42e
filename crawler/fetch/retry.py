"""Which failures are tried again, and when.

tenacity decides. It does not sleep: the wait is stored with the URL, so it holds no thread and
no connection, and the count of attempts survives a crash.
"""

import time
from collections.abc import Callable, Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import TypeVar

from tenacity import (
    RetryCallState,
    Retrying,
    retry_if_exception,
    stop_after_attempt,
    wait_exponential,
    wait_random,
)

from crawler.config.model import Settings
from crawler.errors import PageError

RETRIED_STATUSES = frozenset({408, 429, 500, 502, 503, 504, 520, 521, 522, 523, 524})
# No connection was made, so the page is not at fault.
UNREACHABLE = frozenset({"dns", "connect", "proxy"})
_CUT_OFF = frozenset({"timeout", "deadline", "connection", "tls"})
_PASSING = UNREACHABLE | _CUT_OFF | {"http", "decode", "session", "render"}
_LONGEST_BACKOFF = 60
_T = TypeVar("_T")


class StatusError(PageError):
    """An answer that asks for another try."""

    def __init__(self, status: int, headers: Mapping[str, str]) -> None:
        super().__init__("http", f"status {status}")
        self.status = status
        self.retry_after = _retry_after(headers) if status in (429, 503) else None


def _retry_after(headers: Mapping[str, str]) -> float | None:
    value = headers.get("retry-after", "").strip()
    if value.isascii() and value.replace(".", "", 1).isdigit():
        return float(value)
    try:
        until, sent = parsedate_tz(value), parsedate_tz(headers.get("date"))
        # The server's own clock, if it gave one, is right for its own date.
        return (
            max(0, mktime_tz(until) - (mktime_tz(sent) if sent else time.time())) if until else None
        )
    except (ValueError, OverflowError):
        return None


def may_be_outage(error: PageError) -> bool:
    """Whether a host that is down behind a proxy, or hangs, would fail in this way."""
    if isinstance(error, StatusError):
        return error.status >= 500 and error.retry_after is None
    return error.kind in _CUT_OFF


def is_overload(error: PageError) -> bool:
    if isinstance(error, StatusError):
        return True
    return error.kind in _CUT_OFF or error.kind == "connect"


class RetryPolicy:
    """The settings' rules for how often to try, and how long to wait in between."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._retrying = Retrying(
            retry=retry_if_exception(lambda error: getattr(error, "kind", None) in _PASSING),
            stop=stop_after_attempt(settings.attempts),
            wait=wait_exponential(settings.backoff, max=max(_LONGEST_BACKOFF, settings.backoff))
            + wait_random(0, settings.backoff / 2),
        )

    def next_wait(self, error: PageError, attempt: int) -> float | None:
        """Seconds until the next attempt, or None if there is to be none."""
        state = RetryCallState(self._retrying, None, (), {})
        state.attempt_number = attempt
        state.set_exception((type(error), error, None))
        if not self._retrying.retry(state) or self._retrying.stop(state):
            return None
        return max(self._retrying.wait(state), self.host_pause(error))

    def deferral_wait(self, deferrals: int) -> float:
        """Seconds until a URL that got a 429 is asked for again. It grows as a retry's does."""
        state = RetryCallState(self._retrying, None, (), {})
        state.attempt_number = deferrals + 1
        return self._retrying.wait(state)

    def call(self, send: Callable[[], _T]) -> _T:
        """For a request outside the frontier, which has nowhere to wait but in its thread."""
        return self._retrying.copy(reraise=True)(send)

    def host_pause(self, error: PageError) -> float:
        """Seconds for which the server asks to be left alone altogether."""
        if not isinstance(error, StatusError):
            return 0
        if error.retry_after is not None:
            return min(error.retry_after, self._settings.max_retry_after)
        return self._settings.backoff if error.status == 429 else 0
