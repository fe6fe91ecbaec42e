"""Finds the rate that a host allows, from when it answers 429 and when it lets the crawl in."""

from dataclasses import dataclass

# Each pause is this share of the time for which the host has refused, so the pauses grow.
_PAUSE_GROWTH = 0.5
_LONGEST_PAUSE = 60
# Each answer quickens the pace a little, in case the limit is higher than it seemed.
_PACE_DECAY = 0.99
_QUICKEST_PACE = 0.001
_SLOWEST_PACE = 30


@dataclass
class RateLimit:
    """One host's history of 429 answers. The fields are columns of `hosts`."""

    limited_since: float | None = None
    pace: float = 0
    let_in_at: float | None = None
    answers_since: int = 0

    def on_answers(self, count: int, now: float, paused_until: float) -> None:
        # An answer that arrives during the pause was asked for before it, and says nothing.
        if self.limited_since is not None and now >= paused_until:
            self._end_limit(now)
        self.answers_since += count
        self.pace *= _PACE_DECAY**count
        if self.pace < _QUICKEST_PACE:
            self.pace = 0

    def _end_limit(self, now: float) -> None:
        """From being let in to being let in again, the host served just what its limit allows."""
        if self.let_in_at is not None:
            self.pace = min((now - self.let_in_at) / max(1, self.answers_since), _SLOWEST_PACE)
        self.limited_since = None
        self.let_in_at = now
        self.answers_since = 0

    def on_refusal(self, now: float) -> float:
        """Returns the seconds to pause for."""
        if self.limited_since is None:
            self.limited_since = now
        return min(_PAUSE_GROWTH * (now - self.limited_since), _LONGEST_PAUSE)
