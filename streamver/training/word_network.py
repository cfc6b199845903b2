"""Train the recogniser's network to name the class of each step."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..dsp.arrays import Floats, Ints
from ..dsp.levelling import STACK
from ..io.archive import Arrays
from ..io.parallel import progress
from ..models.layers import CONTEXT
from .network import Layer, as_array, colouring, learning_rate, stored

DILATIONS = (1, 2, 4, 1, 2, 4)
SCENES_PER_STEP = 2  # new ones; so each is seen eight times
_UNITS = 128
_BATCH = 16
_WEIGHT_DECAY = 0.1
_CENTRE = -4.0  # about the mean input
_MASKED_SHARE = 0.15  # of the filters, at most


class WordTrainee(nn.Module):
    """The network of `layers.classify`, with batch normalisation for training."""

    def __init__(self, n_inputs: int, n_classes: int) -> None:
        super().__init__()
        self.first = Layer(n_inputs, _UNITS)
        self._blocks = [Layer(CONTEXT * _UNITS, _UNITS) for _ in DILATIONS]
        self.blocks = nn.ModuleList(self._blocks)
        self.output = nn.Linear(_UNITS, n_classes)

    def forward(self, inputs: Tensor) -> Tensor:
        """Map (n_scenes, n_steps, n_inputs) to logits (n_scenes, n_steps, n_classes)."""
        hidden, n_steps = self.first(inputs - _CENTRE), inputs.shape[1]
        for block, dilation in zip(self._blocks, DILATIONS, strict=True):
            past = functional.pad(hidden, (0, 0, (CONTEXT - 1) * dilation, 0))
            taps = [past[:, k * dilation : k * dilation + n_steps] for k in range(CONTEXT - 1)]
            hidden = hidden + block(torch.cat([*taps, hidden], dim=2))
        logits: Tensor = self.output(hidden)
        return logits

    def arrays(self) -> Arrays:
        """The layers with their normalisation folded in, as `Recogniser` reads them."""
        weights, bias = self.first.folded()
        layers = {"first": (weights, bias - _CENTRE * weights.sum(0))}
        layers |= {f"block{n}": block.folded() for n, block in enumerate(self._blocks)}
        layers["output"] = as_array(self.output.weight).T, as_array(self.output.bias)
        return stored(layers)


def train_word_network(
    inputs: Floats, labels: Ints, n_classes: int, n_steps: int, rng: np.random.Generator
) -> Arrays:
    """Learn from `Scenes.record`'s inputs and labels."""
    with torch.random.fork_rng():
        torch.manual_seed(int(rng.integers(1 << 31)))
        trainee = WordTrainee(inputs.shape[2], n_classes)
    optimiser = torch.optim.AdamW(trainee.parameters(), weight_decay=_WEIGHT_DECAY, fused=True)
    has_bfloat16 = torch.cpu._is_avx512_bf16_supported()  # twice as fast; emulated, it is slower
    for step in progress(range(1, n_steps + 1), "recogniser"):
        chosen = rng.integers(len(inputs), size=_BATCH)
        batch = torch.from_numpy(inputs[chosen]).float()
        _vary(batch.numpy(), rng)
        wanted = torch.from_numpy(labels[chosen]).long()
        with torch.autocast("cpu", torch.bfloat16, enabled=has_bfloat16):
            loss = functional.cross_entropy(trainee(batch).flatten(0, 1), wanted.flatten())
        optimiser.param_groups[0]["lr"] = learning_rate(step / n_steps)
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
    return trainee.arrays()


def _vary(batch: Floats, rng: np.random.Generator) -> None:
    """Colour each scene afresh, and hide a few neighbouring filters in half of them."""
    n_filters = batch.shape[2] // STACK
    batch[:, :, :-1] += np.tile(colouring(len(batch), n_filters, rng), STACK)
    for scene in batch[::2]:
        width = rng.integers(int(_MASKED_SHARE * n_filters) + 1)
        for start in rng.integers(n_filters - width + 1) + n_filters * np.arange(STACK):
            scene[:, start : start + width] = _CENTRE
