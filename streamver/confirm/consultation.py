"""One attempt's second opinions: when they are on offer, and which audio each one embeds."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Pcm
from ..hearing import Hearing
from ..scoring.decision import LOOK_MS, Look

Span = tuple[int, int]  # in milliseconds of the attempt's audio

# The first opinion comes with enough speech, or else at _FIRST_MS; the others come _EVERY_MS.
_ENOUGH_SPEECH_SECONDS, _LEAST_SPEECH_SECONDS = 1.2, 0.8
_FIRST_MS, _EVERY_MS = 2_000, 3_000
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
    ) -> None:
        self._hearing, self._enrolled, self._handicap_share = hearing, enrolled, handicap_share
        self._embed = cache(lambda start, end: (end - start) * embed(hearing.audio(start, end)))
        self._spans: tuple[Span, ...] = ()
        self._speech_seconds, self._speech_start, self._speech_end = 0.0, 0, 0

    def offer(self, look: Look) -> Offer | None:
        """Take the hearing's latest look; return the opinion that is due at it, if any."""
        now = round(1000 * look.seconds)
        if look.decides and look.speech_seconds > self._speech_seconds:
            if not self._speech_seconds:
                self._speech_start = max(now - LOOK_MS - _LEAD_MS, 0)
            self._speech_seconds, self._speech_end = look.speech_seconds, now
        if not (look.decides and look.evidence is not None and self._is_due(now, look.is_last)):
            return None
        self._spans = self._cut()
        discounts = self._handicap_share * self._hearing.handicaps()
        return Offer(self._spans, partial(self._cosines, self._spans, discounts))

    def _is_due(self, now: int, is_last: bool) -> bool:
        ripe = self._speech_seconds >= _ENOUGH_SPEECH_SECONDS or now == _FIRST_MS
        scheduled = (ripe and not self._spans) or now % _EVERY_MS == 0
        return is_last or (scheduled and self._speech_seconds >= _LEAST_SPEECH_SECONDS)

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
