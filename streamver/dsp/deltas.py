"""Dynamic features and feature scaling (thesis 5.2.4 and 5.2.5)."""

from functools import cache

import numpy as np

from .arrays import Floats
from .kernel import kernel

_DIFFERENCES = {2: [0.0, 1.0, -1.0], 5: [0.125, 0.25, 0.0, -0.25, -0.125]}  # newest frame first


class Deltas:
    """Appends deltas up to `order` and scales the result.

    Five-point deltas look ahead, so frames come out two late per order; two-point deltas add no
    delay. The state is the frames that the filters span, at first copies of the first frame.
    """

    def __init__(self, order: int, points: int, scale: Floats) -> None:
        self._filters, self._to_skip = _design(order, points)
        self._scale = scale
        self._history: Floats | None = None

    def push(self, frames: Floats) -> Floats:
        """Return the (n_ready, (order + 1) * n_dims) frames that `frames` complete."""
        if self._history is None:
            self._history = np.repeat(frames[:1], self._filters.shape[1] - 1, axis=0)
        features = _filter(frames, self._history, self._filters, self._scale)
        if self._to_skip:
            features = features[self._to_skip :]
            self._to_skip -= len(frames) - len(features)
        return features


@cache
def _design(order: int, points: int) -> tuple[Floats, int]:
    """One FIR filter per order, all of one length and oldest frame first, and their delay."""
    filters = [np.ones(1)]
    for _ in range(order):
        filters.append(np.convolve(filters[-1], _DIFFERENCES[points]))
    reach = len(filters[-1]) // 2
    centred = np.array([np.pad(taps, reach - len(taps) // 2) for taps in filters], np.float32)
    unused = np.flatnonzero(centred.any(axis=0))[0]  # look-ahead that two-point deltas lack
    return centred[:, unused:][:, ::-1].copy(), reach - int(unused)


@kernel
def _filter(frames: Floats, history: Floats, filters: Floats, scale: Floats) -> Floats:
    """y[t, order] = scale sum_k filters[order, k] x[t + k], over `history` then `frames`."""
    n_dims = frames.shape[1]
    joined = np.concatenate((history, frames)).ravel()
    filtered = np.zeros((len(filters), frames.size), np.float32)
    for order in range(len(filters)):
        for k in range(filters.shape[1]):
            shifted = joined[k * n_dims :]
            for n in range(frames.size):
                filtered[order, n] += filters[order, k] * shifted[n]
    features = np.empty((len(frames), len(scale)), np.float32)
    for t in range(len(frames)):
        for order in range(len(filters)):
            for d in range(n_dims):
                column = order * n_dims + d
                features[t, column] = filtered[order, t * n_dims + d] * scale[column]
    newest, kept = joined[frames.size :], history.ravel()
    for n in range(len(kept)):
        kept[n] = newest[n]
    return features
