"""From labelled trials to a log-likelihood ratio, and to the level that strangers reach."""

from collections.abc import Sequence

import numpy as np
from scipy import optimize, special

from ..dsp.arrays import Bools, Floats, Ints
from ..models.calibration import ThresholdTable
from ..models.constants import Weights
from ..scoring.backend import BackEnd
from ..settings import RATE_RANGE
from .traces import Traces

_RIDGE = 1e-4
_RATES = np.geomspace(RATE_RANGE[1], RATE_RANGE[0], 8)
_SLOPE_RATES, _ANCHOR_RATE = np.geomspace(0.05, 0.002, 8), 0.01
_N_NAMELESS = 5
_FITTED_SECONDS = np.geomspace(1.1, 6, 6).round(1)
_LEAST_EVENTS = 8  # false accepts that must have been seen at a rate for it to be offered


def fit_logistic(terms: Floats, is_target: Bools, prior: float = 0.1) -> Floats:
    """Logistic regression: a weight per column of `terms` (n_trials, n_terms), then a bias.

    The classes are weighted to `prior`, which is then taken out, leaving a log-likelihood ratio.
    """
    centre, spread = terms.mean(0), terms.std(0) + 1e-6
    design = np.c_[(terms - centre) / spread, np.ones(len(terms))]
    signs = np.where(is_target, 1.0, -1.0)
    shares = np.where(is_target, prior / is_target.sum(), (1 - prior) / (~is_target).sum())

    def cost(weights: Floats) -> tuple[float, Floats]:
        margins = signs * (design @ weights + special.logit(prior))
        slope = -(shares * signs * special.expit(-margins)) @ design + 2 * _RIDGE * weights
        return shares @ np.logaddexp(0, -margins) + _RIDGE * weights @ weights, slope

    fitted = optimize.minimize(cost, np.zeros(design.shape[1]), jac=True, method="L-BFGS-B").x
    weights = fitted[:-1] / spread
    ratio: Floats = np.r_[weights, fitted[-1] - weights @ centre]
    return ratio


def fit_weights(traces: Traces, terms: Sequence[Weights], caution: float = 1.0) -> Weights:
    """Fit the back end, with all but the first of `terms` made `caution` times as heavy.

    Many held-out owners were recorded only once. For them a steady, familiar channel speaks for the
    claim, so a plain fit holds it against a claim less than it should at a real door.
    """
    weights = _fit_factors(traces, terms)
    del weights["bias"]
    heavier = {term: own * (1 if term in terms[0] else caution) for term, own in weights.items()}
    return _fit_factors(traces, [heavier])


def _fit_factors(traces: Traces, terms: Sequence[Weights]) -> Weights:
    """Fit a factor to each group of `terms`, on a few steps of each trial."""
    is_rare = len(traces.seconds) < len(_FITTED_SECONDS) * len(traces.is_target)
    fitted = np.isin(traces.seconds.round(1), _FITTED_SECONDS) | is_rare
    measures, is_target = (
        traces.measures[fitted].astype(float),
        traces.is_target[traces.trial[fitted]],
    )
    columns = np.transpose([BackEnd(group).evidence(measures) for group in terms])
    *factors, bias = fit_logistic(columns, is_target).tolist()
    weights = {"bias": bias}
    for factor, group in zip(factors, terms, strict=True):
        weights |= {term: factor * weight for term, weight in group.items()}
    return weights


def fit_thresholds(peaks: Floats, traces: Traces, knows_sex: bool, margin: float) -> ThresholdTable:
    """Find the thresholds, given each trial's highest evidence.

    They lie on a line in the normal deviate of the rate, since a few held-out speakers make a
    ragged tail. Ordinary doors give its slope. Its height is the least that holds the rate at all
    doors with a shared channel together, for claims and for attempts with no name.

    The rates are for strangers of the owner's sex. Where a corpus does not give that, half of the
    strangers are taken to be of the other, and never to get in.
    """
    alike = 1 if knows_sex else 0.5
    shared = ~traces.is_target & ~np.isin(traces.kind, ["clean", "mismatched"])
    ordinary = shared & (traces.kind == "ordinary") & ~traces.is_child
    rates = np.unique(_RATES.clip(min(_LEAST_EVENTS / (alike * shared.sum()), 0.25)))[::-1]
    deviates = -special.ndtri(alike * _SLOPE_RATES)
    sample = peaks[ordinary if ordinary.any() else shared]
    slope = max(np.polyfit(deviates, np.quantile(sample, 1 - alike * _SLOPE_RATES), 1)[0], 0)
    anchor = alike * max(_ANCHOR_RATE, rates[-1])
    heights = []
    for n_enrolled in (1, _N_NAMELESS):
        if len(highest := _nameless(peaks[shared], traces.clip[shared], n_enrolled)):
            heights.append(
                np.quantile(highest, 1 - anchor) + slope * special.ndtri(anchor / n_enrolled)
            )
    levels = max(heights) + margin - slope * special.ndtri(alike * rates)
    owners = [float((peaks[traces.is_target] >= level).mean()) for level in levels]
    return ThresholdTable(rates.tolist(), levels.tolist(), owners)


def _nameless(peaks: Floats, clips: Ints, n_enrolled: int) -> Floats:
    """Deal each clip's trials into attempts of `n_enrolled`; return each one's peak."""
    by_clip = np.split(peaks, np.flatnonzero(np.diff(clips)) + 1)
    dealt = [own[: len(own) - len(own) % n_enrolled].reshape(-1, n_enrolled) for own in by_clip]
    highest: Floats = np.concatenate(dealt).max(1)
    return highest
