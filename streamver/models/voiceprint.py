"""A voiceprint: a unit vector that says who is speaking and little about where.

A T-BAGMM recognises a door as much as a voice. This small network, trained through simulated
doors, is the check on it. Every 40 ms of speech passes three layers, the second of which sees
three such steps; the mean and deviation of the last one's output are projected to the print.
"""

from typing import NamedTuple

import numpy as np

from ..dsp.arrays import Floats, Ints, Records
from ..dsp.kernel import kernel
from ..io.archive import Arrays

STACK = 4  # frames per step
CONTEXT = 3  # steps that the second layer sees
VARIANCE_FLOOR = 1e-4


class Network(NamedTuple):
    """Each layer is (n_outputs,) records: int8 `weights`, their `step`, and a `bias`."""

    step: Records
    context: Records
    wide: Records
    output: Records

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Network":
        """Quantise each layer's float `weights` (n_inputs, n_outputs) so that it stays in cache."""
        layers = []
        for name in cls._fields:
            weights = arrays[f"{name}/weights"].astype(np.float32).T
            fields = [("weights", "i1", weights.shape[1:]), ("step", "f4"), ("bias", "f4")]
            layer = np.empty(len(weights), fields)
            layer["step"] = np.abs(weights).max(1) / 127 + 1e-12
            layer["weights"] = np.rint(weights / layer["step"][:, None])
            layer["bias"] = arrays[f"{name}/bias"].reshape(len(layer))
            layers.append(layer)
        return cls(*layers)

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
            _hear(bands, self._n_frames, *state, *self._network[:3])
            self._n_frames += len(bands)

    def current(self) -> Floats:
        """The print of all speech so far; zero while there is too little."""
        if not self._network:
            return np.zeros(0, np.float32)
        n_steps = self._n_frames // STACK - (CONTEXT - 1)
        return _project(self._moments, n_steps, self._network.output)


@kernel
def _as_integers(inputs: Floats) -> tuple[Ints, np.float32]:
    """The inputs as int16 multiples of a step. Their length is fixed, so no sum can overflow."""
    square = np.float32(1e-12)
    for n in range(len(inputs)):
        square += inputs[n] * inputs[n]
    step, integers = np.sqrt(square) / np.float32(32_000), np.empty(len(inputs), np.int16)
    for n in range(len(inputs)):
        integers[n] = np.int16(np.rint(inputs[n] / step))
    return integers, step


@kernel
def _dense(layer: Records, inputs: Floats, outputs: Floats, floor: float) -> None:
    """outputs = max(weights . inputs + bias, floor). Integer products take half the time."""
    integers, step = _as_integers(inputs)
    for unit in range(len(layer)):
        weights, total = layer[unit]["weights"], np.int32(0)
        for n in range(len(weights)):
            total = np.int32(total + np.int32(integers[n]) * np.int32(weights[n]))  # stays 32-bit
        value = np.float32(total) * step * layer[unit]["step"] + layer[unit]["bias"]
        outputs[unit] = max(value, np.float32(floor))


@kernel
def _hear(
    bands: Floats,
    n_before: int,
    stacked: Floats,
    recent: Floats,
    moments: Floats,
    step: Records,
    context: Records,
    wide: Records,
) -> None:
    """Run the layers on each completed stack; add the result and its square to `moments`."""
    hidden, outputs = np.empty(len(context), np.float32), np.empty(len(wide), np.float32)
    for t in range(len(bands)):
        n_steps, place = divmod(n_before + t, STACK)
        slot = stacked[place * bands.shape[1] :]
        for band in range(bands.shape[1]):
            slot[band] = bands[t, band]
        if place < STACK - 1:
            continue
        later = recent[len(step) :]
        for n in range(len(later)):
            recent[n] = later[n]
        _dense(step, stacked, recent[-len(step) :], 0)
        if n_steps >= CONTEXT - 1:
            _dense(context, recent, hidden, 0)
            _dense(wide, hidden, outputs, 0)
            for unit in range(len(outputs)):
                moments[0, unit] += outputs[unit]
                moments[1, unit] += outputs[unit] * outputs[unit]


@kernel
def _project(moments: Floats, n_steps: int, output: Records) -> Floats:
    """unit(weights . [mean, deviation] + bias)."""
    voiceprint = np.zeros(len(output), np.float32)
    if n_steps > 0:
        pooled = moments * np.float32(1 / n_steps)
        for unit in range(pooled.shape[1]):
            variance = max(pooled[1, unit] - pooled[0, unit] ** 2, np.float32(0))
            pooled[1, unit] = np.sqrt(variance + np.float32(VARIANCE_FLOOR))
        _dense(output, pooled.ravel(), voiceprint, -np.inf)
        voiceprint /= np.sqrt((voiceprint * voiceprint).sum())
    return voiceprint
