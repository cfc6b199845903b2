"""Train the ISIP paper's kernel classifiers: a speaker's frames against the background's."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import linalg, special
from sklearn.kernel_ridge import KernelRidge
from sklearn.svm import SVC

from ..dsp.arrays import Floats
from ..models.adaptation import Model
from ..models.statistics import Statistics
from ..settings import ModelSettings
from .expansion import KERNELS

MAX_FRAMES = 600  # of each class; the cost of training grows with the cube
_PATIENCE = 3  # steps without improvement that end the search
_MAX_DOUBLINGS = 6
_RVM_CANDIDATES = 300
_IVM_ACTIVE = 300

# (kernel matrix, labels of +1 and -1, C) -> (a weight per example, bias)
Solver = Callable[[Floats, Floats, float], tuple[Floats, float]]


def svm(gram: Floats, labels: Floats, c: float) -> tuple[Floats, float]:
    """The support vector machine: hinge loss."""
    fitted = SVC(C=c, kernel="precomputed").fit(gram, labels)
    weights = np.zeros(len(labels))
    weights[fitted.support_] = fitted.dual_coef_[0]
    return weights, float(fitted.intercept_[0])


def rlsc(gram: Floats, labels: Floats, c: float) -> tuple[Floats, float]:
    """Regularised least squares: (K + I / C) weights = labels."""
    return KernelRidge(alpha=1 / c, kernel="precomputed").fit(gram, labels).dual_coef_, 0.0


def rvm(gram: Floats, labels: Floats, c: float) -> tuple[Floats, float]:
    """The relevance vector machine (Tipping 2001), which has no use for C.

    Each weight has a Gaussian prior of its own precision. Newton steps to the posterior's mode
    alternate with re-estimating the precisions, most of which run off and take their vector along.
    """
    kept = np.r_[np.arange(len(labels))[:: -(-len(labels) // _RVM_CANDIDATES)], len(labels)]
    basis = np.c_[gram, np.ones(len(labels))]  # the last column is the bias
    weights, precisions = np.zeros(len(kept)), (basis[:, kept] ** 2).mean(0)
    for _ in range(60):
        design = basis[:, kept]
        for _ in range(2):
            believed = special.expit(design @ weights)
            curvature = (design.T * (believed * (1 - believed))) @ design + np.diag(precisions)
            covariance = linalg.inv(curvature)
            weights += covariance @ (design.T @ ((labels > 0) - believed) - precisions * weights)
        determined = 1 - precisions * np.diag(covariance)
        precisions = np.maximum(determined / (weights**2 + 1e-300), 1e-6)
        alive = determined >= min(1e-2, determined.max())
        kept, weights, precisions = kept[alive], weights[alive], precisions[alive]
    expansion = np.zeros(len(labels) + 1)
    expansion[kept] = weights
    return expansion[:-1], float(expansion[-1])


def ivm(gram: Floats, labels: Floats, c: float) -> tuple[Floats, float]:
    """The informative vector machine (Lawrence, Seeger and Herbrich 2003).

    A probit Gaussian process with covariance C K takes in, one at a time, the example that
    shrinks its posterior's entropy most.
    """
    prior, n_active = c * gram, min(_IVM_ACTIVE, len(labels))
    mean, variance = np.zeros(len(labels)), np.diag(prior).copy()
    factor, sites = np.zeros((n_active, len(labels))), np.zeros((2, n_active))
    active: list[int] = []
    for step in range(n_active):
        spread = np.sqrt(1 + variance)
        z = labels * mean / spread
        pull = labels / spread * np.exp(-(z**2) / 2 - special.log_ndtr(z)) / np.sqrt(2 * np.pi)
        shrink = np.maximum(pull * (pull + mean / (1 + variance)), 1e-12)
        gain = shrink * variance
        gain[active] = -np.inf
        active.append(n := int(gain.argmax()))
        sites[:, step] = mean[n] + pull[n] / shrink[n], 1 / shrink[n] - variance[n]
        covariance = prior[n] - factor[:step, n] @ factor[:step]
        factor[step] = np.sqrt(shrink[n]) * covariance
        mean, variance = mean + pull[n] * covariance, variance - factor[step] ** 2
    weights = np.zeros(len(labels))
    weights[active] = c * np.linalg.solve(
        prior[np.ix_(active, active)] + np.diag(sites[1]), sites[0]
    )
    return weights, 0.0


SOLVERS: dict[str, Solver] = {"svm": svm, "rlsc": rlsc, "rvm": rvm, "ivm": ivm}


def search(quality: Callable[[float], float], start: float) -> float:
    """Double, then halve, a parameter until `quality` fails to improve three times running."""
    quality, best = cache(quality), start
    for factor in (2.0, 0.5):
        misses = 0
        for power in range(1, _MAX_DOUBLINGS + 1):
            value = start * factor**power
            best, misses = (value, 0) if quality(value) > quality(best) else (best, misses + 1)
            if misses == _PATIENCE:
                break
    return best


@dataclass(frozen=True)
class Machines:
    """Makes a speaker's kernel expansion."""

    settings: ModelSettings
    negatives: Floats  # frames of the background

    def adapt(self, frames: Floats, statistics: Statistics | None = None) -> Model:
        """Choose gamma, then C, on the last quarter of `frames`; then train on all of them.

        Neighbouring frames are near copies, so a random split would flatter the narrowest kernel.
        """
        (own, own_held), (other, other_held) = (
            np.split(part, [len(part) * 3 // 4]) for part in (frames, self.negatives)
        )
        training, validation = _examples(own, other), _examples(own_held, other_held)
        kernel, solve = KERNELS[self.settings.kernel], SOLVERS[self.settings.speaker]

        def accuracy(gamma: float, c: float) -> float:
            weights, bias = solve(kernel(training[0], training[0], gamma), training[1], c)
            outputs = kernel(validation[0], training[0], gamma) @ weights + bias
            return float((np.sign(outputs) == validation[1]).mean())

        # The paper starts from 1, where no two of these unit-variance frames resemble each other.
        gamma = search(lambda gamma: accuracy(gamma, 1), 1 / frames.shape[1])
        c = 1 if solve is rvm else search(lambda c: accuracy(gamma, c), 1)
        vectors, labels = _examples(frames, self.negatives)
        weights, bias = solve(kernel(vectors, vectors, gamma), labels, c)
        if self.settings.kernel == "linear":  # one vector does the work of all
            vectors, weights = (weights @ vectors)[None], np.ones(1)
        padding = 2 * MAX_FRAMES - len(weights)
        return {
            "vectors": np.pad(vectors, [(0, padding), (0, 0)]).astype(np.float32),
            "weights": np.pad(weights, (0, padding)),
            "bias": np.array(bias),
            "gamma": np.array(gamma),
        }


def _examples(own: Floats, other: Floats) -> tuple[Floats, Floats]:
    """Equally many frames of each class, evenly spread, and their labels."""
    n_each = min(MAX_FRAMES, len(own), len(other))
    chosen = [part[np.linspace(0, len(part) - 1, n_each).astype(int)] for part in (own, other)]
    return np.concatenate(chosen, dtype=np.float64), np.repeat([1.0, -1.0], n_each)
