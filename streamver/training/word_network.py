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
from ..models.recogniser import DELAY, FIRST_WORD, N_CONVOLUTIONS, N_STATES
from .muon import Muon
from .network import Layer, as_array, learning_rate, stored
from .variation import CENTRE, varied

DILATIONS = (1, 2, 4, 8)
_UNITS, _SHAPES = 128, 32
_BATCH = 24
_WEIGHT_DECAY = 0.1
_MUON_RATE, _MUON_DECAY = 4.0, 0.04  # the rate is a multiple of Adam's
_STATE_WEIGHT = 0.3  # in the loss: which word it is matters more than which third of it


class WordTrainee(nn.Module):
    """The network of `recogniser.PosteriorStream`, with batch normalisation for training."""

    def __init__(self, n_inputs: int, n_classes: int) -> None:
        super().__init__()
        self._n_places = n_pooled(n_inputs // STACK)
        self.patch = Layer(STACK * PATCH, _SHAPES)
        self._convolutions = [Layer(CONTEXT**2 * _SHAPES, _SHAPES) for _ in range(N_CONVOLUTIONS)]
        self.first = Layer(self._n_places * _SHAPES + 1, _UNITS)
        self._blocks = [Layer(CONTEXT * _UNITS, _UNITS) for _ in DILATIONS]
        self.hidden = nn.ModuleList([*self._convolutions, self.first, *self._blocks])
        self.output = nn.Linear(_UNITS, n_classes)

    def forward(self, inputs: Tensor) -> Tensor:
        """Map (n_scenes, n_steps, n_inputs) to logits (n_scenes, n_steps, n_classes)."""
        shapes, n_steps = self._shapes(inputs), inputs.shape[1]
        for convolution in self._convolutions:
            shapes = shapes + _convolved(convolution, shapes)
        hidden = self.first(torch.cat([shapes.flatten(2), inputs[:, :, -1:]], dim=2))
        for block, dilation in zip(self._blocks, DILATIONS, strict=True):
            past = functional.pad(hidden, (0, 0, (CONTEXT - 1) * dilation, 0))
            taps = [past[:, k * dilation : k * dilation + n_steps] for k in range(CONTEXT - 1)]
            hidden = hidden + block(torch.cat([*taps, hidden], dim=2))
        logits: Tensor = self.output(hidden)
        return logits

    def arrays(self) -> Arrays:
        """The layers with their normalisation folded in, as `Recogniser` reads them."""
        weights, bias = self.patch.folded()
        weights = weights.reshape(PATCH, STACK, -1).swapaxes(0, 1).reshape(weights.shape)
        layers = {"patch": (weights, bias - CENTRE * weights.sum(0)), "first": self.first.folded()}
        layers |= {f"convolution{n}": own.folded() for n, own in enumerate(self._convolutions)}
        layers |= {f"block{n}": block.folded() for n, block in enumerate(self._blocks)}
        layers["output"] = as_array(self.output.weight).T, as_array(self.output.bias)
        return stored(layers)

    def _shapes(self, inputs: Tensor) -> Tensor:
        """(n_scenes, n_steps, n_places, n_shapes)."""
        frames = (inputs[:, :, :-1] - CENTRE).reshape(*inputs.shape[:2], STACK, -1)
        by_filter = frames.transpose(2, 3).flatten(2)  # so that a patch is one run of memory
        patches = by_filter.unfold(2, STACK * PATCH, STACK * PATCH_HOP)[:, :, : 2 * self._n_places]
        found: Tensor = self.patch(patches.reshape(len(inputs), -1, STACK * PATCH))
        pairs = found.view(*inputs.shape[:2], self._n_places, 2 * _SHAPES)
        return torch.add(*pairs.chunk(2, dim=3))


def _convolved(layer: Layer, shapes: Tensor) -> Tensor:
    """`layer` on the CONTEXT latest steps of each CONTEXT neighbouring places."""
    weights = layer.linear.weight.view(_SHAPES, CONTEXT, CONTEXT, _SHAPES).permute(0, 3, 1, 2)
    past = functional.pad(shapes, (0, 0, 0, 0, CONTEXT - 1, 0)).permute(0, 3, 1, 2)
    sums = functional.conv2d(past, weights, padding=(0, CONTEXT // 2)).permute(0, 2, 3, 1)
    outputs: Tensor = layer.norm(sums.reshape(-1, _SHAPES)).relu_()
    return outputs.view(shapes.shape)


def train_word_network(
    inputs: Floats, labels: Ints, n_classes: int, n_steps: int, rng: np.random.Generator
) -> Arrays:
    """Learn from `Scenes.record`'s inputs and labels."""
    with torch.random.fork_rng():
        torch.manual_seed(int(rng.integers(1 << 31)))
        trainee = WordTrainee(inputs.shape[2], n_classes)
    # Twice as fast where the CPU has it, and slower elsewhere. Not every PyTorch can tell.
    has_bfloat16 = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()
    dtype = torch.bfloat16 if has_bfloat16 else torch.float32
    matrices = [own for own in trainee.hidden.parameters() if own.ndim == 2]
    rest = [own for own in trainee.parameters() if all(own is not other for other in matrices)]
    muon = Muon(matrices, _MUON_DECAY, dtype)
    adam = torch.optim.AdamW(rest, weight_decay=_WEIGHT_DECAY, fused=True)
    for step in progress(range(1, n_steps + 1), "recogniser"):
        chosen = rng.integers(len(inputs), size=_BATCH)
        scenes = torch.from_numpy(inputs[chosen]).float().numpy()  # numpy converts far slower
        batch, wanted = map(torch.from_numpy, varied(scenes, labels[chosen], rng))
        with torch.autocast("cpu", torch.bfloat16, enabled=has_bfloat16):
            logits = trainee(batch.to(dtype))[:, DELAY:]
        trainee.zero_grad()
        torch.autograd.backward(_loss(logits.flatten(0, 1), wanted[:, :-DELAY].long().flatten()))
        adam.param_groups[0]["lr"] = rate = learning_rate(step / n_steps)
        adam.step()
        muon.step(_MUON_RATE * rate)
    return trainee.arrays()


def _loss(logits: Tensor, classes: Tensor) -> Tensor:
    """Cross-entropy of the word, and at a lower weight of the state within it."""
    scores = logits.float().log_softmax(1)
    words = scores[:, FIRST_WORD:].reshape(len(scores), -1, N_STATES).logsumexp(2)
    merged = torch.cat([scores[:, :FIRST_WORD], words.repeat_interleave(N_STATES, 1)], dim=1)
    return functional.nll_loss(merged.lerp(scores, _STATE_WEIGHT), classes)
