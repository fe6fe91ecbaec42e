"""One worker's share of one host: its claimed URLs, its connections and its cookies."""

import time
from collections import deque

from crawler.config.model import Settings
from crawler.engine.doubts import Doubts
from crawler.engine.throttle import Throttle
from crawler.fetch.cookies import Jar
from crawler.model import Cookie, Outcome, Task, cookie_site
from crawler.store.hosts import Host
from crawler.urls import hostname_of

_HORIZON = 0.15
# A doubtful answer is held for so many seconds, or for so many delays if that is longer.
_LONGEST_DOUBT = 2
_MOST_DELAYS_IN_DOUBT = 8


class Lane:
    def __init__(self, host: Host, settings: Settings, cookie_changes: deque[Cookie]) -> None:
        self.host = host
        self._settings = settings
        self.queue: deque[Task] = deque()
        # Claimed, but robots.txt has yet to rule on them.
        self.waiting: list[Task] = []
        self.fetching_robots: set[str] = set()
        self.slots = 0
        self.in_flight = 0
        # Answers that have arrived, and wait for the parse thread.
        self.unparsed = 0
        self.doubts = Doubts(settings.attempts)
        self.next_at = 0.0
        self.active_at = time.monotonic()
        self.claimed = self.completed = 0
        # Seconds for which a request takes up a slot, smoothed.
        self.turnaround: float | None = None
        self.failures_in_a_row = 0
        self.throttle = Throttle(settings.connections)
        self.site = cookie_site(hostname_of(host.name))
        self.jar = Jar()
        self.cookie_serial = 0
        self._cookie_changes = cookie_changes

    @property
    def delay(self) -> float:
        return max(self._settings.delay, self.host.crawl_delay)

    def reserve(self, slots: int, most: int) -> int:
        """How many URLs to hold beyond those in flight: what it gets through in a moment."""
        expected = int(slots * _HORIZON / self.turnaround) if self.turnaround else 0
        # One quick answer says little, and what is held here is kept from idle workers.
        return min(expected, 2 * self.completed, most)

    def can_start(self, now: float) -> bool:
        if not self.queue or self.in_flight >= self.slots or self.next_at > now:
            return False
        return self.queue[0].is_witness or not self.doubts.is_full

    def start(self, now: float) -> Task:
        self.in_flight += 1
        if self.host.pace:
            # The other workers send their share of the requests in between.
            self.next_at = now + self.host.pace * self.host.allowed / self.slots
        return self.queue.popleft()

    def needs_witnesses(self, has_new_tasks: bool, now: float) -> bool:
        if not self.doubts.can_be_tried:
            return False
        is_busy = has_new_tasks or self.queue or self.waiting or self.in_flight or self.unparsed
        longest = max(_LONGEST_DOUBT, _MOST_DELAYS_IN_DOUBT * self.delay)
        is_overdue = now - self.doubts.held_since > longest
        return self.doubts.is_full or self.host.down or is_overdue or not is_busy

    @property
    def tasks(self) -> list[Task]:
        """Its claims, apart from those that are being fetched or parsed."""
        doubted = [outcome.task for outcome in self.doubts.held]
        return [task for task in (*self.queue, *self.waiting, *doubted) if not task.is_witness]

    def receive_cookies(self, url: str, headers: list[str]) -> None:
        self._cookie_changes.extend(self.jar.receive(url, headers, self.site))

    def observe(self, slot: "Slot", outcome: Outcome) -> None:
        if not outcome.elapsed:
            return
        if not outcome.overloaded:
            self.failures_in_a_row = 0
        if outcome.task.id:
            self.completed += 1
            taken = outcome.elapsed + self.delay
            self.turnaround = 0.8 * (self.turnaround or taken) + 0.2 * taken
            self.throttle.observe(slot.started_at, slot.latency, outcome.overloaded)


class Slot:
    """The right to have one request in flight to a host."""

    __slots__ = ("elapsed", "held", "lane", "latency", "started_at")

    def __init__(self, lane: Lane) -> None:
        self.lane = lane
        self.held = True
        self.started_at = self.latency = self.elapsed = 0.0

    def before_request(self) -> None:
        """A second request in one slot keeps the delay, and any pause, like any other."""
        if not self.started_at:
            self.started_at = time.monotonic()
        elif (wait := max(self.lane.delay, self.lane.next_at - time.monotonic())) > 0:
            time.sleep(wait)

    def after_headers(self) -> None:
        self.latency = self.latency or time.monotonic() - self.started_at

    def release(self, now: float, pause: float = 0) -> None:
        """The dispatcher's lock must be held."""
        lane, self.held = self.lane, False
        if self.started_at:
            self.elapsed = now - self.started_at
            # Counted from the answer: only then is it sure that the server has the request.
            pause = max(pause, lane.delay)
        lane.in_flight -= 1
        lane.active_at = now
        if pause:
            lane.next_at = max(lane.next_at, now + pause)
