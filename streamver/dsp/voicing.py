"""Whether a frame has a pitch: a comb of harmonics in its log spectrum."""

from functools import cache

import numpy as np

from ..settings import FrontEndSettings
from .arrays import Bools, Floats
from .filterbank import fft_size
from .kernel import kernel

_PITCHES_HZ = np.geomspace(70, 400, 64)
_BAND_HZ = (90, 1_500)  # where harmonics stand out, even in an echoing room
_ENVELOPE_TERMS = 6
_MEMORY = np.float32(0.65)  # a pitch lasts several frames; a chance match in noise does not
_HABIT = np.float32(0.02)  # an engine's or a hum's pitch never moves, and is soon ignored
_THRESHOLD = 3.6  # white noise stays under 3, and vowels reach 8 to 18


class Voicing:
    """Matches combs against each frame. Its state is two running matches per pitch."""

    def __init__(self, settings: FrontEndSettings) -> None:
        self._bins, self._combs = _design(settings)
        self._matches = np.zeros((2, len(_PITCHES_HZ)), np.float32)
        self._threshold = _THRESHOLD if settings.require_voicing else -np.inf

    def push(self, spectra: Floats) -> Bools:
        """Return which of the power `spectra` (n_frames, n_bins) are voiced."""
        matches = np.log1p(spectra[:, self._bins]).dot(self._combs)
        return _exceeds(matches, self._matches, self._threshold)


@cache
def _design(settings: FrontEndSettings) -> tuple[slice, Floats]:
    """Unit combs (n_bins, n_pitches) that are blind to the level and the spectral envelope."""
    hertz = np.fft.rfftfreq(fft_size(settings), 1 / settings.rate)
    bins = slice(*np.searchsorted(hertz, _BAND_HZ))
    hertz = hertz[bins, None]
    combs = np.cos(2 * np.pi * hertz / _PITCHES_HZ) * np.exp(-hertz / _BAND_HZ[1])
    combs *= hertz > 0.7 * _PITCHES_HZ
    position = (np.arange(len(hertz))[:, None] + 0.5) / len(hertz)
    envelope = np.cos(np.pi * position * np.arange(_ENVELOPE_TERMS))
    combs -= envelope @ np.linalg.lstsq(envelope, combs)[0]
    return bins, (combs / np.linalg.norm(combs, axis=0)).astype(np.float32)


@kernel
def _exceeds(matches: Floats, running: Floats, threshold: float) -> Bools:
    """A frame is voiced if, for some pitch, the recent match is well above the usual one."""
    recent, usual = running[0], running[1]
    voiced = np.empty(len(matches), np.bool_)
    for t in range(len(matches)):
        n_above = 0
        for pitch in range(len(recent)):
            recent[pitch] = matches[t, pitch] + _MEMORY * (recent[pitch] - matches[t, pitch])
            usual[pitch] += _HABIT * (matches[t, pitch] - usual[pitch])
            n_above += recent[pitch] - max(usual[pitch], np.float32(0)) > threshold
        voiced[t] = n_above > 0
    return voiced
