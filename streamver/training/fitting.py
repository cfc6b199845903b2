"""From labelled trials to a log-likelihood ratio, and to the level that strangers reach."""

from collections.abc import Sequence

import numpy as np
from scipy import optimize, special

from ..dsp.arrays import Bools, Floats
from ..models.calibration import ThresholdTable
from ..settings import RATE_RANGE
from .corpus import Talker

_RIDGE = 1e-4
_RATES = np.geomspace(RATE_RANGE[1], RATE_RANGE[0], 8)
_MARGIN_RATES = np.log([0.01, 0.05])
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


def fit_thresholds(
    peaks: Floats, is_target: Bools, talkers: Sequence[Talker], margins: tuple[float, float]
) -> ThresholdTable:
    """Measure the bounds from each attempt's highest evidence.

    The `margins`, up to a rate of 1% and at 5%, allow for doors worse than the simulated average.
    The rates are for strangers of the owner's sex. Where a corpus does not give that, half of the
    strangers are taken to be of the other, and never to get in.
    """
    alike = 1 if all(talker.sex for talker in talkers) else 0.5
    strangers = peaks[~is_target]
    least_rate = _LEAST_EVENTS / (alike * len(strangers))
    rates = np.unique(_RATES.clip(min(least_rate, 0.5)))[::-1]
    levels = np.quantile(strangers, 1 - alike * rates) + np.interp(
        np.log(rates), _MARGIN_RATES, margins
    )
    owners = [float((peaks[is_target] >= level).mean()) for level in levels]
    return ThresholdTable(rates.tolist(), levels.tolist(), owners)
