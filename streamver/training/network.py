"""Train the voiceprint network to tell speakers apart, whichever door they speak through."""

from collections.abc import Sequence

import numpy as np

from ..dsp.arrays import Floats, Ints
from ..dsp.kernel import kernel
from ..io.archive import Arrays
from ..io.parallel import progress
from ..models.voiceprint import CONTEXT, STACK, VARIANCE_FLOOR, Network

CROP_FRAMES = 120
BAND_STEP = 0.125  # crops are kept as int8 multiples of this, to fit in memory
_HIDDEN, _WIDE, _PRINT = 160, 320, 128
_BATCH = 128
_PEAK_RATE = 5e-3
_WEIGHT_DECAY = 0.15
_SHARPNESS, _MARGIN = 25.0, 0.15  # of the additive-margin softmax


class Parameter:
    """An array and its AdamW state."""

    def __init__(self, value: Floats) -> None:
        self.value: Floats = value.astype(np.float32)
        self.gradient, self._mean, self._square = np.zeros((3, *value.shape), np.float32)

    def descend(self, rate: float, step: int) -> None:
        """Take optimiser step number `step`, counted from 1."""
        arrays = self.value, self.gradient, self._mean, self._square
        value, gradient, mean, square = (array.reshape(-1) for array in arrays)
        _adam(value, gradient, mean, square, rate, step)


class Normaliser:
    """Batch normalisation, with an optional ReLU."""

    def __init__(self, n_units: int, floor: float) -> None:
        self.gain, self.shift = Parameter(np.ones(n_units)), Parameter(np.zeros(n_units))
        self._floor = floor
        self._average = np.zeros((2, n_units))  # of the batches' means and variances
        self._n_batches = 0

    def forward(self, inputs: Floats) -> Floats:
        """Normalise `inputs` (n_rows, n_units), which are overwritten."""
        self._standard = inputs
        moments = _standardise(inputs)
        self._n_batches += 1
        self._average += (moments - self._average) / min(self._n_batches, 50)
        self._variance = moments[1]
        self._outputs = _affine(inputs, self.gain.value, self.shift.value, self._floor)
        return self._outputs

    def backward(self, gradient: Floats) -> Floats:
        """Turn the gradient of the outputs into that of the inputs, in place."""
        scale = self.gain.value / np.sqrt(self._variance)
        self.shift.gradient, self.gain.gradient = _normaliser_gradient(
            gradient, self._standard, self._outputs, scale, self._floor
        )
        return gradient

    def folded(self) -> tuple[Floats, Floats]:
        """The scale and bias that stand for this layer after training."""
        scale = self.gain.value / np.sqrt(self._average[1])
        return scale, self.shift.value - self._average[0] * scale


class Linear:
    """A matrix product. A normaliser beside it supplies the bias."""

    def __init__(self, n_inputs: int, n_outputs: int, rng: np.random.Generator) -> None:
        self.weights = Parameter(rng.uniform(-1, 1, (n_inputs, n_outputs)) / np.sqrt(n_inputs))

    def forward(self, inputs: Floats) -> Floats:
        """Map (n_rows, n_inputs) to (n_rows, n_outputs)."""
        self._inputs = inputs
        return inputs @ self.weights.value

    def learn(self, gradient: Floats) -> None:
        """Find the weights' gradient."""
        self.weights.gradient = self._inputs.T @ gradient

    def backward(self, gradient: Floats) -> Floats:
        """Learn, and return the gradient of the inputs."""
        self.learn(gradient)
        return gradient @ self.weights.value.T


