"""One attempt's second opinions: when they are on offer, and which audio each one embeds."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Pcm
from ..hearing import Hearing
from ..scoring.decision import LOOK_MS, Look

Span = tuple[int, int]  # in milliseconds of the attempt's audio

_LEAST_SPEECH_SECONDS = 0.8  # for any opinion
_ENOUGH_SPEECH_SECONDS, _FIRST_MS = 1.2, 2_000  # whichever is reached sooner brings the first
_PERIOD_MS = 3_000  # the others come at its multiples, and at the end
_LEAD_MS = 300  # the gate opens late
_SETTLED_MS = 2_000  # a longer span embeds well enough not to be heard again
_SHORTEST_MS = 1_000


class Offer(NamedTuple):
    """An opinion that could be had. It costs nothing until it is asked for."""

    spans: tuple[Span, ...]
    ask: Callable[[], Floats]  # slow; each candidate's cosine, less their share of the handicap


class Consultation:
    """Follows a hearing look by look. No span is embedded twice."""

    def __init__(
        self,
        hearing: Hearing,
        embed: Callable[[Pcm], Floats],
        enrolled: Floats,
        handicap_share: float,
        min_speech_seconds: float,
    ) -> None:
        self._hearing, self._enrolled, self._handicap_share = hearing, enrolled, handicap_share
        self._embed = cache(lambda start, end: (end - start) * embed(hearing.audio(start, end)))
        self._least_speech = max(min_speech_seconds, _LEAST_SPEECH_SECONDS)
        self._spans: tuple[Span, ...] = ()
        self._speech_seconds, self._speech_start, self._speech_end = 0.0, 0, 0

    def offer(self, look: Look) -> Offer | None:
        """Take the hearing's latest look; return the opinion that is due at it, if any."""
        if not look.decides:
            return None
        now = round(1000 * look.seconds)
        if look.speech_seconds > self._speech_seconds:
            if not self._speech_seconds:
                self._speech_start = max(now - LOOK_MS - _LEAD_MS, 0)
            self._speech_seconds, self._speech_end = look.speech_seconds, now
        if self._speech_seconds < self._least_speech or not (look.is_last or self._is_due(now)):
            return None
        self._spans = self._cut()
        discounts = self._handicap_share * self._hearing.handicaps()
        return Offer(self._spans, partial(self._cosines, self._spans, discounts))

    def _is_due(self, now: int) -> bool:
        time_for_first = self._speech_seconds >= _ENOUGH_SPEECH_SECONDS or now == _FIRST_MS
        return (time_for_first and not self._spans) or now % _PERIOD_MS == 0

    def _cut(self) -> tuple[Span, ...]:
        """The long spans that were offered before, and one for the speech since."""
        settled = tuple((start, end) for start, end in self._spans if end - start > _SETTLED_MS)
        if not settled:
            return ((self._speech_start, self._speech_end),)
        start, end = settled[-1][1], self._speech_end
        return (*settled, (min(start, end - _SHORTEST_MS), end)) if end > start else settled

    def _cosines(self, spans: tuple[Span, ...], discounts: Floats) -> Floats:
        total = np.sum([self._embed(*span) for span in spans], axis=0)
        cosines: Floats = self._enrolled @ total / np.linalg.norm(total) - discounts
        return cosines
