import numpy as np
import pytest

from streamver.scoring.calibration import Bounds, Fusion, Tail
from streamver.scoring.decision import ConfirmedTest, Look, SequentialTest

BOUNDS = Bounds(-3, 3)
COSINE_TIMES_TEN = Fusion([10, 0, 0, 0, 0], Tail([0.01], [3], [1]))


def look(seconds, evidence, is_last=False):
    return Look(seconds, seconds, np.zeros(1), np.array([evidence], float), True, is_last)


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
    assert SequentialTest(BOUNDS, 0.8).judge(look(seconds, evidence)).reason == reason


def test_with_a_second_stage_only_a_fresh_opinion_accepts():
    test = ConfirmedTest(BOUNDS, 0.8, COSINE_TIMES_TEN)
    assert (test.judge(look(1, 99)).verdict, test.reject_below) == (None, -5)
    assert (test.refers(look(1, -4.9)), test.refers(look(1, -5))) == (True, False)
    assert test.judge(look(4, 99), np.array([0.29])).verdict is None
    assert test.reject_below == -1.5
    assert test.judge(look(5, 99, is_last=True)).reason == "not_proven"
    assert test.judge(look(6, -99), np.array([0.31])).verdict == "accept"


def test_an_opinion_stands_until_the_next():
    test = ConfirmedTest(BOUNDS, 0.8, Fusion([10, 0, 0, 1, 0], COSINE_TIMES_TEN.tail))
    rulings = test.judge(look(4, -1), np.array([0.2])), test.judge(look(5, -9))
    assert [(ruling.evidence, ruling.verdict) for ruling in rulings] == [(1, None)] * 2
