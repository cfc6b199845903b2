"""Two things that devices add, and that would pass for part of a voice: an offset and a chime."""

import numpy as np

from .arrays import Bools, Floats, Pcm
from .kernel import kernel

_OFFSET_DEVIATIONS = 3.0  # by which a stretch's mean must lie off zero to be taken for an offset
_TONE_BINS = 12  # a few partials hold a chime's power, but seldom a voice's
_PURE, _NEARLY_PURE = 0.95, 0.6  # the share of the power in them
_STEADY = 0.995  # the cosine between successive spectra; a voice always wavers


@kernel
def without_offset(pcm: Pcm, n_per_step: int, state: Floats) -> Pcm:
    """Subtract the mean of all steps so far that were mostly offset; `state` is sum and count."""
    centred = np.empty_like(pcm)
    for start in range(0, len(pcm), n_per_step):
        source, target = pcm[start : start + n_per_step], centred[start : start + n_per_step]
        total, square = np.float32(0), np.float32(0)
        for n in range(len(source)):
            total += np.float32(source[n])
            square += np.float32(source[n]) * np.float32(source[n])
        mean = total / len(source)
        if mean**2 > _OFFSET_DEVIATIONS**2 * (square / len(source) - mean**2):
            state[0] += mean
            state[1] += 1
        offset = round(float(state[0] / max(state[1], 1)))
        for n in range(len(source)):
            target[n] = min(max(int(source[n]) - offset, -32_768), 32_767)
    return centred


class Tones:
    """Finds frames that are a few pure tones. Its state is the last frame."""

    def __init__(self) -> None:
        self._last: Floats | None = None

    def push(self, spectra: Floats) -> Bools:
        """Which of the power `spectra` (n_frames, n_bins) are pure, or nearly so and unmoving."""
        strongest = np.partition(spectra, -_TONE_BINS, axis=1)[:, -_TONE_BINS:].sum(1)
        share = strongest / (spectra.sum(1) + 1)
        units = spectra / (np.linalg.norm(spectra.astype(float), axis=1, keepdims=True) + 1)
        joined = np.concatenate([0 * units[:1] if self._last is None else self._last, units])
        self._last, is_steady = (
            joined[-1:] if len(joined) else None,
            (joined[:-1] * units).sum(1) > _STEADY,
        )
        tonal: Bools = (share > _PURE) | (is_steady & (share > _NEARLY_PURE))
        return tonal
