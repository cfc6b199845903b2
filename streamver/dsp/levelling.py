"""The word recogniser's input: log band powers that do not depend on the level."""

import numpy as np

from ..settings import FrontEndSettings
from .arrays import Floats, Pcm
from .filterbank import FRAMES_PER_SECOND, FilterBank
from .kernel import kernel

STACK = 4  # frames per step
STEP_MS = 1000 * STACK // FRAMES_PER_SECOND
_DECAY = 0.97  # of the peak per step: 3 dB a second
_LEAST_PEAK = 100.0  # about the power of rounding to 16 bits
_FLOOR = 1e-5  # 50 dB under the peak
_MAX_RISE = 5.0


class LevelledBands:
    """Hears pauses too, unlike the speaker's front end. Its state is one peak; it adds no delay."""

    def __init__(self, settings: FrontEndSettings) -> None:
        self._filterbank, self._per_filter = FilterBank(settings), settings.bands_per_filter
        self._n_powers, self._peak = STACK * settings.bands, np.full(1, _LEAST_PEAK)

    def push(self, pcm: Pcm) -> Floats:
        """Return (n_steps, n_inputs) for `pcm`, which holds a whole number of steps."""
        powers = self._filterbank.push(pcm)[1].reshape(-1, self._n_powers)
        inputs = _relative_to_peak(powers, self._per_filter, self._peak)
        return np.log(inputs, out=inputs)


def n_inputs(settings: FrontEndSettings) -> int:
    """A step holds the filters of its frames, and then the rise of the peak."""
    return STACK * settings.bands // settings.bands_per_filter + 1


@kernel
def _relative_to_peak(powers: Floats, per_filter: int, peak: Floats) -> Floats:
    """peak[t] = max(mean power[t], decay peak[t - 1]); filter = its power / peak[t] + floor."""
    ratios = np.empty((len(powers), powers.shape[1] // per_filter + 1), np.float32)
    for t in range(len(powers)):
        before = peak[0]
        peak[0] = max(powers[t].mean(), _DECAY * before, _LEAST_PEAK)
        gain = np.float32(1 / (per_filter * peak[0]))
        for n in range(ratios.shape[1] - 1):
            total = np.float32(0)
            for band in range(n * per_filter, (n + 1) * per_filter):
                total += powers[t, band]
            ratios[t, n] = total * gain + np.float32(_FLOOR)
        ratios[t, -1] = min(peak[0] / before, np.exp(_MAX_RISE))
    return ratios
