"""From a speaker's frames to their mixture: MAP adaptation and channel compensation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..dsp.arrays import Floats, Ints
from ..dsp.kernel import kernel
from ..settings import ModelSettings
from .statistics import Statistics, collect
from .tree import Tree

Model = dict[str, NDArray[Any]]  # one speaker; all of a scorer's models have the same shapes


@dataclass(frozen=True)
class Eigenchannels:
    """The directions in which doors, rather than voices, move a model's leaves."""

    centre: Floats  # (n_leaves * n_dims,), the average supervector
    directions: Floats  # (n_directions, n_leaves * n_dims), orthonormal
    length: Floats  # (), that every model is given

    def remove(self, supervector: Floats) -> Floats:
        """Project the doors out. One length for all makes long and short enrolments comparable."""
        voice = supervector - self.centre
        voice -= (self.directions @ voice) @ self.directions
        scaled: Floats = voice * (self.length / np.linalg.norm(voice))
        return scaled


@dataclass(frozen=True)
class Adaptation:
    """Makes models that keep the background's tree and move its Gaussians.

    A model's `offsets` (n_nodes, n_dims) are int8, in units of `step` standard deviations.
    """

    tree: Tree
    settings: ModelSettings
    eigenchannels: Eigenchannels | None = None

    def adapt(self, frames: Floats, statistics: Statistics | None = None) -> Model:
        """Return the model of whoever spoke `frames`."""
        statistics = statistics or collect(self.tree, frames, self.settings.beam)
        offsets = self._offsets(statistics)
        model: Model = {}
        if self.settings.speaker == "map-variances":
            model["variances"] = self._variances(statistics, offsets).astype(np.float16)
        if self.eigenchannels:
            offsets = self._spread(self.eigenchannels.remove(self.supervector(offsets)))
        step = np.abs(offsets).max() / 127 + 1e-9
        return model | {"offsets": np.rint(offsets / step).astype(np.int8), "step": np.array(step)}

    def tree_of(self, model: Model) -> Tree:
        """The speaker's own T-BAGMM."""
        tree = self.tree
        means = tree.means + self.offsets_of(model) * np.sqrt(tree.variances)
        return Tree(tree.left, tree.weights, means, model.get("variances", tree.variances))

    def offsets_of(self, model: Model) -> Floats:
        """A model's offsets in standard deviations."""
        offsets: Floats = model["offsets"] * np.float32(model["step"])
        return offsets

    def supervector(self, offsets: Floats) -> Floats:
        """The leaves' offsets in a row, weighted so that distance approximates divergence."""
        leaves = self.tree.leaves
        return (offsets[leaves] * np.sqrt(self.tree.weights[leaves, None])).ravel()

    def _offsets(self, statistics: Statistics) -> Floats:
        """Equation 3.14, less the prior mean and in standard deviations."""
        sums = statistics.sums / np.sqrt(self.tree.variances)
        if self.settings.speaker == "smap":
            return _structural(self.tree.left, statistics.counts, sums, self.settings.relevance)
        offsets: Floats = sums / (statistics.counts[:, None] + self.settings.relevance)
        return offsets

    def _variances(self, statistics: Statistics, offsets: Floats) -> Floats:
        """Equation 3.15 as appendix A.2 has it: prior and data, both about the new mean."""
        relevance, prior = self.settings.relevance, self.tree.variances
        moment = (relevance * prior + statistics.squares) / (statistics.counts[:, None] + relevance)
        variances: Floats = moment - offsets**2 * prior
        return variances

    def _spread(self, supervector: Floats) -> Floats:
        """Undo `supervector`; an inner node moves as its children do on average."""
        tree, leaves = self.tree, self.tree.leaves
        deviations = np.sqrt(tree.variances)
        weighted = np.zeros_like(tree.means)
        weighted[leaves] = supervector.reshape(len(leaves), -1) * deviations[leaves]
        weighted[leaves] *= np.sqrt(tree.weights[leaves, None])
        for parent in np.flatnonzero(tree.left)[::-1]:
            weighted[parent] = weighted[tree.left[parent]] + weighted[tree.left[parent] + 1]
        offsets: Floats = weighted / (tree.weights[:, None] * deviations)
        return offsets


@kernel
def _structural(left: Ints, counts: Floats, sums: Floats, relevance: float) -> Floats:
    """Structural MAP (Shinoda and Lee 2001): a node's prior is its parent's adapted offset."""
    offsets = np.empty_like(sums)
    offsets[0] = sums[0] / (counts[0] + relevance)
    for parent in np.flatnonzero(left):
        for child in range(left[parent], left[parent] + 2):
            prior = relevance * offsets[parent]
            offsets[child] = (sums[child] + prior) / (counts[child] + relevance)
    return offsets
