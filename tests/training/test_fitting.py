import numpy as np
import pytest
from scipy import stats

from streamver import SettingsError
from streamver.training.corpus import Talker
from streamver.training.fitting import fit_logistic, fit_thresholds

IS_TARGET = np.arange(60_000) < 10_000
VALUES = np.random.default_rng(0).normal(2.0 * IS_TARGET)


def talkers(sex):
    return [Talker(0, (), 30, sex)]


def test_the_fitted_ratio_of_two_gaussians_is_the_true_one():
    assert fit_logistic(VALUES[:, None], IS_TARGET) == pytest.approx([2, -2], abs=0.06)


@pytest.mark.parametrize(
    ("sex", "n_candidates", "chance"), [("f", 1, 0.01), ("f", 5, 0.002), ("", 1, 0.005)]
)
def test_strangers_reach_the_bound_at_the_rate_asked_for(sex, n_candidates, chance):
    threshold = fit_thresholds(VALUES, IS_TARGET, talkers(sex), (0.1, 0.1)).threshold(
        0.01, n_candidates
    )
    assert stats.norm.sf(threshold - 0.1) == pytest.approx(chance, rel=0.2)


def test_the_margin_grows_with_the_rate():
    table = fit_thresholds(VALUES, IS_TARGET, talkers("f"), (0.1, 0.4))
    margins = [table.threshold(rate, 1) - stats.norm.isf(rate) for rate in (0.005, 0.05)]
    assert margins == pytest.approx([0.1, 0.4], abs=0.05)


def test_beyond_the_data_the_bound_errs_on_the_safe_side():
    threshold = fit_thresholds(VALUES, IS_TARGET, talkers("f"), (0.1, 0.1)).threshold(0.001, 1000)
    assert stats.norm.sf(threshold) < 1e-6


def test_a_rate_that_the_trials_cannot_support_is_refused():
    with pytest.raises(SettingsError, match=r"the lowest is 0\.008"):
        fit_thresholds(VALUES[:11_000], IS_TARGET[:11_000], talkers("f"), (0.1, 0.1)).threshold(
            0.005, 1
        )
