"""Sufficient statistics: all that training and adaptation need to know about some frames."""

from typing import NamedTuple

import numpy as np

from ..dsp.arrays import Floats, Ints
from ..dsp.kernel import kernel
from .tree import Tree

_BATCH = 4096  # frames aligned at a time, which bounds memory


class Statistics(NamedTuple):
    """Each node's frames, weighted by its share of them and measured from its mean."""

    counts: Floats  # (n_nodes,)
    sums: Floats  # (n_nodes, n_dims)
    squares: Floats  # (n_nodes, n_dims)


def collect(tree: Tree, frames: Floats, beam: float) -> Statistics:
    """Algorithm 3: credit each frame to the nodes that its search chose, and their ancestors."""
    totals = Statistics(*map(np.zeros_like, (tree.weights, tree.means, tree.means)))
    for start in range(0, len(frames), _BATCH):
        batch = frames[start : start + _BATCH]
        rows, nodes, shares, _ = tree.align(batch, beam)
        _accumulate(batch, tree.means, rows, nodes, shares, *totals)
    _credit_ancestors(tree.left, tree.means, *totals)
    return totals


@kernel
def _accumulate(
    frames: Floats,
    means: Floats,
    rows: Ints,
    nodes: Ints,
    shares: Floats,
    counts: Floats,
    sums: Floats,
    squares: Floats,
) -> None:
    """N_k += c, F_k += c (x - mean_k), S_k += c (x - mean_k)^2."""
    for entry in range(len(rows)):
        t, k, share = rows[entry], nodes[entry], shares[entry]
        counts[k] += share
        for d in range(frames.shape[1]):
            offset = frames[t, d] - means[k, d]
            sums[k, d] += share * offset
            squares[k, d] += share * offset * offset


@kernel
def _credit_ancestors(
    left: Ints, means: Floats, counts: Floats, sums: Floats, squares: Floats
) -> None:
    """Add each node's statistics to its parent's, moved to the parent's mean."""
    for k in range(len(left) - 1, -1, -1):
        if left[k] == 0:
            continue
        for child in range(left[k], left[k] + 2):
            counts[k] += counts[child]
            for d in range(means.shape[1]):
                shift = means[child, d] - means[k, d]
                moved = sums[child, d] + counts[child] * shift
                squares[k, d] += squares[child, d] + shift * (sums[child, d] + moved)
                sums[k, d] += moved
