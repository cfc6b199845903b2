"""The default scorer: search the background tree once, then score all models on its nodes.

To first order in a model's offsets, a frame's log-likelihood ratio is

    sum_k share_k (x - mean_k) / deviation_k . offset_k

so the frames of a block are summed per node first, and each model is read once per node.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..dsp.arrays import Floats, Ints, Records
from ..dsp.kernel import kernel
from ..models.adaptation import Adaptation, Model
from ..models.tree import Alignment

_LANES = 16  # rows are padded to whole vectors
_GROUP = 4  # nodes taken together, since adding up a vector's lanes costs more than filling them


class Offsets(NamedTuple):
    """Models side by side, so that one node's rows lie together in memory."""

    rows: Records  # (n_nodes, n_models) of int8 vectors
    steps: Floats  # (n_models,)


class SharedSearch:
    """A `Scorer` for models that differ from the background in their means alone."""

    def __init__(self, adaptation: Adaptation, beam: float) -> None:
        self._tree, self._beam = adaptation.tree, beam
        self._inverse_deviations = 1 / np.sqrt(self._tree.variances)
        self._width = -(-self._tree.means.shape[1] // _LANES) * _LANES
        self.adapt = adaptation.adapt

    def bank(self, models: Sequence[Model]) -> Offsets:
        """Lay models out for scoring side by side."""
        n_nodes, n_dims = self._tree.means.shape
        rows = np.zeros((n_nodes, len(models)), [("offset", "i1", (self._width,))])
        for column, model in enumerate(models):
            rows["offset"][:, column, :n_dims] = model["offsets"]
        return Offsets(rows, np.array([model["step"] for model in models], np.float32))

    def score(
        self, frames: Floats, banks: Sequence[Offsets], totals: Sequence[Floats]
    ) -> Alignment:
        """Add each model's log-likelihood ratio for `frames` to `totals`."""
        rows, nodes, shares, _ = alignment = self._tree.align(frames, self._beam)
        visited, sums, step = _sum_per_node(
            frames, rows, nodes, shares, self._tree.means, self._inverse_deviations, self._width
        )
        for bank, total in zip(banks, totals, strict=True):
            _add_products(visited, sums, step, bank.rows, bank.steps, total)
        return alignment


@kernel
def _sum_per_node(
    frames: Floats,
    rows: Ints,
    nodes: Ints,
    shares: Floats,
    means: Floats,
    inverse_deviations: Floats,
    width: int,
) -> tuple[Ints, Ints, float]:
    """The distinct nodes of an alignment, and for each, sum_t share (x_t - mean) / deviation.

    The sums are int16 multiples of a step, so small that _GROUP of their products fit in 32 bits.
    """
    places = np.full(len(means), -1, np.int32)
    visited = np.zeros(min(len(nodes), len(means)) + _GROUP, np.int32)
    sums = np.zeros((len(visited), width), np.float32)
    n_visited = 0
    for entry in range(len(nodes)):
        k = nodes[entry]
        if places[k] < 0:
            places[k], visited[n_visited] = n_visited, k
            n_visited += 1
        total, frame, share = sums[places[k]], frames[rows[entry]], shares[entry]
        for d in range(len(frame)):
            total[d] += share * (frame[d] - means[k, d]) * inverse_deviations[k, d]
    n_visited += -n_visited % _GROUP  # padded with sums of zero
    flat, widest = sums[:n_visited].ravel(), np.float32(1e-12)
    for total in sums[:n_visited]:
        square = np.float32(0)
        for d in range(width):
            square += total[d] * total[d]
        widest = max(widest, square)
    step, integers = np.sqrt(widest) / np.float32(32_000), np.empty(len(flat), np.int16)
    for n in range(len(flat)):
        integers[n] = np.int16(np.rint(flat[n] / step))
    return visited[:n_visited], integers.reshape(n_visited, width), float(step)


@kernel
def _add_products(
    visited: Ints, sums: Ints, step: float, rows: Records, steps: Floats, totals: Floats
) -> None:
    """totals[m] += step step_m sum_k sums_k . offset_{k, m}."""
    for at in range(0, len(visited), _GROUP):
        w, x, y, z = sums[at], sums[at + 1], sums[at + 2], sums[at + 3]
        nodes = (
            rows[visited[at]],
            rows[visited[at + 1]],
            rows[visited[at + 2]],
            rows[visited[at + 3]],
        )
        for m in range(len(steps)):
            a, b = nodes[0][m]["offset"], nodes[1][m]["offset"]
            c, d = nodes[2][m]["offset"], nodes[3][m]["offset"]
            product = np.int32(0)
            for n in range(len(a)):
                product = np.int32(product + w[n] * a[n] + x[n] * b[n] + y[n] * c[n] + z[n] * d[n])
            totals[m] += step * steps[m] * product
