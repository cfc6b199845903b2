"""Grow a T-BAGMM by binary splitting and tree-accelerated EM (thesis, algorithms 1 and 3)."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ..dsp.arrays import Bools, Floats, Ints
from .statistics import Statistics, collect
from .tree import Tree

MIN_FRAMES = 20  # a node with less to learn from is starved
_VARIANCE_FLOOR = 0.01  # of the variance of all frames
_SHARD = 1 << 15  # a fixed size, so that the result does not depend on the number of cores
_ITERATIONS_PER_LEVEL = 4
_SPARE_ROUNDS = 3  # to make up for pruned leaves; chasing the last few can take hundreds
_FRAMES_PER_LEAF = 500  # while growing: a coarse tree learns nothing from more


def grow(frames: Floats, n_leaves: int, beam: float, iterations: int) -> Tree:
    """Fit a tree of up to `n_leaves` to `frames` (n_frames, n_dims), then polish it by EM.

    It stays smaller where the data cannot feed that many (section 6.4.2).
    """
    moments = frames.mean(0, np.float64, keepdims=True), frames.var(0, np.float64, keepdims=True)
    tree = Tree(np.zeros(1, int), np.ones(1), *moments)
    barren = np.zeros(1, bool)
    for _ in range((n_leaves - 1).bit_length() + _SPARE_ROUNDS):
        if not len(parents := _widest_leaves(tree, barren, n_leaves - len(tree.leaves))):
            break
        tree = _split(tree, parents)
        barren = np.pad(barren, (0, 2 * len(parents)))
        stride = max(1, len(frames) // max(_FRAMES_PER_LEAF * len(tree.leaves), _SHARD))
        sample = np.ascontiguousarray(frames[::stride])
        for _ in range(_ITERATIONS_PER_LEVEL):
            tree, counts = refine(tree, sample, beam)
        starved = _starved_parents(tree, counts * stride)
        barren[starved] = True
        tree, kept = _prune(tree, starved)
        barren = barren[kept]
    for _ in range(iterations):
        tree, _ = refine(tree, frames, beam)
    return tree


def refine(tree: Tree, frames: Floats, beam: float) -> tuple[Tree, Floats]:
    """One EM iteration on all cores. Also returns each node's frame count."""
    shards = (frames[start : start + _SHARD] for start in range(0, len(frames), _SHARD))
    totals = Statistics(*(np.zeros(a.shape) for a in (tree.weights, tree.means, tree.means)))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for shard in pool.map(lambda shard: collect(tree, shard, beam), shards):
            for total, part in zip(totals, shard, strict=True):
                total += part
    counts = np.maximum(totals.counts, 1e-3)
    shifts = totals.sums / counts[:, None]
    variances = totals.squares / counts[:, None] - shifts**2
    variances = np.maximum(variances, _VARIANCE_FLOOR * tree.variances[0])
    weights = np.ones(len(counts))
    for parent in np.flatnonzero(tree.left):
        pair = slice(tree.left[parent], tree.left[parent] + 2)
        weights[pair] = weights[parent] * counts[pair] / counts[pair].sum()
    return Tree(tree.left, weights, tree.means + shifts, variances), counts


def _widest_leaves(tree: Tree, barren: Bools, limit: int) -> Ints:
    """The leaves to split next. The thesis says smallest score, but the widest has the largest."""
    leaves = tree.leaves[~barren[tree.leaves]]
    widths = tree.weights[leaves] * tree.variances[leaves].max(1)
    return leaves[np.argsort(-widths, kind="stable")[:limit]]


def _split(tree: Tree, parents: Ints) -> Tree:
    """Give each parent two children: the halves of its Gaussian, cut across its widest axis."""
    left = np.pad(tree.left, (0, 2 * len(parents)))
    left[parents] = len(tree.left) + 2 * np.arange(len(parents))
    twice = np.repeat(parents, 2)
    means, variances = tree.means[twice], tree.variances[twice]
    widest = np.arange(len(twice)), variances.argmax(1)
    means[widest] += np.resize([1, -1], len(twice)) * np.sqrt(2 / np.pi * variances[widest])
    variances[widest] *= 1 - 2 / np.pi
    return Tree(
        left,
        np.concatenate([tree.weights, tree.weights[twice] / 2]),
        np.concatenate([tree.means, means]),
        np.concatenate([tree.variances, variances]),
    )


def _starved_parents(tree: Tree, counts: Floats) -> Ints:
    parents = np.flatnonzero(tree.left)
    first = tree.left[parents]
    starved: Ints = parents[np.minimum(counts[first], counts[first + 1]) < MIN_FRAMES]
    return starved


def _prune(tree: Tree, parents: Ints) -> tuple[Tree, Ints]:
    """Make `parents` leaves again. Also returns the old index of each remaining node."""
    left = tree.left.copy()
    left[parents] = 0
    reached = np.zeros(len(left), bool)
    reached[0] = True
    for parent in np.flatnonzero(left):
        reached[left[parent] : left[parent] + 2] = reached[parent]
    kept = np.flatnonzero(reached)
    renumbered = (np.cumsum(reached) - 1)[left[kept]]
    return Tree(renumbered, tree.weights[kept], tree.means[kept], tree.variances[kept]), kept
