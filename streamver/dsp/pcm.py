"""Bring callers' samples to the engine's form: 16-bit mono at its own rate."""

import numpy as np
import soxr
from numpy.typing import ArrayLike

from ..errors import AudioError
from .arrays import Floats, Pcm

MIN_RATE, MAX_RATE = 8_000, 384_000
FULL_SCALE = 32_768
# Lossy decoders and resamplers overshoot full scale a little; integer-scaled floats by far more.
_MAX_FLOAT = 4.0
_LOUDEST, _FLOAT_SCALE = np.float32(1 - 1 / FULL_SCALE), np.float32(FULL_SCALE)
_INT16 = np.dtype(np.int16)


def as_pcm(samples: ArrayLike, downmixer: "Downmixer | None" = None) -> Pcm:
    """Return (n_samples,) or (n_samples, n_channels), int16 or float in [-1, 1], as mono int16."""
    array = np.asarray(samples)
    if array.dtype is _INT16 and array.ndim == 1:
        return array
    if array.ndim not in (1, 2) or (array.ndim == 2 and not 1 <= array.shape[1] <= 64):
        raise AudioError(f"samples must be (n_samples,) or (n_samples, n_channels): {array.shape}")
    if array.dtype.kind == "f":
        peak = np.maximum.reduce(np.abs(array), None, initial=0)
        if not peak <= _MAX_FLOAT:
            raise AudioError("float samples must be finite and lie in [-1, 1]")
        array = (array if peak < _LOUDEST else array.clip(-1, _LOUDEST)) * _FLOAT_SCALE
    elif array.dtype.str[1:] != "i2":
        raise AudioError(f"samples must be int16 or float, not {array.dtype}")
    if array.ndim == 2:
        array = (downmixer or Downmixer()).mix(array)
    pcm: Pcm = np.rint(array, dtype=np.float32).astype(_INT16)
    return pcm


class Downmixer:
    """Averages one stream's channels, after turning over any that would cancel the first.

    Its state is one sum per channel, so the result does not depend on how the stream is cut.
    """

    def __init__(self) -> None:
        self._agreement: Floats = np.zeros(0)

    def push(self, samples: ArrayLike) -> Pcm:
        """As `as_pcm`."""
        return as_pcm(samples, self)

    def mix(self, channels: Floats) -> Floats:
        """Channel y is turned over while sum(4 x y + x^2 + y^2) < 0, x being the first."""
        if channels.shape[1] == 1 or not len(channels):
            return channels[:, 0]
        first, others = channels[:, :1].astype(float), channels[:, 1:].astype(float)
        agreement = first * (4 * others + first) + others * others
        if len(self._agreement) == others.shape[1]:
            agreement[0] += self._agreement
        self._agreement = np.cumsum(agreement, axis=0, out=agreement)[-1].copy()
        mean: Floats = (
            first[:, 0] + np.where(agreement < 0, -others, others).sum(1)
        ) / channels.shape[1]
        return mean.clip(-FULL_SCALE, FULL_SCALE - 1)


def check_rate(rate: int) -> None:
    """Refuse a sample rate that no recording of speech has."""
    if not MIN_RATE <= rate <= MAX_RATE:
        raise AudioError(f"the sample rate must be {MIN_RATE} to {MAX_RATE} Hz, not {rate}")


class Resampler:
    """Converts a stream's rate. It holds back up to 120 ms (at 8 kHz) until `last` is set."""

    def __init__(self, source_rate: int, target_rate: int) -> None:
        check_rate(source_rate)
        self._stream = None
        if source_rate != target_rate:
            # In floats, because soxr dithers integers with an unseeded generator.
            self._stream = soxr.ResampleStream(source_rate, target_rate, 1, "float32", "MQ")

    def push(self, pcm: Pcm, last: bool = False) -> Pcm:
        """Return the converted samples that are ready."""
        if self._stream is None:
            return pcm
        return as_pcm(self._stream.resample_chunk(pcm * np.float32(1 / FULL_SCALE), last))
