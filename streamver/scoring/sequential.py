"""The sequential test: at each step, accept, reject or wait."""

from typing import NamedTuple

from ..dsp.arrays import Floats
from ..messages import Reason, Verdict
from ..models.constants import Constants, StageConstants
from .measures import Measure
from .step import Step


class StepDecision(NamedTuple):
    """The candidate with the most evidence, and any verdict."""

    candidate: int = 0
    score: float | None = None
    evidence: float | None = None
    verdict: Verdict | None = None
    reason: Reason | None = None


class SequentialTest:
    """One attempt's test. With a second `stage`, only a fresh rescoring can accept."""

    def __init__(
        self,
        accept_above: float,
        min_speech_seconds: float,
        constants: Constants,
        stage: StageConstants | None = None,
    ) -> None:
        self.accept_above = accept_above
        self.reject_below = stage.dismiss_below if stage else constants.reject_below
        self._min_speech_seconds, self._constants = min_speech_seconds, constants
        self._stage = stage
        self._rescored: Floats | None = None  # stands until the next rescoring

    def wants_rescoring(self, step: Step) -> bool:
        """Always, unless the first stage rejects the attempt before the first rescoring."""
        if self._rescored is not None:
            return True
        return step.evidence is not None and bool(step.evidence.max() > self.reject_below)

    def decide(self, step: Step, rescored: Floats | None = None) -> StepDecision:
        """Take one step, with the evidence of its rescoring if that was wanted."""
        if step.wrong_words:
            return _ending(StepDecision(), "reject", "wrong_words")
        if not self._stage:
            self.reject_below = self._rising_bound(step.speech_seconds)
        elif rescored is not None:
            self._rescored, self.reject_below = rescored, self._stage.give_up_below
        leader = self._leader(step)
        if leader.evidence is None or step.speech_seconds < self._min_speech_seconds:
            return _ending(leader, "undecided", "too_little_speech") if step.is_last else leader
        if not step.decides:
            return leader
        if leader.evidence >= self.accept_above and (not self._stage or rescored is not None):
            return _ending(leader, "accept", "match")
        if leader.evidence <= self.reject_below:
            return _ending(leader, "reject", "mismatch")
        return _ending(leader, "reject", "not_proven") if step.is_last else leader

    def _rising_bound(self, speech_seconds: float) -> float:
        """More speech raises everyone's evidence: to zero, but half way to an accept at most."""
        lower, (start, end) = self._constants.reject_below, self._constants.rise_seconds
        risen = min(max((speech_seconds - start) / (end - start), 0), 1)
        return lower + risen * min(-lower, (self.accept_above - lower) / 2)

    def _leader(self, step: Step) -> StepDecision:
        evidence = step.evidence if self._rescored is None else self._rescored
        if step.measures is None or evidence is None:
            return StepDecision()
        best = int(evidence.argmax())
        return StepDecision(best, step.measures.item(best, Measure.T_SCORE), evidence.item(best))


def _ending(leader: StepDecision, verdict: Verdict, reason: Reason) -> StepDecision:
    return leader._replace(verdict=verdict, reason=reason)
