"""A door's way to the world."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import NamedTuple, Protocol

from ...dsp.arrays import Floats
from ...messages import AttemptId, Prompt, Score, Update
from ...scoring.step import Rescoring

Reply = Callable[[Floats | None, float], None]  # the evidence, or None on failure; and the time
Spoken = Callable[[bool, float], None]  # whether the words were played; and the time


class Outcome(NamedTuple):
    """How an attempt ended. All but the first two are unknown if it was refused unheard."""

    attempt: AttemptId
    update: Update
    locked_seconds: int = 0
    trace: Sequence[tuple[float, float]] = ()  # speech seconds, evidence
    accept_above: float | None = None
    level_db: float | None = None
    noise_db: float | None = None


class Outlet(Protocol):
    """None of these may make the door wait."""

    def prompt(self, door: str, prompt: Prompt) -> None:
        """Publish that an attempt has started."""

    def speak(self, device: str, words: Sequence[str], spoken: Spoken) -> Callable[[], object]:
        """Say words through a loudspeaker; return a function that cuts them off."""

    def score(self, door: str, score: Score) -> None:
        """Publish how an attempt is going."""

    def decide(self, door: str, outcome: Outcome) -> bool:
        """Publish how it ended; return False if that is no longer possible."""

    def clock(self) -> tuple[float, bool]:
        """The time at this very moment, and whether the daemon is lagging."""

    def rescore(self, rescoring: Rescoring, reply: Reply) -> Future[Floats]:
        """Do the second stage's work elsewhere."""

    def want(self, key: str | None) -> None:
        """Ask for a new view soon: of this speaker, or with None of all."""
