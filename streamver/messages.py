"""What an attempt reports, and the JSON in which the daemon and `--json` publish it."""

import time
from typing import Literal, NamedTuple, Self

import msgspec

Verdict = Literal["accept", "reject", "undecided"]
Reason = Literal[
    "match",
    "mismatch",
    "not_proven",
    "too_little_speech",
    "wrong_words",
    # Only a door gives these:
    "bad_claim",
    "unknown_speaker",
    "not_allowed",
    "locked_out",
    "replay",
    "too_faint",
    "superseded",
    "no_audio",
    "timeout",
    "lag",
    "source_lost",
    "enrolling",
    "conflict",
    "stopping",
    "fault",
]
AttemptId = str | int

EXPIRY_SECONDS = 3.0


class Update(NamedTuple):
    """Where an attempt stands."""

    speaker: str | None = None  # with no claim, None until someone is accepted
    score: float | None = None  # T-normalised; None until speech has been scored
    evidence: float | None = None  # the calibrated log-likelihood ratio
    speech_seconds: float = 0.0
    seconds: float = 0.0  # of audio heard
    decision: Verdict | None = None
    reason: Reason | None = None


class Prompt(msgspec.Struct, frozen=True):
    """The payload of a door's `prompt` topic."""

    attempt: AttemptId
    words: tuple[str, ...]


class Score(msgspec.Struct, frozen=True):
    """The payload of a door's `score` topic."""

    attempt: AttemptId
    speaker: str | None
    score: float | None
    evidence: float | None
    speech_seconds: float
    reject_below: float
    accept_above: float


class Decision(msgspec.Struct, frozen=True, omit_defaults=True):
    """The payload of a door's `decision` topic."""

    attempt: AttemptId
    door: str | None
    decision: Verdict
    speaker: str | None
    score: float | None
    evidence: float | None
    speech_seconds: float
    reason: Reason
    time: float
    expires: float
    locked_seconds: int = 0  # for which that name is now locked out

    @classmethod
    def of(
        cls, update: Update, attempt: AttemptId, door: str | None, locked_seconds: int = 0
    ) -> Self:
        """Stamp a final update with the time."""
        now = round(time.time(), 3)
        return cls(
            attempt,
            door,
            update.decision or "undecided",
            update.speaker,
            update.score,
            update.evidence,
            update.speech_seconds,
            update.reason or "fault",
            now,
            now + EXPIRY_SECONDS,
            locked_seconds,
        )
