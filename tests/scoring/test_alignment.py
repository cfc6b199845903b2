"""The word check, on made-up posteriors."""

from itertools import pairwise

import numpy as np
import pytest

from streamver.models.recogniser import OTHER, PAUSE
from streamver.scoring.alignment import PATIENCE, WordCheck, _advance_chain, _advance_loop

N_CLASSES = 2 + 3 * 4


def steps(classes):
    return np.eye(N_CLASSES, dtype=np.float32)[classes] + 1e-5


def word(number):
    return steps(np.repeat(2 + 3 * number + np.arange(3), 3))


def pause(n_steps):
    return steps(n_steps * [PAUSE])


def talk(n_steps):
    return steps(n_steps * [OTHER])


def checked(*parts, prompt=(0, 1, 2)):
    scores = np.log(np.concatenate([*parts, pause(5)]))
    check = WordCheck(prompt, N_CLASSES, len(scores))
    check.push(scores)
    return check


def finished(*parts, **options):
    check = checked(*parts, **options)
    check.finish()
    return check.passed


def test_the_spans_hold_the_words_and_not_the_pauses_or_talk_between():
    check = checked(pause(4), word(0), word(1), pause(2), talk(6), word(2))
    assert check.passed
    assert check.spans == [(4, 13), (13, 22), (30, 39)]
    assert check.word_steps().tolist() == [*range(2, 24), *range(30, 41)]


@pytest.mark.parametrize("said", [(0, 3, 2), (1, 0, 2), (0, 2), (0, 1, 3, 2), (3, 0, 1, 2)])
def test_a_changed_moved_missing_or_added_word_fails(said):
    assert not finished(*map(word, said))


@pytest.mark.parametrize("heard", [talk(9), word(3)])
def test_an_unclear_word_is_excused_but_its_voice_is_not_scored(heard):
    check = checked(word(0), 0.1 * word(1) + 0.9 * heard, word(2), pause(PATIENCE))
    assert check.passed
    assert check.spans == [(0, 9), (18, 27)]


def test_most_words_must_be_recognised():
    unclear = [0.2 * word(number) + 0.8 * talk(9) for number in range(2)]
    assert checked(*unclear, word(2), pause(PATIENCE)).passed is False


def test_a_faint_word_passes_only_once_it_cannot_come_late():
    said = word(0), 0.05 * word(1) + 0.95 * pause(9), word(2)
    assert checked(*said).passed is None
    assert finished(*said)
    assert checked(*said, pause(PATIENCE)).passed
    assert not finished(*said, pause(20), word(1))


def test_a_doubtful_answer_fails_if_more_words_follow():
    said = word(0), 0.02 * word(1) + 0.98 * word(3), word(2)
    assert finished(*said)
    assert checked(*said, pause(5), word(3)).passed is False


@pytest.mark.parametrize(("share", "passes"), [(0.55, True), (0.45, False)])
def test_no_other_order_may_fit_better(share, passes):
    first, second = (share * word(n) + (1 - share) * word(1 - n) for n in range(2))
    assert bool(finished(first, second, word(2))) == passes


@pytest.mark.parametrize("prompt", [(1,), (1, 1), (0, 1, 0)])
def test_a_prompt_may_be_short_or_repeat_a_word(prompt):
    assert checked(*map(word, prompt), prompt=prompt).passed
    assert not finished(pause(30), prompt=prompt)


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


def test_the_kernels_are_viterbi_on_both_graphs():
    scores = np.log(np.random.default_rng(0).dirichlet(np.full(8, 0.3), 30)).astype(np.float32)
    classes = np.array([PAUSE, 5, 6, 7, PAUSE, 2, 3, 4, PAUSE, PAUSE])
    prompted, free = (np.where(np.arange(n), -np.inf, 0) for n in (10, 8))
    best_prompted = _advance_chain(scores, classes, prompted, np.zeros((30, 10), np.int8))
    *_, best_free = (_advance_loop(row, free) for row in scores)

    chain = plain_viterbi(scores[:, classes], [*pairwise(range(10)), (3, 5)])
    between = [(end, start) for end in (0, 4, 7) for start in (0, 2, 5)]
    loop = plain_viterbi(scores, [(2, 3), (3, 4), (5, 6), (6, 7), *between])
    np.testing.assert_allclose(prompted, chain, atol=1e-3)
    np.testing.assert_allclose(free, loop, atol=1e-3)
    assert (best_prompted, best_free) == pytest.approx((chain.max(), loop.max()), abs=1e-3)