class Trainee:
    """The network of `scoring.voiceprint` in trainable form, with one direction per speaker."""

    def __init__(self, n_bands: int, n_speakers: int, rng: np.random.Generator) -> None:
        shapes = (STACK * n_bands, _HIDDEN), (CONTEXT * _HIDDEN, _HIDDEN), (_HIDDEN, _WIDE)
        self._linear = [Linear(*shape, rng) for shape in (*shapes, (2 * _WIDE, _PRINT))]
        self._normal = [Normaliser(n_units, 0) for _, n_units in shapes]
        self._normal.append(Normaliser(2 * _WIDE, -np.inf))
        self._speakers = Parameter(rng.normal(0, 0.1, (n_speakers, _PRINT)))
        self.parameters = [self._speakers, *(layer.weights for layer in self._linear)]
        self.parameters += [p for layer in self._normal for p in (layer.gain, layer.shift)]

    def learn(self, crops: Floats, speakers: Ints) -> float:
        """Set every parameter's gradient for `crops` (n_crops, n_frames, n_bands); return loss."""
        linear, normal, n_crops = self._linear, self._normal, len(crops)
        stacked = crops.reshape(-1, STACK * crops.shape[2])
        steps = normal[0].forward(linear[0].forward(stacked)).reshape(n_crops, -1, _HIDDEN)
        n_steps = steps.shape[1] - (CONTEXT - 1)
        windows = np.concatenate([steps[:, k : k + n_steps] for k in range(CONTEXT)], axis=2)
        hidden = normal[1].forward(linear[1].forward(windows.reshape(-1, CONTEXT * _HIDDEN)))
        wide = normal[2].forward(linear[2].forward(hidden)).reshape(n_crops, n_steps, _WIDE)
        pooled = _pool(wide)
        prints = linear[3].forward(normal[3].forward(pooled.copy()))

        loss, gradient = self._classify(prints, speakers)

        gradient = _pool_gradient(normal[3].backward(linear[3].backward(gradient)), wide, pooled)
        gradient = linear[2].backward(normal[2].backward(gradient.reshape(-1, _WIDE)))
        gradient = linear[1].backward(normal[1].backward(gradient))
        by_step = np.zeros_like(steps)
        for k, part in enumerate(np.split(gradient.reshape(n_crops, n_steps, -1), CONTEXT, 2)):
            by_step[:, k : k + n_steps] += part
        linear[0].learn(normal[0].backward(by_step.reshape(-1, _HIDDEN)))
        return loss

    def arrays(self) -> Arrays:
        """The layers with their normalisers folded in, as `Network.from_arrays` reads them."""
        arrays: Arrays = {}
        for name, linear, normal in zip(Network._fields, self._linear, self._normal, strict=True):
            weights, (scale, bias) = linear.weights.value, normal.folded()
            if name == "output":  # its normaliser comes before it
                weights, bias = weights * scale[:, None], bias @ weights
            else:
                weights = weights * scale
            arrays[f"{name}/weights"] = weights.astype(np.float16)
            arrays[f"{name}/bias"] = bias.astype(np.float32)
        return arrays

    def _classify(self, prints: Floats, speakers: Ints) -> tuple[float, Floats]:
        """Softmax over cosines, in which the right speaker starts a margin behind."""
        print_lengths = np.linalg.norm(prints, axis=1, keepdims=True)
        speaker_lengths = np.linalg.norm(self._speakers.value, axis=1, keepdims=True)
        prints, directions = prints / print_lengths, self._speakers.value / speaker_lengths
        cosines, right = prints @ directions.T, (np.arange(len(prints)), speakers)
        cosines[right] -= _MARGIN
        errors = np.exp(_SHARPNESS * cosines)
        errors /= errors.sum(1, keepdims=True)
        loss = -float(np.log(errors[right]).mean())
        errors[right] -= 1
        errors *= _SHARPNESS / len(prints)
        self._speakers.gradient = _across(errors.T @ prints, directions) / speaker_lengths
        return loss, _across(errors @ directions, prints) / print_lengths


def train_network(
    crops: Sequence[Ints], speakers: Ints, n_steps: int, rng: np.random.Generator
) -> Arrays:
    """Learn from `crops`, each (CROP_FRAMES or more, n_bands) in units of BAND_STEP."""
    n_bands = crops[0].shape[1]
    trainee = Trainee(n_bands, int(speakers.max()) + 1, rng)
    for step in progress(range(1, n_steps + 1), "voiceprint"):
        chosen = rng.integers(len(crops), size=_BATCH)
        starts = rng.integers([len(crops[n]) - CROP_FRAMES + 1 for n in chosen])
        batch = np.stack(
            [crops[n][at:][:CROP_FRAMES] for n, at in zip(chosen, starts, strict=True)]
        )
        trainee.learn(batch * np.float32(BAND_STEP) + _colouring(n_bands, rng), speakers[chosen])
        done = step / n_steps
        rate = _PEAK_RATE * min(10 * done, np.cos(np.pi / 2 * (done - 0.1) / 0.9) ** 2)
        for parameter in trainee.parameters:
            parameter.descend(rate, step)
    return trainee.arrays()


