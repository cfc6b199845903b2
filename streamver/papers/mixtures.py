"""The scorers that the default is measured against: each model as a mixture in its own right."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, Protocol

import numpy as np

from ..dsp.arrays import Floats, Ints, Records
from ..dsp.kernel import kernel
from ..models.adaptation import Model
from ..models.statistics import Statistics
from ..models.tree import Tree, log_likelihoods
from ..scoring.scorer import Bank

_BATCH = 1 << 22  # component scores held at a time


class Modeller(Protocol):
    """A way from a speaker's frames to their tree."""

    def adapt(self, frames: Floats, statistics: Statistics | None = None) -> Model:
        """Return the model of whoever spoke `frames`."""

    def tree_of(self, model: Model) -> Tree:
        """The speaker's own T-BAGMM."""


class MixtureScorer(ABC, Generic[Bank]):
    """A `Scorer` whose score is a model's log-likelihood less the background's."""

    def __init__(self, background: Tree, modeller: Modeller) -> None:
        self.adapt, self._tree_of = modeller.adapt, modeller.tree_of
        self._background = self._lay_out([background])

    def bank(self, models: Sequence[Model]) -> Bank:
        """Lay models out for scoring side by side."""
        return self._lay_out([self._tree_of(model) for model in models])

    def score(self, frames: Floats, banks: Sequence[Bank], totals: Sequence[Floats]) -> None:
        """Add each model's log-likelihood ratio for `frames` to `totals`."""
        background, *others = self._log_likelihoods(frames, [self._background, *banks])
        for total, log_likelihood in zip(totals, others, strict=True):
            total += log_likelihood - background

    @abstractmethod
    def _lay_out(self, trees: Sequence[Tree]) -> Bank: ...

    @abstractmethod
    def _log_likelihoods(self, frames: Floats, banks: Sequence[Bank]) -> list[Floats]: ...


class OwnSearch(MixtureScorer[Records]):
    """The thesis' scheme: every model searches its own tree."""

    def __init__(self, background: Tree, modeller: Modeller, beam: float) -> None:
        super().__init__(background, modeller)
        self._beam = beam

    def _lay_out(self, trees: Sequence[Tree]) -> Records:
        forest = np.zeros((len(trees), max(len(t.left) for t in trees)), trees[0].nodes.dtype)
        for row, tree in zip(forest, trees, strict=True):
            row[: len(tree.left)] = tree.nodes
        return forest

    def _log_likelihoods(self, frames: Floats, banks: Sequence[Records]) -> list[Floats]:
        return [log_likelihoods(forest, frames, self._beam) for forest in banks]


class Exact(MixtureScorer[Floats]):
    """Every leaf of every model, as one float32 matrix product."""

    def _lay_out(self, trees: Sequence[Tree]) -> Floats:
        return _terms(trees)

    def _log_likelihoods(self, frames: Floats, banks: Sequence[Floats]) -> list[Floats]:
        return [_evaluate(terms, _powers(frames)) for terms in banks]


class TopC(MixtureScorer[Floats]):
    """Reynolds' selection: all of the background's leaves, then only its best in each model."""

    def __init__(self, background: Tree, modeller: Modeller, n_best: int) -> None:
        super().__init__(background, modeller)
        self._n_best = min(n_best, len(background.leaves))

    def _lay_out(self, trees: Sequence[Tree]) -> Floats:
        """As `Exact`, but with each leaf's models together."""
        return _terms(trees).transpose(1, 0, 2).copy()

    def _log_likelihoods(self, frames: Floats, banks: Sequence[Floats]) -> list[Floats]:
        powers = _powers(frames)
        scores = powers @ self._background[:, 0].T
        best = np.argpartition(scores, -self._n_best, axis=1)[:, -self._n_best :]
        return [_log_sum(_selected_scores(powers, best, terms)).sum(0) for terms in banks]


def exact_log_likelihood(tree: Tree, frames: Floats) -> float:
    """The mean log-likelihood of `frames` under the mixture of all of a tree's leaves."""
    return float(_evaluate(_terms([tree]), _powers(frames))[0] / len(frames))


def _terms(trees: Sequence[Tree]) -> Floats:
    """(n_models, n_leaves, 2 n_dims + 1): log(w N(x)) is a row times [x, x^2, 1]."""
    n_leaves, n_dims = max(len(tree.leaves) for tree in trees), trees[0].means.shape[1]
    terms = np.zeros((len(trees), n_leaves, 2 * n_dims + 1), np.float32)
    terms[:, :, -1] = -1e30  # a model with fewer leaves is padded with impossible ones
    for rows, tree in zip(terms, trees, strict=True):
        leaves = tree.nodes[tree.leaves]
        pull = leaves["mean"] * leaves["half_precision"]
        constant = leaves["log_scale"] - (pull * leaves["mean"]).sum(1)
        rows[: len(leaves)] = np.c_[2 * pull, -leaves["half_precision"], constant]
    return terms


def _evaluate(terms: Floats, powers: Floats) -> Floats:
    n_models, n_leaves, width = terms.shape
    totals = np.zeros(n_models)
    for batch in np.array_split(powers, 1 + len(powers) * n_models * n_leaves // _BATCH):
        scores = batch @ terms.reshape(-1, width).T
        totals += _log_sum(scores.reshape(len(batch), n_models, n_leaves)).sum(0)
    return totals


def _powers(frames: Floats) -> Floats:
    return np.hstack([frames, frames**2, np.ones((len(frames), 1), np.float32)])


def _log_sum(scores: Floats) -> Floats:
    """log(sum(exp(scores))) over the last axis, in place."""
    best = scores.max(-1, keepdims=True)
    scores -= best
    np.maximum(scores, -80, out=scores)  # below this, exp is subnormal and slow
    sums: Floats = np.log(np.exp(scores, out=scores).sum(-1), dtype=np.float64) + best[..., 0]
    return sums


@kernel
def _selected_scores(powers: Floats, best: Ints, terms: Floats) -> Floats:
    """scores[t, model, c] = terms[best[t, c], model] . powers[t]."""
    scores = np.empty((len(powers), terms.shape[1], best.shape[1]), np.float32)
    for t in range(len(powers)):
        for c in range(best.shape[1]):
            models = terms[best[t, c]]
            for model in range(len(models)):
                total = np.float32(0)
                for n in range(powers.shape[1]):
                    total += models[model, n] * powers[t, n]
                scores[t, model, c] = total
    return scores
