"""Train the recogniser's network to name the class of each step."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..dsp.arrays import Floats, Ints
from ..dsp.levelling import STACK
from ..io.archive import Arrays
from ..io.parallel import progress
from ..models.layers import CONTEXT, PATCH, PATCH_HOP, n_pooled
from ..models.recogniser import DELAY
from .network import Layer, as_array, learning_rate, stored
from .variation import CENTRE, varied

DILATIONS = (1, 2, 4, 1, 2, 4)
_UNITS, _SHAPES = 128, 24
_BATCH = 16
_WEIGHT_DECAY = 0.1
_INPUT_SCALE = 0.3  # to about the size of the patches' outputs


class WordTrainee(nn.Module):
    """The network of `layers.classify`, with batch normalisation for training."""

    def __init__(self, n_inputs: int, n_classes: int) -> None:
        super().__init__()
        self._n_pooled = n_pooled(n_inputs // STACK)
        self.patch = nn.Linear(STACK * PATCH, _SHAPES)
        self.first = Layer(self._n_pooled * _SHAPES + n_inputs, _UNITS)
        self._blocks = [Layer(CONTEXT * _UNITS, _UNITS) for _ in DILATIONS]
        self.blocks = nn.ModuleList(self._blocks)
        self.output = nn.Linear(_UNITS, n_classes)

    def forward(self, inputs: Tensor) -> Tensor:
        """Map (n_scenes, n_steps, n_inputs) to logits (n_scenes, n_steps, n_classes)."""
        inputs, n_steps = inputs - CENTRE, inputs.shape[1]
        hidden = self.first(torch.cat([self._shapes(inputs), inputs * _INPUT_SCALE], dim=2))
        for block, dilation in zip(self._blocks, DILATIONS, strict=True):
            past = functional.pad(hidden, (0, 0, (CONTEXT - 1) * dilation, 0))
            taps = [past[:, k * dilation : k * dilation + n_steps] for k in range(CONTEXT - 1)]
            hidden = hidden + block(torch.cat([*taps, hidden], dim=2))
        logits: Tensor = self.output(hidden)
        return logits

    def arrays(self) -> Arrays:
        """The layers with their normalisation folded in, as `Recogniser` reads them."""
        weights, bias = self.first.folded()
        direct = weights[self._n_pooled * _SHAPES :]
        direct *= _INPUT_SCALE
        layers = {"first": (weights, bias - CENTRE * direct.sum(0))}
        layers |= {f"block{n}": block.folded() for n, block in enumerate(self._blocks)}
        for name, linear in ("patch", self.patch), ("output", self.output):
            layers[name] = as_array(linear.weight).T, as_array(linear.bias)
        return stored(layers)

    def _shapes(self, inputs: Tensor) -> Tensor:
        frames = inputs[:, :, :-1].reshape(*inputs.shape[:2], STACK, -1)
        patches = frames.unfold(3, PATCH, PATCH_HOP)[:, :, :, : 2 * self._n_pooled]
        patches = patches.transpose(2, 3).flatten(3)
        found: Tensor = self.patch(patches - patches.mean(3, keepdim=True)).relu()
        return found.view(*inputs.shape[:2], -1, 2, _SHAPES).sum(3).flatten(2)


def train_word_network(
    inputs: Floats, labels: Ints, n_classes: int, n_steps: int, rng: np.random.Generator
) -> Arrays:
    """Learn from `Scenes.record`'s inputs and labels."""
    with torch.random.fork_rng():
        torch.manual_seed(int(rng.integers(1 << 31)))
        trainee = WordTrainee(inputs.shape[2], n_classes)
    optimiser = torch.optim.AdamW(trainee.parameters(), weight_decay=_WEIGHT_DECAY, fused=True)
    # Twice as fast where the CPU has it, and slower elsewhere. Not every PyTorch can tell.
    has_bfloat16 = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()
    for step in progress(range(1, n_steps + 1), "recogniser"):
        chosen = rng.integers(len(inputs), size=_BATCH)
        scenes = torch.from_numpy(inputs[chosen]).float().numpy()  # numpy converts far slower
        batch, wanted = map(torch.from_numpy, varied(scenes, labels[chosen], rng))
        with torch.autocast("cpu", torch.bfloat16, enabled=has_bfloat16):
            logits = trainee(batch.bfloat16() if has_bfloat16 else batch)[:, DELAY:]
            loss = functional.cross_entropy(
                logits.flatten(0, 1), wanted[:, :-DELAY].long().flatten()
            )
        optimiser.param_groups[0]["lr"] = learning_rate(step / n_steps)
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
    return trainee.arrays()
