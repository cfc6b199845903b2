"""Speaker mixtures trained from nothing, as in the ISIP paper, instead of adapted."""

from dataclasses import dataclass

import numpy as np

from ..dsp.arrays import Floats
from ..models.adaptation import Model
from ..models.growing import grow
from ..models.statistics import Statistics
from ..models.tree import Tree
from ..settings import ModelSettings

_PARTS = ("left", "weights", "means", "variances")


@dataclass(frozen=True)
class FreshMixtures:
    """A `Modeller` that grows each speaker a small tree of their own."""

    settings: ModelSettings

    def adapt(self, frames: Floats, statistics: Statistics | None = None) -> Model:
        """Return the model of whoever spoke `frames`, padded to the full number of nodes."""
        n_leaves = self.settings.speaker_leaves
        tree = grow(frames, n_leaves, self.settings.beam, self.settings.iterations)
        model = {}
        for name in _PARTS:
            part = getattr(tree, name)
            model[name] = np.zeros((2 * n_leaves - 1, *part.shape[1:]), part.dtype)
            model[name][: len(part)] = part
        return model

    def tree_of(self, model: Model) -> Tree:
        """The speaker's own T-BAGMM."""
        return Tree(*(model[name][model["weights"] > 0] for name in _PARTS))
