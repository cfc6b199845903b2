"""Samples to mel band powers: pre-emphasis, framing, window, FFT, triangular filters."""

from functools import cache

import numpy as np

from ..settings import FrontEndSettings
from .arrays import Floats, Ints, Pcm, Records
from .kernel import kernel

FRAMES_PER_SECOND = 100
PRE_EMPHASIS = 0.98


class FilterBank:
    """Yields one frame per 10 ms, ending at the newest sample, so it adds no delay.

    Its state is the last frame's worth of samples; before the stream there is silence.
    """

    def __init__(self, settings: FrontEndSettings) -> None:
        self._window, self._first_bins, self._filters = _design(settings)
        self._n_fft = fft_size(settings)
        self._hop = settings.rate // FRAMES_PER_SECOND
        self._history = np.zeros(len(self._window) - self._hop + 1, np.float32)

    def push(self, pcm: Pcm) -> tuple[Floats, Floats]:
        """Return the powers of whole hops, (n_frames, n_bins) and (n_frames, n_bands)."""
        spectra = _power_spectra(pcm, self._history, self._hop, self._window, self._n_fft)
        return spectra, _apply_filters(spectra, self._first_bins, self._filters)


def fft_size(settings: FrontEndSettings) -> int:
    """The power of two that holds a frame."""
    return 1 << (settings.rate * settings.frame_ms // 1000 - 1).bit_length()


def band_edges(settings: FrontEndSettings) -> Floats:
    """The (n_bands + 2,) corner frequencies in Hz, evenly spaced on the mel scale."""
    low, high = _mel(np.array([settings.low_hz, settings.high_hz]))
    return 700 * np.expm1(np.linspace(low, high, settings.bands + 2) / 1127)


def _mel(hertz: Floats) -> Floats:
    return 1127 * np.log1p(hertz / 700)


@cache
def _design(settings: FrontEndSettings) -> tuple[Floats, Ints, Records]:
    """The window, and each triangle as a first bin and a run of weights.

    All runs have one length, which is part of their type, so that the sum unrolls into vectors.
    """
    window = np.hamming(settings.rate * settings.frame_ms // 1000).astype(np.float32)
    edges = _mel(band_edges(settings))
    bins = _mel(np.fft.rfftfreq(fft_size(settings), 1 / settings.rate))
    triangles = np.maximum(0, 1 - np.abs(bins - edges[1:-1, None]) / (edges[1] - edges[0]))
    length = min(-(-np.count_nonzero(triangles, axis=1).max() // 8) * 8, len(bins))
    first_bins = np.minimum((triangles > 0).argmax(1), len(bins) - length)
    filters = np.empty(settings.bands, [("weights", "f4", (length,))])
    filters["weights"] = np.take_along_axis(triangles, first_bins[:, None] + np.arange(length), 1)
    return window, first_bins.astype(np.uint32), filters


@kernel
def _windowed_frames(pcm: Pcm, history: Floats, hop: int, window: Floats, n_fft: int) -> Floats:
    """frame[t, n] = window[n] (s[t hop + n] - 0.98 s[t hop + n - 1]), padded to `n_fft`."""
    samples = np.empty(len(history) + len(pcm), np.float32)
    for n in range(len(history)):
        samples[n] = history[n]
    newest = samples[len(history) :]
    for n in range(len(pcm)):
        newest[n] = pcm[n]
    frames = np.zeros((len(pcm) // hop, n_fft), np.float32)
    for t in range(len(frames)):
        frame, earlier, later = frames[t], samples[t * hop :], samples[t * hop + 1 :]
        for n in range(len(window)):
            frame[n] = window[n] * (later[n] - np.float32(PRE_EMPHASIS) * earlier[n])
    tail = samples[len(pcm) :]
    for n in range(len(history)):
        history[n] = tail[n]
    return frames


@kernel
def _power_spectra(pcm: Pcm, history: Floats, hop: int, window: Floats, n_fft: int) -> Floats:
    """|FFT|^2 of each frame. np.fft compiles because rocket-fft is installed."""
    spectra = np.fft.rfft(_windowed_frames(pcm, history, hop, window, n_fft))
    powers = np.empty(spectra.shape, np.float32)
    for t in range(len(spectra)):
        for k in range(spectra.shape[1]):
            powers[t, k] = spectra[t, k].real ** 2 + spectra[t, k].imag ** 2
    return powers


@kernel
def _apply_filters(spectra: Floats, first_bins: Ints, filters: Records) -> Floats:
    """band[b] = sum_k filters[b, k] spectrum[first_bins[b] + k]."""
    bands = np.empty((len(spectra), len(filters)), np.float32)
    for t in range(len(spectra)):
        for band in range(len(filters)):
            weights, total = filters[band]["weights"], np.float32(0)
            for k in range(len(weights)):
                total += weights[k] * spectra[t, first_bins[band] + np.uint32(k)]
            bands[t, band] = total
    return bands
