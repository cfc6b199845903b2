"""Audio with its speech marked, and how loud the two parts are."""

from typing import NamedTuple

import numpy as np

from .arrays import Bools, Floats, Pcm
from .filterbank import FRAMES_PER_SECOND
from .kernel import kernel

_STRETCH = 60  # frames of speech; a shorter one may hold no vowel
_SPEECH_RANK = 0.9  # within a stretch, which has pauses in it
_STRETCH_RANK = 0.25  # among the stretches, so that a whistle or a knock does not count
_NOISE_RANK = 0.05


class Voice(NamedTuple):
    """`is_speech` has an entry for every 10 ms."""

    pcm: Pcm
    rate: int
    is_speech: Bools

    def levels_db(self) -> tuple[float, float]:
        """Of the speech and of the noise, against full scale."""
        hop = self.rate // FRAMES_PER_SECOND
        powers = _variances(self.pcm[: len(self.is_speech) * hop].reshape(-1, hop))
        spoken = powers[self.is_speech]
        stretches = np.array_split(spoken, max(len(spoken) // _STRETCH, 1))
        levels = sorted(_ranked_db(own, _SPEECH_RANK) for own in stretches)
        return levels[int(_STRETCH_RANK * len(levels))], _ranked_db(powers, _NOISE_RANK)


def _ranked_db(powers: Floats, rank: float) -> float:
    power = np.sort(powers)[int(rank * len(powers))] if len(powers) else 0
    return round(10 * float(np.log10((power + 0.1) / 2**30)), 1)


@kernel
def _variances(frames: Pcm) -> Floats:
    """Of each row, so that a microphone's offset adds nothing."""
    variances = np.empty(len(frames))
    for t in range(len(frames)):
        total = squares = 0
        for n in range(frames.shape[1]):
            total += frames[t, n]
            squares += frames[t, n] * frames[t, n]
        variances[t] = (squares - total * total / frames.shape[1]) / frames.shape[1]
    return variances
