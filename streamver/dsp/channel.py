"""Causal channel compensation. Both kinds start from what the background sounds like."""

import math
from functools import cache
from statistics import NormalDist

import numpy as np

from .arrays import Floats
from .kernel import kernel

# A mean that starts from nothing takes the speaker out of a short utterance with the channel.
PRIOR_FRAMES = 200
WARP_FRAMES = 300


class RunningMean:
    """Mean subtraction (thesis 5.2.3). Its state is one sum; it adds no delay.

    The background counts as `prior_frames` frames, and `strength` of the mean is subtracted.
    """

    def __init__(
        self, background_mean: Floats, prior_frames: int = PRIOR_FRAMES, strength: float = 1.0
    ) -> None:
        self._background_mean, self._strength = background_mean, strength
        self._total, self._count = np.zeros_like(background_mean), prior_frames

    def push(self, frames: Floats) -> Floats:
        """Return `frames` (n_frames, n_dims) less the mean so far."""
        centred = _subtract(frames, self._background_mean, self._total, self._count, self._strength)
        self._count += len(frames)
        return centred


class Gaussianiser:
    """Short-time Gaussianisation: a value becomes the normal quantile of its recent rank.

    Its state is the last 3 s of speech; it adds no delay.
    """

    def __init__(self, background_mean: Floats, background_deviation: Floats) -> None:
        self._mean, self._deviation = background_mean, background_deviation
        self._recent = np.empty((len(background_mean), WARP_FRAMES), np.float32)
        self._count = 0

    def push(self, frames: Floats) -> Floats:
        """Return `frames` (n_frames, n_dims), warped."""
        standard = (frames - self._mean) / self._deviation
        warped = _warp(standard, self._recent, self._count, _normal_quantiles())
        self._count += len(frames)
        return warped


@cache
def _normal_quantiles() -> Floats:
    ranks = (np.arange(WARP_FRAMES) + 0.5) / WARP_FRAMES
    return np.array([NormalDist().inv_cdf(rank) for rank in ranks], np.float32)


@kernel
def _subtract(frames: Floats, prior: Floats, total: Floats, count: int, strength: float) -> Floats:
    """With z = x - prior: y[t] = z[t] - strength (z[0] + ... + z[t]) / (prior frames + t + 1)."""
    centred = np.empty_like(frames)
    for t in range(len(frames)):
        share = np.float32(strength / (count + t + 1))
        for d in range(len(total)):
            total[d] += frames[t, d] - prior[d]
            centred[t, d] = frames[t, d] - prior[d] - total[d] * share
    return centred


@kernel
def _warp(frames: Floats, recent: Floats, count: int, quantiles: Floats) -> Floats:
    """Rank each value in its window; a standard normal stands in for frames not yet heard."""
    warped = np.empty_like(frames)
    for t in range(len(frames)):
        n_heard = min(count + t + 1, WARP_FRAMES)
        for d in range(frames.shape[1]):
            value = recent[d, (count + t) % WARP_FRAMES] = frames[t, d]
            rank = int((WARP_FRAMES - n_heard) * 0.5 * math.erfc(-value / math.sqrt(2)))
            for earlier in range(n_heard):
                rank += recent[d, earlier] < value
            warped[t, d] = quantiles[rank]
    return warped
