"""The word check, on made-up posteriors."""

from itertools import pairwise

import numpy as np
import pytest

from streamver.models.recogniser import OTHER, PAUSE
from streamver.scoring.alignment import WordCheck, _advance

N_CLASSES = 2 + 3 * 4


def word(number):
    return np.repeat(2 + 3 * number + np.arange(3), 3)


def checked(*parts):
    classes = np.hstack([*parts, 5 * [PAUSE]])
    scores = np.log(np.eye(N_CLASSES, dtype=np.float32)[classes] * 0.99 + 0.01 / N_CLASSES)
    check = WordCheck([0, 1, 2], N_CLASSES, len(scores))
    check.push(scores)
    return check


def test_the_spans_hold_the_words_and_not_the_pauses_or_talk_between():
    check = checked(4 * [PAUSE], word(0), word(1), 2 * [PAUSE], 6 * [OTHER], word(2))
    assert check.passed
    assert check.spans == [(4, 13), (13, 22), (30, 39)]
    assert check.word_steps().tolist() == [*range(2, 24), *range(30, 41)]


@pytest.mark.parametrize("said", [(0, 3, 2), (1, 0, 2), (0, 2), (0, 1, 3, 2), (3, 0, 1, 2)])
def test_a_changed_moved_missing_or_added_word_fails(said):
    assert checked(*map(word, said)).passed is False


def test_an_unfinished_answer_is_open_and_nonsense_fails():
    assert checked(word(0), word(1)).passed is None
    check = WordCheck([0], N_CLASSES, 1)
    check.push(np.full((1, N_CLASSES), np.nan, np.float32))
    assert check.passed is False


def plain_viterbi(emissions, edges):
    """The best score of each state, from state 0, by a full transition matrix."""
    moves = np.where(np.eye(emissions.shape[1]), 0, -np.inf)
    moves[tuple(np.transpose(edges))] = 0
    best = np.where(np.arange(len(moves)), -np.inf, 0)
    for row in emissions:
        best = (best[:, None] + moves).max(0) + row
    return best


def test_the_kernel_is_viterbi_on_both_graphs():
    scores = np.log(np.random.default_rng(0).dirichlet(np.full(8, 0.3), 30)).astype(np.float32)
    classes = np.array([PAUSE, 5, 6, 7, PAUSE, 2, 3, 4, PAUSE, PAUSE])
    prompted, free = (np.where(np.arange(n), -np.inf, 0) for n in (10, 8))
    for row in scores:
        _, lag = _advance(row, classes, prompted, free, np.zeros(10, np.int8))

    scores[:, PAUSE] = np.logaddexp(scores[:, PAUSE], scores[:, OTHER])
    chain = plain_viterbi(scores[:, classes], [*pairwise(range(10)), (3, 5)])
    between = [(end, start) for end in (0, 4, 7) for start in (0, 2, 5)]
    loop = plain_viterbi(scores, [(2, 3), (3, 4), (5, 6), (6, 7), *between])
    np.testing.assert_allclose(prompted, chain, atol=1e-3)
    np.testing.assert_allclose(free, loop, atol=1e-3)
    assert lag == pytest.approx(loop.max() - chain.max(), abs=1e-3)
