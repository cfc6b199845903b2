import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import det_curve, log_loss

from streamver.evaluation.metrics import Detection, Outcomes, mcnemar
from streamver.evaluation.table import MARKS, Result
from streamver.evaluation.trials import Trial

RNG = np.random.default_rng(0)
IS_TARGET = np.arange(40_000) < 10_000
SCORES = RNG.normal(np.where(IS_TARGET, 4.5, -4.5), 3)  # true log-likelihood ratios


def test_rates_and_costs_of_two_gaussians():
    detection = Detection(SCORES, IS_TARGET)
    false_accepts, misses, _ = det_curve(IS_TARGET, SCORES)
    assert detection.equal_error_rate() == pytest.approx(stats.norm.cdf(-1.5), abs=0.004)
    assert detection.misses_at_one_percent() == pytest.approx(misses[false_accepts <= 0.01].min())
    assert detection.minimum_cost() == pytest.approx((misses + 99 * false_accepts).min())
    accepted = np.log(99) <= SCORES
    assert detection.actual_cost() == pytest.approx(
        1 - accepted[IS_TARGET].mean() + 99 * accepted[~IS_TARGET].mean()
    )
    balanced = log_loss(IS_TARGET, stats.logistic.cdf(SCORES), sample_weight=1 + 2 * IS_TARGET)
    assert detection.cllr() == pytest.approx(balanced / np.log(2))


def test_ties_are_not_broken_in_our_favour():
    assert Detection(np.zeros(40_000), IS_TARGET).equal_error_rate() == 0.5


def test_missing_scores_and_refused_enrolments_count_against_us():
    def result(speaker, is_target, score, decision, at):
        trial = Trial((speaker,), "clip", is_target, speaker if is_target else None)
        scores = dict.fromkeys(MARKS, score)
        return Result(
            trial, scores, scores, decision, None, at, speaker if decision == "accept" else None
        )

    owners = [
        result("a", True, 9, "accept", 1.0),
        result("b", True, None, "undecided", None),
        result("b", True, None, "reject", 1.0),
    ]
    strangers = [
        result("a", False, 5, "accept", 1.0),
        *[result(name, False, -9, "reject", 2.0) for name in "abb"],
    ]
    figures = {figure.name: figure for figure in Outcomes(owners + strangers, 6.0).figures()}
    assert figures["Owners accepted"][1:4] == pytest.approx((1 / 3, 0, 1))
    assert figures["Strangers accepted"].value == 0.25
    assert figures["... as the worst speaker"].value == 0.5
    assert figures["Median time to accept an owner"].value == 6
    assert figures["EER of the evidence at 3 s"].value == pytest.approx(2 / 3)


def test_mcnemar_finds_a_real_difference_and_no_other():
    one = Detection(SCORES, IS_TARGET)
    assert mcnemar(one, Detection(2 * SCORES, IS_TARGET))[2].min() == 1
    assert (
        np.median(mcnemar(one, Detection(SCORES + RNG.normal(0, 2, 40_000), IS_TARGET))[2]) < 1e-6
    )


def test_mcnemar_is_the_binomial_test():
    is_target = np.arange(40) < 20
    right = np.where(is_target, 1.0, -1.0)
    one, other = right.copy(), right.copy()
    one[[0, 20]] *= -1
    other[[1, 2, 3, 21, 22, 23]] *= -1
    false_accepts, _, chances = mcnemar(Detection(one, is_target), Detection(other, is_target))
    assert chances[false_accepts == 0.05] == pytest.approx([stats.binomtest(2, 8).pvalue])
