"""Uses fewer of a host's connections while it struggles, and more again when it recovers.

Slow answers alone prove nothing: the pages may just be heavy. So the throttle halves the
connections as a trial, and keeps the cut only if the answers got faster for it.
"""

from statistics import median
from typing import NamedTuple

_LEAST_SAMPLES = 10
_LEAST_SECONDS = 0.2
# Differences below this are noise from our own process and the network.
_NOISE = 0.02
_FAILING_SHARE = 0.3
# A host struggles at so many times its usual latency, and has recovered below so many.
_STRUGGLING_FACTOR = 2
_RECOVERED_FACTOR = 1.5
# A cut is kept if it brings the latency down to this share of what it was.
_WORTHWHILE_SHARE = 0.75


class _Trial(NamedTuple):
    """The connections and the latency from before a cut."""

    allowed: int
    latency: float


class Throttle:
    """Owns one worker's recent latencies and failures for one host."""

    def __init__(self, most: int) -> None:
        self._most = most
        # The latency of the host when it is not struggling.
        self.usual: float | None = None
        self._trial: _Trial | None = None
        self._allowed = 0
        self._since = 0.0
        self._latencies: list[float] = []
        self._failures = 0

    def observe(self, started_at: float, latency: float, failed: bool) -> None:
        if started_at < self._since:
            return
        if failed:
            self._failures += 1
        else:
            self._latencies.append(latency)

    def decide(self, allowed: int, slots: int, now: float, cpu_bound: bool) -> int:
        """How many connections the host should have from now on."""
        if allowed != self._allowed:
            self._start_window(allowed, now)
        samples = len(self._latencies) + self._failures
        if samples < max(_LEAST_SAMPLES, 2 * slots) or now - self._since < _LEAST_SECONDS:
            return allowed
        if self._failures > _FAILING_SHARE * samples:
            self._trial = None
            wanted = max(1, allowed // 2)
        else:
            wanted = self._by_latency(allowed, median(self._latencies), cpu_bound)
        self._start_window(wanted, now)
        return wanted

    def _start_window(self, allowed: int, now: float) -> None:
        self._allowed = allowed
        self._since = now
        self._latencies = []
        self._failures = 0

    def _by_latency(self, allowed: int, latency: float, cpu_bound: bool) -> int:
        trial = self._trial
        self._trial = None
        if trial and latency > _WORTHWHILE_SHARE * trial.latency:
            self.usual = max(latency, trial.latency)
            return trial.allowed
        # What is usual follows a falling latency, and ignores a rising one.
        usual = self.usual or latency
        usual = self.usual = min(usual, (usual + latency) / 2)
        # While our own CPU is the limit, most of a latency is spent waiting for it.
        if cpu_bound or latency < _RECOVERED_FACTOR * usual + _NOISE:
            return min(self._most, allowed + max(1, allowed // 2))
        if latency > _STRUGGLING_FACTOR * usual + _NOISE:
            if allowed > 1:
                self._trial = _Trial(allowed, latency)
                return allowed // 2
            self.usual = latency
        return allowed
