"""The sequential test: accept, reject or wait, at one look every 100 ms of audio."""

from dataclasses import dataclass
from typing import NamedTuple

from ..arrays import Floats, Ints
from ..messages import Reason, Verdict
from .calibration import Bounds, Fusion

LOOK_MS = 100

# A second opinion is offered once there is this much speech, then on a fixed schedule of audio.
FIRST_OPINION_SPEECH_SECONDS = 1.2
OPINION_MS = 3_000
# The tree alone must be surer than usual to turn someone away, since the model could overrule it.
_DISMISS_BELOW = -4.5

# Set on the development set; see `_against_the_others`.
_MIN_CROWD = 3
_CROWD_WEIGHT, _USUAL_CROWD, _MOST_RELIEF = 0.2, -1.0, 0.8


class Ruling(NamedTuple):
    """The test's view of the leading candidate."""

    candidate: int = 0
    score: float | None = None
    evidence: float | None = None
    verdict: Verdict | None = None
    reason: Reason | None = None


class Look(NamedTuple):
    """What is known at one moment. Once there is speech, the arrays run over the candidates."""

    seconds: float
    speech_seconds: float
    scores: Floats | None
    evidence: Floats | None
    decides: bool  # False between the scheduled looks, when only a score is due
    is_last: bool
    opinion_due: bool

    def only(self, candidates: Ints) -> "Look":
        """The look that an attempt with fewer candidates would have had."""
        if self.scores is None or self.evidence is None:
            return self
        return Look(*self[:2], self.scores[candidates], self.evidence[candidates], *self[4:])

    def leader(self) -> Ruling:
        """The candidate with the most evidence, and no verdict."""
        if self.scores is None or self.evidence is None:
            return Ruling()
        best = int(self.evidence.argmax())
        return Ruling(best, self.scores.item(best), self.evidence.item(best))


class Opinion(NamedTuple):
    """What the second stage made of the audio up to some look."""

    cosines: Floats  # one per candidate
    speech_seconds: float


@dataclass
class SequentialTest:
    """One attempt's test. With a `fusion`, only a look that brings a second opinion can accept."""

    bounds: Bounds
    min_speech_seconds: float
    fusion: Fusion | None = None
    _opinion: Opinion | None = None

    def refers(self, look: Look) -> bool:
        """Whether this look is worth the cost of a second opinion."""
        if not (look.opinion_due and self.fusion and look.evidence is not None):
            return False
        return bool(self._opinion or look.evidence.max() > _DISMISS_BELOW)

    def judge(self, look: Look, opinion: Opinion | None = None) -> Ruling:
        """Take one look, with the opinion that `refers` asked for."""
        self._opinion = opinion or self._opinion
        reject_below = self.bounds.reject_below
        if self.fusion and self._opinion and look.evidence is not None:
            look = look._replace(evidence=self.fusion.evidence(look.evidence, *self._opinion))
        elif self.fusion:
            reject_below = _DISMISS_BELOW
        leader = look.leader()
        if not self.fusion and look.evidence is not None and len(look.evidence) >= _MIN_CROWD:
            leader = leader._replace(evidence=_against_the_others(look.evidence))
        if leader.evidence is None or look.speech_seconds < self.min_speech_seconds:
            return Ruling(*leader[:3], "undecided", "too_little_speech") if look.is_last else leader
        if not look.decides:
            return leader
        if leader.evidence >= self.bounds.accept_above and (opinion or not self.fusion):
            return Ruling(*leader[:3], "accept", "match")
        if leader.evidence <= reject_below:
            return Ruling(*leader[:3], "reject", "mismatch")
        return Ruling(*leader[:3], "reject", "not_proven") if look.is_last else leader


def _against_the_others(evidence: Floats) -> float:
    """The leader's evidence, given that the rest show how a stranger fares at this door."""
    best = float(evidence.max())
    others = (float(evidence.sum()) - best) / (len(evidence) - 1)
    return best + min(_CROWD_WEIGHT * (_USUAL_CROWD - others), _MOST_RELIEF)
