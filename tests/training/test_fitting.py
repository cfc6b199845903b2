import numpy as np
import pytest
from scipy import stats

from streamver import SettingsError
from streamver.training.fitting import fit_logistic, fit_thresholds
from streamver.training.traces import Traces

IS_TARGET = np.arange(60_000) < 10_000
VALUES = np.random.default_rng(0).normal(2.0 * IS_TARGET)


def table(knows_sex=True, margin=0.0, values=VALUES):
    n = len(values)
    labels = IS_TARGET[:n], np.arange(n) // 10, np.full(n, "ordinary"), np.zeros(n, bool)
    return fit_thresholds(values, Traces(None, None, None, *labels), knows_sex, margin)


def test_the_fitted_ratio_of_two_gaussians_is_the_true_one():
    assert fit_logistic(VALUES[:, None], IS_TARGET) == pytest.approx([2, -2], abs=0.06)


@pytest.mark.parametrize(
    ("knows_sex", "n_candidates", "chance"), [(True, 1, 0.01), (True, 5, 0.002), (False, 1, 0.005)]
)
def test_strangers_reach_the_threshold_at_the_rate_asked_for(knows_sex, n_candidates, chance):
    threshold = table(knows_sex, margin=0.1).threshold(0.01, n_candidates)
    assert stats.norm.sf(threshold - 0.1) == pytest.approx(chance, rel=0.2)


def test_a_heavy_tail_raises_the_threshold_until_attempts_with_no_name_keep_the_rate():
    heavy = np.random.default_rng(0).standard_t(3, len(VALUES))
    highest = heavy[~IS_TARGET].reshape(-1, 5).max(1)
    assert np.mean(highest >= table(values=heavy).threshold(0.01, 5)) <= 0.0105


def test_beyond_the_data_the_threshold_errs_on_the_safe_side():
    assert stats.norm.sf(table().threshold(0.001, 1000)) < 1e-6


def test_a_rate_that_the_trials_cannot_support_is_refused():
    with pytest.raises(SettingsError, match=r"the lowest is 0\.008"):
        table(values=VALUES[:11_000]).threshold(0.005, 1)
