"""The sequential test: accept, reject or wait, at one look every 100 ms of audio."""

from typing import NamedTuple

from ..arrays import Floats, Ints
from ..messages import Reason, Verdict
from .calibration import Bounds, Fusion

LOOK_MS = 100

# More speech raises everyone's evidence, so over these seconds the lower bound rises: to zero, but
# no more than half way to the upper. An owner who is under it by then does not get in later.
_RISE_FROM, _RISE_UNTIL = 1.0, 4.0

# The tree alone must be surer than usual to turn someone away, since a second stage could overrule
# it. That stage need not be as sure: its next opinion is dear, and would seldom differ enough.
_DISMISS_BELOW, _GIVE_UP_BELOW = -5.0, -1.5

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


class SequentialTest:
    """One attempt's test, on the tree's and the voiceprint's evidence."""

    def __init__(self, bounds: Bounds, min_speech_seconds: float) -> None:
        self.bounds, self._min_speech_seconds = bounds, min_speech_seconds
        self.reject_below = bounds.reject_below  # as it stands after the latest look

    def refers(self, look: Look) -> bool:
        """Whether a second opinion that is on offer at this look is worth its cost."""
        return False

    def judge(self, look: Look, cosines: Floats | None = None) -> Ruling:
        """Take one look, with the second opinion if `refers` asked for it."""
        lower, upper = self.bounds
        risen = (look.speech_seconds - _RISE_FROM) / (_RISE_UNTIL - _RISE_FROM)
        self.reject_below = lower + min(-lower, (upper - lower) / 2) * min(max(risen, 0), 1)
        leader = look.leader()
        if look.evidence is not None and len(look.evidence) >= _MIN_CROWD:
            leader = leader._replace(evidence=_against_the_others(look.evidence))
        return self._rule(look, leader, may_accept=True)

    def _rule(self, look: Look, leader: Ruling, may_accept: bool) -> Ruling:
        if leader.evidence is None or look.speech_seconds < self._min_speech_seconds:
            return Ruling(*leader[:3], "undecided", "too_little_speech") if look.is_last else leader
        if not look.decides:
            return leader
        if may_accept and leader.evidence >= self.bounds.accept_above:
            return Ruling(*leader[:3], "accept", "match")
        if leader.evidence <= self.reject_below:
            return Ruling(*leader[:3], "reject", "mismatch")
        return Ruling(*leader[:3], "reject", "not_proven") if look.is_last else leader


class ConfirmedTest(SequentialTest):
    """The test with a second stage. Only an opinion accepts, and each stands until the next."""

    def __init__(self, bounds: Bounds, min_speech_seconds: float, fusion: Fusion) -> None:
        super().__init__(bounds, min_speech_seconds)
        self._fusion, self.reject_below = fusion, _DISMISS_BELOW
        self._fused: Floats | None = None

    def refers(self, look: Look) -> bool:
        """Every opinion is, unless the tree dismisses the attempt before the first."""
        if self._fused is not None:
            return True
        return look.evidence is not None and bool(look.evidence.max() > _DISMISS_BELOW)

    def judge(self, look: Look, cosines: Floats | None = None) -> Ruling:
        """Take one look, with the second opinion if `refers` asked for it."""
        if cosines is not None and look.evidence is not None:
            self._fused = self._fusion.evidence(look.evidence, cosines, look.speech_seconds)
            self.reject_below = _GIVE_UP_BELOW
        if self._fused is not None:
            look = look._replace(evidence=self._fused)
        return self._rule(look, look.leader(), may_accept=cosines is not None)


def _against_the_others(evidence: Floats) -> float:
    """The leader's evidence, given that the rest show how a stranger fares at this door."""
    best = float(evidence.max())
    others = (float(evidence.sum()) - best) / (len(evidence) - 1)
    return best + min(_CROWD_WEIGHT * (_USUAL_CROWD - others), _MOST_RELIEF)