def _colouring(n_bands: int, rng: np.random.Generator) -> Floats:
    """One more channel per crop: a smooth curve, and the narrow resonances of a small room."""
    waves = np.cos(np.pi * np.outer(np.arange(8), np.arange(n_bands) + 0.5) / n_bands)
    resonances = rng.normal(0, np.linspace(0.3, 0.06, n_bands), (_BATCH, n_bands))
    curves: Floats = rng.normal(0, 0.3, (_BATCH, len(waves))) @ waves + resonances
    return curves[:, None].astype(np.float32)


def _across(gradient: Floats, units: Floats) -> Floats:
    """The part of `gradient` that turns unit vectors rather than stretching them."""
    turning: Floats = gradient - units * (gradient * units).sum(1, keepdims=True)
    return turning


@kernel
def _adam(
    value: Floats, gradient: Floats, mean: Floats, square: Floats, rate: float, step: int
) -> None:
    """AdamW (Loshchilov and Hutter 2019)."""
    size = np.float32(rate * np.sqrt(1 - 0.999**step) / (1 - 0.9**step))
    kept = np.float32(1 - rate * _WEIGHT_DECAY)
    for n in range(len(value)):
        mean[n] += np.float32(0.1) * (gradient[n] - mean[n])
        square[n] += np.float32(0.001) * (gradient[n] * gradient[n] - square[n])
        value[n] = kept * value[n] - size * mean[n] / (np.sqrt(square[n]) + np.float32(1e-8))


@kernel
def _standardise(rows: Floats) -> Floats:
    """Give each column zero mean and unit variance; return the means and variances it had."""
    mean, square = np.zeros(rows.shape[1], np.float32), np.zeros(rows.shape[1], np.float32)
    for r in range(len(rows)):
        for unit in range(len(mean)):
            mean[unit] += rows[r, unit]
            square[unit] += rows[r, unit] * rows[r, unit]
    mean /= len(rows)
    variance = np.maximum(square / np.float32(len(rows)) - mean * mean, np.float32(0))
    variance += np.float32(1e-5)
    scale = np.float32(1) / np.sqrt(variance)
    for r in range(len(rows)):
        for unit in range(len(mean)):
            rows[r, unit] = (rows[r, unit] - mean[unit]) * scale[unit]
    return np.stack((mean, variance))


@kernel
def _affine(rows: Floats, gain: Floats, shift: Floats, floor: float) -> Floats:
    """max(gain rows + shift, floor)."""
    outputs = np.empty_like(rows)
    for r in range(len(rows)):
        for unit in range(len(gain)):
            outputs[r, unit] = max(gain[unit] * rows[r, unit] + shift[unit], np.float32(floor))
    return outputs


@kernel
def _normaliser_gradient(
    gradient: Floats, standard: Floats, outputs: Floats, scale: Floats, floor: float
) -> tuple[Floats, Floats]:
    """g <- scale (g - mean(g) - z mean(g z)) past the floor. Returns sum(g) and sum(g z)."""
    plain, weighted = np.zeros(len(scale), np.float32), np.zeros(len(scale), np.float32)
    for r in range(len(gradient)):
        for unit in range(len(scale)):
            passed = gradient[r, unit] * np.float32(outputs[r, unit] > np.float32(floor))
            gradient[r, unit] = passed
            plain[unit] += passed
            weighted[unit] += passed * standard[r, unit]
    share = np.float32(1 / len(gradient))
    for r in range(len(gradient)):
        for unit in range(len(scale)):
            common = share * (plain[unit] + standard[r, unit] * weighted[unit])
            gradient[r, unit] = scale[unit] * (gradient[r, unit] - common)
    return plain, weighted


def _pool(wide: Floats) -> Floats:
    """(n_crops, n_steps, n_units) to each crop's means and deviations, (n_crops, 2 n_units)."""
    mean = wide.mean(1)
    variance = np.einsum("csu,csu->cu", wide, wide) / wide.shape[1] - mean**2
    return np.hstack([mean, np.sqrt(np.maximum(variance, 0) + VARIANCE_FLOOR)])


def _pool_gradient(gradient: Floats, wide: Floats, pooled: Floats) -> Floats:
    """d/dh = (g_mean + g_deviation (h - mean) / deviation) / n_steps."""
    by_mean, by_deviation = np.split(gradient[:, None] / wide.shape[1], 2, axis=2)
    mean, deviation = np.split(pooled[:, None], 2, axis=2)
    slope = by_deviation / deviation
    by_step: Floats = wide * slope
    by_step += by_mean - mean * slope
    return by_step
