"""Sounds around a word that are not speech. The corpus of words has fewer than a door hears."""

import numpy as np
from scipy import fft

from ..dsp.arrays import Floats
from .corpus import excerpt
from .faults import log_uniform

_N_NOISES, _NOISE_SECONDS = 300, 2
_BURST_SECONDS, _BURST_DB = (0.02, 0.6), (-25.0, 3.0)
_MAX_BURSTS = 8  # in a scene


class Clutter:
    """Adds to audio in which words have a level of one."""

    def __init__(self, rate: int, rng: np.random.Generator) -> None:
        self._rate, self._rng = rate, rng
        self._noises = [self._coloured(_NOISE_SECONDS * rate) for _ in range(_N_NOISES)]

    def add_bursts(self, audio: Floats) -> None:
        """Clicks, knocks and breaths, anywhere."""
        rng = self._rng
        for at in rng.integers(len(audio), size=rng.integers(_MAX_BURSTS + 1)):
            burst = self._noise(int(log_uniform(rng, *_BURST_SECONDS) * self._rate))
            done = np.linspace(0, 1, len(burst), dtype=np.float32)
            envelope = np.exp(-5 * done) if rng.random() < 0.5 else 4 * done * (1 - done)
            burst = burst * envelope * 10 ** (rng.uniform(*_BURST_DB) / 20)
            audio[at : at + len(burst)] += burst[: len(audio) - at]

    def add_gated_noise(self, audio: Floats, decibels: float) -> None:
        """Noise throughout, as a sender's gate lets through with each word."""
        noise = self._noise(len(audio))
        audio[: len(noise)] += noise * 10 ** (decibels / 20)

    def _noise(self, n_samples: int) -> Floats:
        return excerpt(self._noises[self._rng.integers(_N_NOISES)], n_samples, self._rng)

    def _coloured(self, n_samples: int) -> Floats:
        rng = self._rng
        spectrum = fft.rfft(rng.standard_normal(n_samples, np.float32))
        octaves = np.log2(fft.rfftfreq(n_samples, 1 / self._rate) + 150)
        knots = np.linspace(octaves[0], octaves[-1], rng.integers(4, 24))
        bumps = np.interp(octaves, knots, rng.normal(0, rng.uniform(2, 8), len(knots)))
        noise = fft.irfft(spectrum * 10 ** ((rng.uniform(-7, 2) * octaves + bumps) / 20), n_samples)
        levelled: Floats = (noise / noise.std()).astype(np.float32)
        return levelled
