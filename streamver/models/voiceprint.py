"""A voiceprint: a unit vector that says who is speaking and little about where.

A T-BAGMM recognises a door as much as a voice. This small network, trained through simulated
doors, is the check on it. Every 40 ms of speech passes three layers, the second of which sees
three such steps; the mean and deviation of the last one's output are projected to the print.
"""

from typing import NamedTuple

import numpy as np

from ..dsp.arrays import Floats, Records
from ..io.archive import Arrays
from .layers import CONTEXT, STACK, add_moments, project, quantised


class Network(NamedTuple):
    """Each layer is (n_outputs,) records: int8 `weights`, their `step`, and a `bias`."""

    step: Records
    context: Records
    wide: Records
    output: Records

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Network":
        """Quantise the layers of a model file."""
        return cls(*(quantised(arrays, name) for name in cls._fields))

    def fits(self, n_bands: int) -> bool:
        """Whether each layer takes what the one before it gives."""
        given = STACK * n_bands, CONTEXT * len(self.step), len(self.context), 2 * len(self.wide)
        taken = [layer["weights"].shape[1:] for layer in self]
        return all(map(len, self)) and taken == [(size,) for size in given]


class VoiceprintStream:
    """One stream's running print. Its state does not grow; it lags by up to three frames.

    With no network, as in the papers' models, the print is empty.
    """

    def __init__(self, network: Network | None) -> None:
        self._network, self._n_frames = network, 0
        if network:
            self._stacked = np.zeros(network.step["weights"].shape[1], np.float32)
            self._recent = np.zeros(CONTEXT * len(network.step), np.float32)
            self._moments = np.zeros((2, len(network.wide)), np.float32)

    def push(self, bands: Floats) -> None:
        """Take in log band powers (n_frames, n_bands)."""
        if self._network:
            state = self._stacked, self._recent, self._moments
            add_moments(bands, self._n_frames, *state, *self._network[:3])
            self._n_frames += len(bands)

    def current(self) -> Floats:
        """The print of all speech so far; zero while there is too little."""
        if not self._network:
            return np.zeros(0, np.float32)
        n_steps = self._n_frames // STACK - (CONTEXT - 1)
        return project(self._moments, n_steps, self._network.output)
