"""Train the voiceprint network to tell speakers apart, whichever channel they speak through."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..dsp.arrays import Floats, Ints
from ..io.archive import Arrays
from ..io.parallel import progress
from ..models.layers import CONTEXT, STACK, VARIANCE_FLOOR
from .material import BAND_STEP, CROP_FRAMES

_HIDDEN, _WIDE, _EMBEDDING = 192, 512, 128
_BATCH = 128
_LAST_SHARE = 0.3  # of the steps
_PEAK_RATE = 5e-3
_WEIGHT_DECAY = 0.15
_SCALE, _MARGIN = 25.0, 0.15  # of the additive-margin softmax


class Trainee(nn.Module):
    """The network of `models.voiceprint`, with batch normalisation for training."""

    def __init__(self, n_bands: int) -> None:
        super().__init__()
        self.step = Layer(STACK * n_bands, _HIDDEN)
        self.context = Layer(CONTEXT * _HIDDEN, _HIDDEN)
        self.wide = Layer(_HIDDEN, _WIDE)
        self.pooled = nn.BatchNorm1d(2 * _WIDE, momentum=0.02)
        self.output = nn.Linear(2 * _WIDE, _EMBEDDING, bias=False)

    def forward(self, crops: Tensor) -> Tensor:
        """Map (n_crops, n_frames, n_bands) to unit vectors (n_crops, n_dims)."""
        steps = self.step(crops.reshape(len(crops), -1, STACK * crops.shape[2]))
        n_steps = steps.shape[1] - (CONTEXT - 1)
        windows = torch.cat([steps[:, k : k + n_steps] for k in range(CONTEXT)], dim=2)
        wide = self.wide(self.context(windows))
        mean = wide.mean(1)
        variance = ((wide * wide).mean(1) - mean * mean).clamp(min=0)
        pooled = torch.cat([mean, (variance + VARIANCE_FLOOR).sqrt()], dim=1)
        return functional.normalize(self.output(self.pooled(pooled)))

    def arrays(self) -> Arrays:
        """The layers with their normalisation folded in, as `Network.from_arrays` reads them."""
        layers = {}
        for name, layer in ("step", self.step), ("context", self.context), ("wide", self.wide):
            layers[name] = layer.folded()
        weights, (scale, bias) = as_array(self.output.weight).T, _as_affine(self.pooled)
        layers["output"] = weights * scale[:, None], bias @ weights
        return stored(layers)


class Layer(nn.Module):
    """A matrix product, batch normalisation and a ReLU, at every step."""

    def __init__(self, n_inputs: int, n_outputs: int) -> None:
        super().__init__()
        self.linear = nn.Linear(n_inputs, n_outputs, bias=False)
        self.norm = nn.BatchNorm1d(n_outputs, momentum=0.02)

    def forward(self, inputs: Tensor) -> Tensor:
        """Map (n_crops, n_steps, n_inputs) to (n_crops, n_steps, n_outputs)."""
        outputs: Tensor = self.norm(self.linear(inputs.flatten(0, 1))).relu_()
        return outputs.view(*inputs.shape[:2], -1)

    def folded(self) -> tuple[Floats, Floats]:
        """The weights and bias that stand for it after training."""
        scale, bias = _as_affine(self.norm)
        return as_array(self.linear.weight).T * scale, bias


def stored(layers: Mapping[str, tuple[Floats, Floats]]) -> Arrays:
    """Weights and biases as `layers.quantised` reads them."""
    arrays: Arrays = {}
    for name, (weights, bias) in layers.items():
        arrays[f"{name}/weights"] = np.ascontiguousarray(weights, np.float16)
        arrays[f"{name}/bias"] = bias.astype(np.float32)
    return arrays


def train_network(
    crops: Sequence[Ints], speakers: Ints, n_main: int, n_steps: int, rng: np.random.Generator
) -> Arrays:
    """Learn from `crops`, each (CROP_FRAMES or more, n_bands) in units of BAND_STEP.

    The last steps see only the first `n_main`: the extra speakers, with a few words each on one
    microphone, teach the network many voices, but also that a microphone is part of a voice.
    """
    with torch.random.fork_rng():
        torch.manual_seed(int(rng.integers(1 << 31)))
        trainee = Trainee(crops[0].shape[1])
        centres = nn.Parameter(0.1 * torch.randn(int(speakers.max()) + 1, _EMBEDDING))
    n_last = round(_LAST_SHARE * n_steps) if n_main < len(crops) else 0
    for n_crops, n_own, height in (len(crops), n_steps - n_last, 1.0), (n_main, n_last, 0.5):
        parameters, n_speakers = [centres, *trainee.parameters()], speakers[:n_crops].max() + 1
        optimiser = torch.optim.AdamW(parameters, weight_decay=_WEIGHT_DECAY, fused=True)
        for step in progress(range(1, n_own + 1), "voiceprint"):
            chosen = rng.integers(n_crops, size=_BATCH)
            embeddings = trainee(torch.from_numpy(_batch([crops[n] for n in chosen], rng)))
            labels = torch.from_numpy(speakers[chosen]).long()
            loss = _margin_loss(embeddings, centres[:n_speakers], labels)
            optimiser.param_groups[0]["lr"] = height * learning_rate(step / n_own)
            optimiser.zero_grad()
            torch.autograd.backward(loss)
            optimiser.step()
    return trainee.arrays()


def _margin_loss(embeddings: Tensor, centres: Tensor, speakers: Tensor) -> Tensor:
    """Softmax over cosines, in which the right speaker starts a margin behind."""
    logits = (_SCALE * embeddings) @ functional.normalize(centres).T
    logits[torch.arange(len(speakers)), speakers] -= _SCALE * _MARGIN
    return functional.cross_entropy(logits, speakers)


def learning_rate(done: float) -> float:
    """A linear rise over the first tenth of training, then a cosine fall."""
    return _PEAK_RATE * min(10 * done, float(np.cos(np.pi / 2 * (done - 0.1) / 0.9)) ** 2)


def _batch(crops: Sequence[Ints], rng: np.random.Generator) -> Floats:
    """A random stretch of each crop, coloured afresh: (n_crops, CROP_FRAMES, n_bands)."""
    starts = rng.integers([len(crop) - CROP_FRAMES + 1 for crop in crops])
    stretches = [crop[at : at + CROP_FRAMES] for crop, at in zip(crops, starts, strict=True)]
    batch: Floats = np.stack(stretches) * np.float32(BAND_STEP)
    batch += colouring(len(crops), batch.shape[2], rng)
    return batch


def colouring(n_crops: int, n_bands: int, rng: np.random.Generator) -> Floats:
    """One more channel per crop: a smooth curve, and the narrow resonances of a small room."""
    waves = np.cos(np.pi * np.outer(np.arange(8), np.arange(n_bands) + 0.5) / n_bands)
    resonances = rng.normal(0, np.linspace(0.3, 0.06, n_bands), (n_crops, n_bands))
    curves: Floats = rng.normal(0, 0.3, (n_crops, len(waves))) @ waves + resonances
    return curves[:, None].astype(np.float32)


def _as_affine(norm: nn.BatchNorm1d) -> tuple[Floats, Floats]:
    """The scale and bias that stand for a batch normalisation after training."""
    state = {name: as_array(values) for name, values in norm.state_dict().items()}
    scale = state["weight"] / np.sqrt(state["running_var"] + norm.eps)
    return scale, state["bias"] - state["running_mean"] * scale


def as_array(tensor: Tensor) -> Floats:
    """A tensor's values."""
    array: Floats = tensor.detach().numpy()
    return array
