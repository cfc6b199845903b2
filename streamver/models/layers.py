"""The int8 dense layer, and the loops in which the voiceprint and the recogniser run it.

They share a file because a kernel calls only kernels of its own file.
"""

import numpy as np

from ..dsp.arrays import Floats, Ints, Records
from ..dsp.kernel import kernel
from ..io.archive import Arrays

STACK = 4  # frames per step of the voiceprint
CONTEXT = 3  # steps that a layer over time sees
VARIANCE_FLOOR = 1e-4
PATCH, PATCH_HOP = 8, 2  # filters that the recogniser's first layer sees, and moves by


def quantised(arrays: Arrays, name: str) -> Records:
    """A layer's float `weights` (n_inputs, n_outputs) as int8, so that it stays in cache."""
    weights = arrays[f"{name}/weights"].astype(np.float32).T
    fields = [("weights", "i1", weights.shape[1:]), ("step", "f4"), ("bias", "f4")]
    layer = np.empty(len(weights), fields)
    layer["step"] = np.abs(weights).max(1) / 127 + 1e-12
    layer["weights"] = np.rint(weights / layer["step"][:, None])
    layer["bias"] = arrays[f"{name}/bias"].reshape(len(layer))
    return layer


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
    totals, last = np.empty(len(layer) + 3, np.int32), len(layer) - 1
    for unit in range(0, len(layer), 4):  # so that an input is loaded once for four of them
        w, x = layer[unit]["weights"], layer[min(unit + 1, last)]["weights"]
        y, z = layer[min(unit + 2, last)]["weights"], layer[min(unit + 3, last)]["weights"]
        a = b = c = d = np.int32(0)
        for n in range(len(w)):
            value = np.int32(integers[n])
            a, b = np.int32(a + value * w[n]), np.int32(b + value * x[n])  # they stay 32-bit
            c, d = np.int32(c + value * y[n]), np.int32(d + value * z[n])
        totals[unit], totals[unit + 1], totals[unit + 2], totals[unit + 3] = a, b, c, d
    for unit in range(len(layer)):
        output = np.float32(totals[unit]) * step * layer[unit]["step"] + layer[unit]["bias"]
        outputs[unit] = max(output, np.float32(floor))


@kernel
def add_moments(
    bands: Floats,
    n_before: int,
    stacked: Floats,
    recent: Floats,
    moments: Floats,
    step: Records,
    context: Records,
    wide: Records,
) -> None:
    """Run the voiceprint's layers on each stack; add the result and its square to `moments`."""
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
def project(moments: Floats, n_steps: int, output: Records) -> Floats:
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


@kernel
def n_pooled(n_filters: int) -> int:
    """The number of pairs of patches in a step."""
    return ((n_filters - PATCH) // PATCH_HOP + 1) // 2


@kernel
def find_shapes(inputs: Floats, patch: Records) -> Floats:
    """A convolution over frequency, (n_steps, n_places, n_shapes).

    shapes[p] = the sum over patches 2 p and 2 p + 1 of relu(weights . patch + bias).
    """
    n_values, n_shapes = len(patch[0]["weights"]), len(patch)
    n_filters = (inputs.shape[1] - 1) * PATCH // n_values
    shapes = np.zeros((len(inputs), n_pooled(n_filters), n_shapes), np.float32)
    values, found = np.empty(n_values, np.float32), np.empty(n_shapes, np.float32)
    for t in range(len(inputs)):
        for place in range(2 * shapes.shape[1]):
            for n in range(n_values):
                values[n] = inputs[t, n // PATCH * n_filters + place * PATCH_HOP + n % PATCH]
            _dense(patch, values, found, 0)
            _add(found, shapes[t, place // 2])
    return shapes


@kernel
def convolve(shapes: Floats, n_before: int, history: Floats, layers: Records) -> None:
    """Each layer adds relu(weights . shapes[t - 2 ... t, p - 1 ... p + 1] + bias) to shapes[t, p].

    `history` holds a ring of each layer's inputs, with an empty place at either end:
    (n_layers, CONTEXT, (n_places + 2) * n_shapes).
    """
    n_places, n_shapes = shapes.shape[1:]
    width = CONTEXT * n_shapes
    window, added = np.empty(CONTEXT * width, np.float32), np.empty(n_shapes, np.float32)
    for t in range(len(shapes)):
        for layer in range(len(layers)):
            _copy(shapes[t].ravel(), history[layer, (n_before + t) % CONTEXT, n_shapes:])
            for place in range(n_places):
                for tap in range(CONTEXT):
                    then = history[layer, (n_before + t + 1 + tap) % CONTEXT, place * n_shapes :]
                    _copy(then[:width], window[tap * width :])
                _dense(layers[layer], window, added, 0)
                _add(added, shapes[t, place])


@kernel
def classify(
    inputs: Floats,
    n_before: int,
    history: Floats,
    first: Records,
    blocks: Records,
    dilations: Ints,
    output: Records,
) -> Floats:
    """The recogniser's log posteriors, (n_steps, n_classes).

    Each block adds relu(weights . [h[t - 2 d], h[t - d], h[t]] + bias) to h[t]. `history` holds
    a ring of each block's past inputs, (n_blocks, n_remembered, n_units).
    """
    n_remembered, n_units = history.shape[1:]
    scores = np.empty((len(inputs), len(output)), np.float32)
    hidden, added = np.empty(n_units, np.float32), np.empty(n_units, np.float32)
    window = np.empty(CONTEXT * n_units, np.float32)
    for t in range(len(inputs)):
        _dense(first, inputs[t], hidden, 0)
        for block in range(len(blocks)):
            _copy(hidden, history[block, (n_before + t) % n_remembered])
            for tap in range(CONTEXT):
                then = n_before + t - (CONTEXT - 1 - tap) * dilations[block]
                _copy(history[block, then % n_remembered], window[tap * n_units :])
            _dense(blocks[block], window, added, 0)
            hidden += added
        _dense(output, hidden, scores[t], -np.inf)
        scores[t] -= scores[t].max()
        scores[t] -= np.log(np.exp(scores[t]).sum())
    return scores


@kernel
def _copy(source: Floats, target: Floats) -> None:
    """Several times as fast as assigning to a slice."""
    for n in range(len(source)):
        target[n] = source[n]


@kernel
def _add(source: Floats, target: Floats) -> None:
    for n in range(len(source)):
        target[n] += source[n]
