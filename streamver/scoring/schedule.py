"""When the second stage rescores an attempt, and which of its audio it embeds."""

from ..models.constants import StageConstants
from .step import Span, Step


class Schedule:
    """Follows one stream, step by step."""

    def __init__(self, constants: StageConstants, min_speech_seconds: float) -> None:
        self._constants = constants
        self._least_speech = max(min_speech_seconds, constants.least_speech_seconds)
        self._spans: tuple[Span, ...] = ()
        self._speech_seconds, self._speech_start, self._speech_end, self._now = 0.0, 0, 0, 0

    def due(self, step: Step) -> tuple[Span, ...]:
        """Take the next step that decides; return the spans to embed at it, if any."""
        before, self._now = self._now, round(1000 * step.seconds)
        if step.speech_seconds > self._speech_seconds:
            if not self._speech_seconds:
                self._speech_start = max(before - self._constants.lead_ms, 0)
            self._speech_seconds, self._speech_end = step.speech_seconds, self._now
        if self._speech_seconds < self._least_speech or not (step.is_last or self._is_time()):
            return ()
        self._spans = self._cut()
        return self._spans

    def _is_time(self) -> bool:
        own = self._constants
        for_first = self._speech_seconds >= own.first_speech_seconds or self._now == own.first_ms
        return (for_first and not self._spans) or self._now % own.period_ms == 0

    def _cut(self) -> tuple[Span, ...]:
        """The long spans that were due before, and one for the speech since."""
        own = self._constants
        settled = tuple((start, end) for start, end in self._spans if end - start > own.settled_ms)
        if not settled:
            return ((self._speech_start, self._speech_end),)
        start, end = settled[-1][1], self._speech_end
        return (*settled, (min(start, end - own.shortest_ms), end)) if end > start else settled
