"""What a door's guards need to know of an entry's recordings."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ..dsp.arrays import Floats, Ints
from ..dsp.fingerprint import Fingerprinter, from_bytes
from ..io.audio import RATE
from .recording import Recording
from .store import Former

_MAX_FORMER_FRAMES = 1 << 18  # a little over two hours


class Acoustics(NamedTuple):
    """The first two cover the recordings that were replaced, too."""

    fingerprint: Ints
    landmarks: Floats
    levels_db: Floats  # of the speech in each recording; NaN if it has none

    @classmethod
    def of(cls, recordings: Sequence[Recording], former: Former) -> Self:
        """Measure an entry."""
        prints = [Fingerprinter(RATE).push(recording.pcm) for recording in recordings]
        return cls(
            np.concatenate([from_bytes(former.fingerprint), *prints]),
            np.frombuffer(former.landmarks, np.float32).reshape(-1, 2),
            np.array([own.level_db if own.speech_seconds else np.nan for own in recordings]),
        )

    def as_former(self) -> Former:
        """What to keep when the recordings are replaced."""
        return Former(self.fingerprint[-_MAX_FORMER_FRAMES:].tobytes(), self.landmarks.tobytes())
