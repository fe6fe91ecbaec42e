"""Tells a page that is refused from a crawl that is shut out.

A 403 or a redirect to a login may be one page's true answer, or what every page gets now. So it is
held back, uncommitted, until a witness has been asked: a page of the same host that has worked.
If the witness still works, the answers are stored. If not, their URLs go back to the frontier.

A short ban may be over by the time that the witness is asked. So before a 403 is stored, the
latest of them is asked for again.
"""

from dataclasses import fields

from crawler.model import Outcome, PageTask, Symptom, WitnessTask

# Answers to hold for one question to the witnesses. It doubles while they are cleared, so that
# a large forbidden section costs few extra requests.
_FIRST_BATCH = 8
_LARGEST_BATCH = 32
# Long enough for the host's URLs to be given back, so that nothing more is asked meanwhile.
_SHUT_OUT_PAUSE = 1.2


class Doubts:
    """Owns the doubtful answers that one worker has from one host."""

    def __init__(self, attempts: int) -> None:
        self._attempts = attempts
        self._batch = _FIRST_BATCH
        self.held: list[Outcome[PageTask]] = []
        self.held_since = 0.0
        # A witness speaks only for the answers that came before it was asked: the first so many.
        self._on_trial = 0
        self._witnesses_out = 0
        # A refused page that is asked for again, and the same while it has yet to be queued.
        self._recheck: WitnessTask | None = None
        self._unqueued: list[WitnessTask] = []

    @property
    def is_full(self) -> bool:
        """Nothing but witnesses is requested then."""
        return len(self.held) >= self._batch

    @property
    def can_be_tried(self) -> bool:
        return bool(self.held) and not self._witnesses_out

    def begin_trial(self, witnesses: int) -> list[Outcome[PageTask]]:
        """Returns the outcomes to commit: without a witness, all of them."""
        self._on_trial = len(self.held)
        self._witnesses_out = witnesses
        return [] if witnesses else self._take(self._on_trial)

    def take_questions(self) -> list[WitnessTask]:
        """What must be asked next, before any other URL of the host."""
        questions = self._unqueued
        self._unqueued = []
        return questions

    def dismiss(self) -> list[PageTask]:
        """Drop the answers, so that their URLs can be asked for again."""
        return [outcome.task for outcome in self._take(len(self.held))]

    def review(self, outcome: Outcome[PageTask], now: float) -> list[Outcome[PageTask]]:
        """Take in any outcome of the host. Returns those that can be committed now."""
        if isinstance(outcome.task, WitnessTask):
            self._witnesses_out -= 1
            return self._hear(outcome)
        if not outcome.symptom:
            return [outcome]
        if not self.held:
            self.held_since = now
        self.held.append(outcome)
        return []

    def _hear(self, witness: Outcome[PageTask]) -> list[Outcome[PageTask]]:
        symptom = witness.symptom
        if witness.verdict in ("outage", "deferred"):
            return [_with_fate_of(witness, outcome) for outcome in self._take(len(self.held))]
        if witness.task is self._recheck:
            if not symptom and witness.verdict in ("done", "unchanged"):
                return self._retry("ban: it has ended")
            return self._clear()
        if symptom and symptom.kind == "renewed":
            return self._retry("session: it had to be renewed")
        if symptom and self._confirms(symptom):
            self._batch = _FIRST_BATCH
            return [_shut_out(outcome, symptom) for outcome in self._take(len(self.held))]
        if self._witnesses_out or self._ask_again():
            return []
        return self._clear()

    def _ask_again(self) -> bool:
        """False if no answer on trial could have come from a ban."""
        for outcome in reversed(self.held[: self._on_trial]):
            if outcome.symptom and outcome.symptom.kind == "ban":
                values = [getattr(outcome.task, field.name) for field in fields(PageTask)]
                self._recheck = WitnessTask(*values)
                self._unqueued = [self._recheck]
                self._witnesses_out = 1
                return True
        return False

    def _clear(self) -> list[Outcome[PageTask]]:
        self._batch = min(2 * self._batch, _LARGEST_BATCH)
        return self._take(self._on_trial)

    def _confirms(self, symptom: Symptom) -> bool:
        """A witness may have changed for reasons of its own, but not into the very same answer."""
        return symptom.kind != "change" or any(symptom == held.symptom for held in self.held)

    def _retry(self, error: str) -> list[Outcome[PageTask]]:
        """The answers on trial are void. One that has no attempt left must stand."""
        return [
            Outcome(outcome.task, "retry", error=error)
            if outcome.task.attempts + 1 < self._attempts
            else outcome
            for outcome in self._take(self._on_trial)
        ]

    def _take(self, count: int) -> list[Outcome[PageTask]]:
        taken = self.held[:count]
        del self.held[:count]
        self._on_trial = 0
        return taken


def _with_fate_of(witness: Outcome[PageTask], held: Outcome[PageTask]) -> Outcome[PageTask]:
    return Outcome(held.task, witness.verdict, error=witness.error, pause=witness.pause)


def _shut_out(held: Outcome[PageTask], symptom: Symptom) -> Outcome[PageTask]:
    return Outcome(
        held.task,
        "outage",
        error=f"pages that worked now give {symptom.text}",
        pause=_SHUT_OUT_PAUSE,
        elapsed=held.elapsed,
        shut_out="login" if symptom.kind == "login" else "ban",
    )
