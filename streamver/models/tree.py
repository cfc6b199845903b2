"""The tree-based adaptive Gaussian mixture (T-BAGMM) and its search (Cilliers 2005)."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..dsp.arrays import Floats, Ints, Records
from ..dsp.kernel import kernel

# A node with a smaller share of a frame's likelihood is not worth a visit to every model.
MIN_SHARE = 0.01
_LOG_MIN_SHARE = np.float32(np.log(MIN_SHARE))
_MAX_NODES_PER_FRAME = round(1 / MIN_SHARE)

_VISIT = np.dtype(
    [("node", "i4"), ("score", "f4"), ("parent_max", "f4"), ("on_best_path", "?")], align=True
)


class Alignment(NamedTuple):
    """Which nodes explain which frames. The first three are parallel, (n_entries,)."""

    frames: Ints
    nodes: Ints
    shares: Floats  # of the frame's likelihood; they sum to one for each frame
    log_likelihoods: Floats  # (n_frames,)


class Tree:
    """A binary tree of diagonal Gaussians; each node sums up the data of its descendants.

    Node 0 is the root. `left[k]` is node k's first child and `left[k] + 1` its second, or 0 for
    a leaf. Children come after their parent. `weights` (n_nodes,) are mixture weights, so two
    siblings' add up to their parent's. `means` and `variances` are (n_nodes, n_dims).
    """

    def __init__(self, left: Ints, weights: Floats, means: Floats, variances: Floats) -> None:
        self.left = left.astype(np.int32)
        self.weights = weights.astype(np.float32)
        self.means = means.astype(np.float32)
        self.variances = variances.astype(np.float32)

    @property
    def leaves(self) -> Ints:
        """The nodes that make up the equivalent flat mixture."""
        return np.flatnonzero(self.left == 0)

    @cached_property
    def leaf_weights(self) -> Floats:
        """The weights (n_nodes,), with zero for inner nodes."""
        weights: Floats = self.weights * (self.left == 0)
        return weights

    @cached_property
    def nodes(self) -> Records:
        """The form that the search reads: siblings side by side, with `n_dims` in the type."""
        vector = self.means.shape[1:]
        fields = [("mean", "f4", vector), ("half_precision", "f4", vector)]
        nodes = np.empty(len(self.left), [*fields, ("log_scale", "f4"), ("left", "i4")])
        nodes["mean"], nodes["half_precision"] = self.means, 0.5 / self.variances
        nodes["log_scale"] = np.log(self.weights) - 0.5 * np.log(2 * np.pi * self.variances).sum(1)
        nodes["left"] = self.left
        return nodes

    def align(self, frames: Floats, beam: float) -> Alignment:
        """Search the tree for each of `frames` (n_frames, n_dims)."""
        return Alignment(*_align(self.nodes, frames, beam))


@kernel
def _node_score(node: Records, frame: Floats) -> np.float32:
    """log(w N(x; mean, variance)), the node's contribution to the frame's likelihood."""
    mean, half_precision = node["mean"], node["half_precision"]
    distance = np.float32(0)
    for d in range(len(mean)):
        offset = frame[d] - mean[d]
        distance += offset * offset * half_precision[d]
    return np.float32(node["log_scale"] - distance)


@kernel
def _search(nodes: Records, frame: Floats, beam: float, pending: Records, chosen: Records) -> int:
    """Algorithm 4: fill `chosen` with the frame's virtual mixture and return its size.

    Of two siblings, each one within `beam` of s_max gives way to its children. s_max is the
    better sibling's score or, off the best path, the parent's s_max if that is higher. Subtrees
    do not influence each other, so a queue does the work of the thesis' recursion.
    """
    if nodes[0]["left"] == 0:
        chosen[0]["node"], chosen[0]["score"] = 0, _node_score(nodes[0], frame)
        return 1
    pending[0]["node"], pending[0]["on_best_path"] = 0, True
    n_done, n_pending, n_chosen = 0, 1, 0
    while n_done < n_pending:
        parent = pending[n_done]
        n_done += 1
        left = nodes[parent["node"]]["left"]
        scores = _node_score(nodes[left], frame), _node_score(nodes[left + 1], frame)
        better = max(scores[0], scores[1])
        s_max = better if parent["on_best_path"] else max(better, parent["parent_max"])
        for side in range(2):
            child, score = left + side, scores[side]
            if score >= s_max - beam and nodes[child]["left"] != 0:
                visit = pending[n_pending]
                visit["node"], visit["parent_max"] = child, s_max
                visit["on_best_path"] = parent["on_best_path"] and score == better
                n_pending += 1
            else:
                chosen[n_chosen]["node"], chosen[n_chosen]["score"] = child, score
                n_chosen += 1
    return n_chosen


@kernel
def _log_sum(chosen: Records) -> np.float32:
    """log(sum(exp(score))), without the terms that float32 would lose anyway."""
    best = np.float32(-np.inf)
    for visit in chosen:
        best = max(best, visit["score"])
    total = np.float32(0)
    for visit in chosen:
        if visit["score"] > best - np.float32(12):
            total += np.exp(visit["score"] - best)
    return np.float32(best + np.log(total))


@kernel
def _align(nodes: Records, frames: Floats, beam: float) -> tuple[Ints, Ints, Floats, Floats]:
    """Equation 4.2 for every frame, keeping the shares above MIN_SHARE."""
    pending, chosen = np.empty(len(nodes), _VISIT), np.empty(len(nodes), _VISIT)
    room = len(frames) * _MAX_NODES_PER_FRAME
    rows, found = np.empty(room, np.int32), np.empty(room, np.int32)
    shares, log_likelihoods = np.empty(room, np.float32), np.empty(len(frames), np.float32)
    end = 0
    for t in range(len(frames)):
        mixture = chosen[: _search(nodes, frames[t], beam, pending, chosen)]
        log_likelihoods[t] = _log_sum(mixture)
        start, kept = end, np.float32(0)
        for visit in mixture:
            log_share = visit["score"] - log_likelihoods[t]
            if log_share > _LOG_MIN_SHARE and end < room:
                rows[end], found[end], shares[end] = t, visit["node"], np.exp(log_share)
                kept += shares[end]
                end += 1
        for entry in range(start, end):
            shares[entry] /= kept
    return rows[:end], found[:end], shares[:end], log_likelihoods


@kernel
def log_likelihoods(forest: Records, frames: Floats, beam: float) -> Floats:
    """The log-likelihood of all `frames` under each tree of `forest` (n_trees, n_nodes)."""
    pending, chosen = np.empty(forest.shape[1], _VISIT), np.empty(forest.shape[1], _VISIT)
    totals = np.zeros(len(forest))
    for tree in range(len(forest)):
        for t in range(len(frames)):
            n_chosen = _search(forest[tree], frames[t], beam, pending, chosen)
            totals[tree] += _log_sum(chosen[:n_chosen])
    return totals
