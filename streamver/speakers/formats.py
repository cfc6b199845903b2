"""Guessing what a sender really sent, when its samples make no sense as 16-bit audio."""

import numpy as np

from ..dsp.arrays import Floats, Pcm

_N_SAMPLES = 1 << 16
_LOUD = 8_000  # samples of the right size in a wrong coding always fill the whole range
_SMOOTHER = 0.6  # how much less rough another reading must be


def likely_format(pcm: Pcm) -> str | None:
    """The format in which the bytes of `pcm` are far smoother, as speech is, than they are now."""
    start = max(len(pcm) - _N_SAMPLES, 0) // 4 * 2  # from the middle, where there is speech
    raw = np.ascontiguousarray(pcm[start : min(len(pcm) // 2 * 2, start + _N_SAMPLES)])
    if len(raw) < 1000:
        return None
    codes = ~raw.view(np.uint8)
    with np.errstate(invalid="ignore"):
        floats = np.nan_to_num(raw.view("<f4").astype(float)).clip(-1, 1)
    readings = {
        "big-endian": raw.byteswap(),
        "unsigned": raw.view("<u2"),
        "mu-law": np.where(codes & 128, -1, 1) * (256 ** ((codes & 127) / 127) - 1),
    }
    if raw.std() < _LOUD:
        readings = {}
    as_sent = _roughness(raw.astype(float))
    if abs(as_sent - 2) < 0.3:  # neighbours are unrelated, like the two halves of a sample
        readings |= {"32-bit": raw.view("<i4"), "32-bit float": floats}
    roughness = {name: _roughness(own.astype(float)) for name, own in readings.items()}
    best = min(roughness, key=roughness.__getitem__, default=None)
    return best if best and roughness[best] < _SMOOTHER * as_sent else None


def _roughness(samples: Floats) -> float:
    """2 for white noise, and well under 1 for speech."""
    return float(np.diff(samples).var() / samples.var()) if samples.var() else 2.0
