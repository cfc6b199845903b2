"""Frame-accumulating kernel classifiers. SVM, RLSC, RVM and IVM all end as one expansion,

    f(x) = bias + sum_n weights_n K(x, vectors_n)

and a speaker's score is the sum of f over the frames.
"""

from collections.abc import Callable, Sequence

import numpy as np

from ..dsp.arrays import Floats
from ..models.adaptation import Model

Kernel = Callable[[Floats, Floats, Floats | float], Floats]  # (frames, vectors, gamma)
_BATCH = 100


def _rbf(frames: Floats, vectors: Floats, gamma: Floats | float) -> Floats:
    distances = (frames**2).sum(1)[:, None] - 2 * frames @ vectors.T
    distances += np.einsum("nd,nd->n", vectors, vectors)
    similarities: Floats = np.exp(-np.minimum(gamma * distances, 60))  # beyond, exp is slow
    return similarities


KERNELS: dict[str, Kernel] = {
    "linear": lambda frames, vectors, gamma: gamma * (frames @ vectors.T),
    "polynomial": lambda frames, vectors, gamma: (gamma * (frames @ vectors.T) + 1) ** 3,
    "rbf": _rbf,
}


class Expansions:
    """A `Scorer` for models with `vectors` (n_vectors, n_dims), `weights`, `bias` and `gamma`."""

    def __init__(self, kernel: Kernel, adapt: Callable[..., Model]) -> None:
        self._kernel, self.adapt = kernel, adapt

    def bank(self, models: Sequence[Model]) -> Model:
        """All models' vectors in one list, without the padding, and whose each one is."""
        stacked = {name: np.stack([model[name] for model in models]) for name in models[0]}
        used = np.nonzero(stacked["weights"])
        return {
            "owners": used[0],
            "vectors": stacked["vectors"][used].astype(np.float32),
            "weights": stacked["weights"][used],
            "gammas": stacked["gamma"][used[0]].astype(np.float32),
            "biases": stacked["bias"],
        }

    def score(self, frames: Floats, banks: Sequence[Model], totals: Sequence[Floats]) -> None:
        """Add each model's summed distance from its boundary to `totals`."""
        for bank, total in zip(banks, totals, strict=True):
            for batch in np.array_split(frames, 1 + len(frames) // _BATCH):
                pulls = self._kernel(batch, bank["vectors"], bank["gammas"]).sum(0)
                total += np.bincount(bank["owners"], pulls * bank["weights"], len(total))
            total += len(frames) * bank["biases"]
