"""The acoustic fingerprint, by which a copy of some speech is recognised.

It is the sign of the spectrum's fine structure: the log spectrum, less its local mean over
frequency and its recent mean over time. Both means take out a channel, and the first also takes out
the formants, which carry the words. What stays is the detail of each harmonic and breath, and
nobody repeats that by speaking again.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from .arrays import Bools, Floats, Ints, Pcm
from .filterbank import FRAMES_PER_SECOND
from .kernel import kernel
from .voice import Voice

HOP_SECONDS = 0.032  # between stored frames; a query has twice as many
FRAME_BYTES = 16
SPEEDS = (
    1.01 ** np.r_[-5.4, -4.1, 0.7 * np.arange(-4, 5), 4.1, 5.4]
)  # at which a copy is looked for

_WINDOW_SECONDS = 0.064  # so bins are 15.6 Hz apart at every rate
_FIRST_BIN, _N_BINS = 24, 224
_PLACES = np.linspace(32, 233, 128)  # the bits, as bins: 500 to 3,640 Hz
_REACH = 8  # bins on either side, for the mean over frequency
_MEMORY_SECONDS = 0.15  # of the mean over time
_BATCH = 16  # frames, which stay in cache
_PIECE = 1 << 19  # samples at a time, so that hours of audio take little memory

# Logarithms are of power.
_UNDER_LOUD = 2.0  # the louder frames of speech
_LEAST_RISE = 1.6  # of speech above the noise
_LEAST_SHARE = 0.15  # of speech that is trusted, however loud the noise
_NOISE_SPANS = (1, 2, 4, 8, 16, 13)  # their sum is 0.7 s of a query's frames
_LEAST_CONTRAST = 0.5
_SOUND = 1.0  # above the noise floor
_FLOOR_RISE = 0.01  # per frame
_HANGOVER = 12  # frames


class Query(NamedTuple):
    """Speech to look for, as it would be at each of SPEEDS and, last, backwards."""

    bits: Ints  # (n_speeds, n_frames, 2) words
    masks: Ints  # the bits that noise and echo are unlikely to have turned
    is_loud: Bools  # (n_speeds, n_frames); the others may be mostly noise


class FineStructure:
    """Its state is one window of samples and the mean over time. It lags by a window."""

    def __init__(self, rate: int, hop_seconds: float) -> None:
        self._window, self._hop = _window(rate), round(hop_seconds * rate)
        self._pending, self._mean = np.empty(0, np.int16), np.zeros(_N_BINS, np.float32)
        self._n_frames, self._least_share = 0, hop_seconds / _MEMORY_SECONDS

    def push(self, pcm: Pcm) -> tuple[Floats, Floats]:
        """Return the fine structure and the envelope, both (n_frames, n_bins)."""
        pcm = np.concatenate([self._pending, pcm])
        powers = _powers(pcm, self._window, self._hop)
        self._pending = pcm[len(powers) * self._hop :]
        fine, envelope = _separate(np.log(powers), self._mean, self._n_frames, self._least_share)
        self._n_frames += len(powers)
        return _without_pitch(fine), envelope


class Fingerprinter:
    """Makes the frames that are stored. Long pauses are left out."""

    def __init__(self, rate: int) -> None:
        self._structure, self._gate = (
            FineStructure(rate, HOP_SECONDS),
            np.array([np.inf, _HANGOVER]),
        )

    def push(self, pcm: Pcm) -> Ints:
        """Take in any number of samples; return (n_frames, 2) words."""
        frames: list[Ints] = [np.empty((0, 2), np.uint64)]
        for start in range(0, len(pcm), _PIECE):
            fine, envelope = self._structure.push(pcm[start : start + _PIECE])
            frames.append(_sounding_signs(fine, envelope, self._gate))
        return np.concatenate(frames)


def query_of(voice: Voice) -> Query:
    """Trust only speech that stands out: a chime or a tune may be the same at every visit."""
    pcm, rate, is_speech = voice
    fine, envelope = FineStructure(rate, HOP_SECONDS / 2).push(pcm)
    middles = (np.arange(len(fine)) * HOP_SECONDS + _WINDOW_SECONDS) * FRAMES_PER_SECOND / 2
    counts = np.append(is_speech, False)[np.minimum(middles.astype(int), len(is_speech))]
    peaks, rise = envelope.max(1), _rise(envelope)
    is_loud = peaks > np.sort(np.append(peaks[counts], 0))[int(0.8 * counts.sum())] - _UNDER_LOUD
    ranked = np.sort(np.append(rise[counts & is_loud, ::8], _LEAST_RISE))
    stands_out = rise >= min(_LEAST_RISE, ranked[int(len(ranked) * (1 - _LEAST_SHARE))])
    trust = np.abs(fine) * (stands_out & counts[:, None]) - _LEAST_CONTRAST
    heard = _frames_at_speeds(len(fine))
    return Query(
        _at_speeds(fine, heard), _at_speeds(trust, heard), np.append(is_loud, False)[heard]
    )


def from_bytes(stored: bytes) -> Ints:
    """Frames as they are kept in a file. One that a crash has cut short is left out."""
    return np.frombuffer(stored, "<u8", len(stored) // FRAME_BYTES * 2).reshape(-1, 2)


@cache
def _window(rate: int) -> Floats:
    return np.hanning(round(_WINDOW_SECONDS * rate)).astype(np.float32)


@kernel
def _powers(pcm: Pcm, window: Floats, hop: int) -> Floats:
    """|FFT|^2 of each whole window, in the fingerprint's bins and _REACH more on either side."""
    n_frames = max((len(pcm) - len(window)) // hop + 1, 0)
    powers = np.empty((n_frames, _N_BINS + 2 * _REACH), np.float32)
    for first in range(0, n_frames, _BATCH):
        frames = np.empty((min(n_frames - first, _BATCH), len(window)), np.float32)
        for t in range(len(frames)):
            samples = pcm[(first + t) * hop :]
            for n in range(len(window)):
                frames[t, n] = window[n] * samples[n]
        for t, spectrum in enumerate(np.fft.rfft(frames)):
            bins, row = spectrum[_FIRST_BIN - _REACH :], powers[first + t]
            for k in range(len(row)):
                row[k] = bins[k].real ** 2 + bins[k].imag ** 2 + np.float32(1)
    return powers


@kernel
def _separate(
    logs: Floats, mean: Floats, n_before: int, least_share: float
) -> tuple[Floats, Floats]:
    """envelope = the mean over neighbouring bins; fine = logs - envelope - its running mean."""
    fine = np.empty((len(logs), _N_BINS), np.float32)
    envelope = np.empty_like(fine)
    for t in range(len(logs)):
        row, share = logs[t], np.float32(max(1 / (n_before + t + 1), least_share))
        for k in range(_N_BINS):
            total = np.float32(0)
            for n in range(2 * _REACH + 1):
                total += row[k + n]
            envelope[t, k] = total / np.float32(2 * _REACH + 1)
            ripple = row[k + _REACH] - envelope[t, k]
            mean[k] += share * (ripple - mean[k])
            fine[t, k] = ripple - mean[k]
    return fine, envelope


@kernel
def _without_pitch(fine: Floats) -> Floats:
    """Flatten the cepstrum's peaks, which all speech at that pitch shares; keep the power.

    c[q] /= (1 + p[q] / mean p) ^ 3/8, where p is |c|^2 summed over three neighbours.
    """
    cepstra = np.fft.rfft(fine)
    powers = np.zeros(cepstra.shape[1] + 2, np.float32)
    gains = np.empty(cepstra.shape[1], np.float32)
    for row in cepstra:
        for q in range(len(row)):
            powers[q + 1] = row[q].real ** 2 + row[q].imag ** 2
        total, left = powers.sum() + np.float32(1e-9), np.float32(1e-9)
        scale = np.float32(len(row) / 3) / total
        for q in range(len(row)):
            root = np.sqrt(
                np.sqrt(np.float32(1) + scale * (powers[q] + powers[q + 1] + powers[q + 2]))
            )
            gains[q] = np.float32(1) / (root * np.sqrt(root))
            left += powers[q + 1] * gains[q] ** 2
        for q in range(len(row)):
            row[q] *= gains[q] * np.sqrt(total / left)
    return np.fft.irfft(cepstra)


@kernel
def _rise(envelope: Floats) -> Floats:
    """The envelope, smoothed over three frames, less its morphological opening over time."""
    smooth = envelope.copy()
    for t in range(1, len(smooth) - 1):
        for k in range(_N_BINS):
            smooth[t, k] = (envelope[t - 1, k] + envelope[t, k] + envelope[t + 1, k]) / np.float32(
                3
            )
    noise = smooth.copy()
    for span in _NOISE_SPANS:
        for t in range(len(noise)):
            own, later = noise[t], noise[min(t + span, len(noise) - 1)]
            for k in range(_N_BINS):
                own[k] = min(own[k], later[k]) if t + span // 2 < len(noise) else np.float32(0)
    for span in _NOISE_SPANS:
        for t in range(len(noise) - 1, span - 1, -1):
            own, earlier = noise[t], noise[t - span]
            for k in range(_N_BINS):
                own[k] = max(own[k], earlier[k])
    return smooth - noise


@kernel
def _signs(values: Floats, speed: float) -> Ints:
    """(n_frames, 2) words of whether `values`, interpolated, are positive at `speed` _PLACES."""
    places = _PLACES * speed - _FIRST_BIN
    bins, shares = places.astype(np.uint32), (places % 1).astype(np.float32)
    words = np.empty((len(values), 2), np.uint64)
    for t in range(len(values)):
        lower, upper = values[t], values[t, 1:]
        for half in range(2):
            word = np.uint64(0)
            for bit in range(64):
                k, share = bins[64 * half + bit], shares[64 * half + bit]
                word |= np.uint64(lower[k] + share * (upper[k] - lower[k]) > 0) << np.uint64(bit)
            words[t, half] = word
    return words


def _frames_at_speeds(n_frames: int) -> Ints:
    """Which frame is heard at each time of the original, or `n_frames` for none."""
    times = np.arange(int(n_frames * SPEEDS[-1]) + 1)
    heard: Ints = np.rint([*(times / SPEEDS[:, None]), n_frames - 1 - times]).astype(int)
    heard[(heard < 0) | (heard > n_frames)] = n_frames
    return heard


@kernel
def _at_speeds(values: Floats, heard: Ints) -> Ints:
    """Undo each speed, in frequency and in time."""
    words = np.zeros((*heard.shape, 2), np.uint64)
    for n in range(len(heard)):
        signs = _signs(values, SPEEDS[n] if n < len(SPEEDS) else 1.0)
        for t, frame in enumerate(heard[n]):
            if frame < len(signs):
                words[n, t, 0], words[n, t, 1] = signs[frame, 0], signs[frame, 1]
    return words


@kernel
def _sounding_signs(fine: Floats, envelope: Floats, gate: Floats) -> Ints:
    """The frames that closely follow one above the noise. `gate` holds floor and hangover."""
    signs, n_kept = _signs(fine, 1.0), 0
    for t in range(len(signs)):
        level = envelope[t].mean()
        gate[0] = min(level, gate[0] + _FLOOR_RISE)
        gate[1] = _HANGOVER if level > gate[0] + _SOUND else gate[1] - 1
        if gate[1] > 0:
            signs[n_kept, 0], signs[n_kept, 1] = signs[t, 0], signs[t, 1]
            n_kept += 1
    return signs[:n_kept]
