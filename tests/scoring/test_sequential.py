import numpy as np
import pytest

from streamver.models.constants import Constants, StageConstants
from streamver.scoring.measures import N_MEASURES
from streamver.scoring.sequential import SequentialTest
from streamver.scoring.step import Step


def step(seconds, evidence, is_last=False):
    measures = np.zeros((1, N_MEASURES))
    return Step(seconds, seconds, measures, np.array([evidence], float), is_last=is_last)


@pytest.mark.parametrize(
    ("seconds", "evidence", "reason"),
    [
        (0.7, 9, None),
        (0.7, -9, None),
        (0.8, 3, "match"),
        (0.8, -3, "mismatch"),
        (1, -2.9, None),
        (2.5, -1.4, None),
        (2.5, -1.6, "mismatch"),
        (9, -0.1, "mismatch"),
        (9, 0.1, None),
    ],
)
def test_the_lower_bound_rises_to_the_middle(seconds, evidence, reason):
    assert SequentialTest(3, 0.8, Constants()).decide(step(seconds, evidence)).reason == reason


def test_with_a_second_stage_only_a_fresh_rescoring_accepts():
    test = SequentialTest(3, 0.8, Constants(), StageConstants())
    assert (test.decide(step(1, 99)).verdict, test.reject_below) == (None, -5)
    assert (test.wants_rescoring(step(1, -4.9)), test.wants_rescoring(step(1, -5))) == (True, False)
    assert test.decide(step(4, 99), np.array([2.9])).verdict is None
    assert test.reject_below == -1.5
    assert test.decide(step(5, 99, is_last=True)).reason == "not_proven"
    assert test.decide(step(6, -99), np.array([3.1])).verdict == "accept"


def test_a_rescoring_stands_until_the_next():
    test = SequentialTest(3, 0.8, Constants(), StageConstants())
    decisions = test.decide(step(4, -1), np.array([1.0])), test.decide(step(5, -9))
    assert [(decision.evidence, decision.verdict) for decision in decisions] == [(1, None)] * 2
