"""The word check: a Viterbi alignment of the prompted words, against their rivals.

All bounds are on differences between two paths' log probabilities.
"""

from collections.abc import Iterable, Sequence
from itertools import combinations, permutations

import numpy as np

from ..dsp.arrays import Floats, Ints
from ..dsp.kernel import kernel
from ..models.recogniser import FIRST_WORD, N_STATES, OTHER, PAUSE

BEAM = 44.0  # by which the prompt may trail any words at all: an unclear word, not a different one
FAINT_LAG = 38.0  # by which it may trail itself less one word
_AT_ONCE = 20.0, 10.0  # the same two, to pass without waiting for what else may be said
FLOOR = -12.0  # of a log posterior, so that no single step decides
RECOGNISED = 0.3  # the mean posterior of a word whose voice is scored
PATIENCE = 50  # steps of pause, after which a doubtful answer is judged
_REPEATS = 2  # the fewest steps in each of a word's classes
_CLOSING = 2  # steps after the last word that show it to be over
_MARGIN = 2  # steps around a word, which hold its faint edges
_PER_WORD = 1 + _REPEATS * N_STATES  # states: the gap before it, and its own


class WordCheck:
    """Follows one answer of at most `max_steps`. A gap may hold a pause or other speech.

    `passed` is None until the answer is right or can no longer be.
    """

    def __init__(self, numbers: Sequence[int], n_classes: int, max_steps: int) -> None:
        self._numbers, self._classes = tuple(numbers), _chain(numbers)
        self._prompted, self._free = _at_start(len(self._classes)), _at_start(n_classes)
        self._scores = np.empty((max_steps, n_classes), np.float32)  # PAUSE stands for any gap
        self._is_other = np.zeros(max_steps, bool)
        self._moves = np.zeros((max_steps, len(self._classes)), np.int8)
        self._n_steps = self._n_quiet = self.n_spoken = 0
        self._is_over = False
        self.passed: bool | None = None
        self.spans: list[tuple[int, int]] = []  # the steps of each recognised word, once passed

    def push(self, scores: Floats) -> None:
        """Take in log posteriors (n_steps, n_classes)."""
        floored = np.maximum(scores, FLOOR)
        floored[:, PAUSE] = np.log(np.exp(floored[:, [PAUSE, OTHER]]).sum(1))
        for row, likeliest in zip(floored, scores.argmax(1).tolist(), strict=True):
            if self.passed is not None:
                return
            self._scores[self._n_steps], self._is_other[self._n_steps] = row, likeliest == OTHER
            self.n_spoken += likeliest != PAUSE
            self._n_quiet = self._n_quiet + 1 if likeliest == PAUSE else 0
            self._step()

    def finish(self) -> None:
        """No more will be said: pass the answer if it is right but for an unclear word."""
        if self.passed is None:
            self._judge(BEAM, FAINT_LAG)

    def word_steps(self) -> Ints:
        """The steps of the recognised words, and their margins unless those hold other speech."""
        kept = np.zeros(self._n_steps, bool)
        for start, end in self.spans:
            kept[max(start - _MARGIN, 0) : end + _MARGIN] = True
        kept &= ~self._is_other[: self._n_steps]
        for start, end in self.spans:
            kept[start:end] = True
        return np.flatnonzero(kept)

    def _step(self) -> None:
        now = slice(self._n_steps, self._n_steps + 1)
        best = _advance_chain(self._scores[now], self._classes, self._prompted, self._moves[now])
        lag = _advance_loop(self._scores[self._n_steps], self._free) - best
        self._n_steps += 1
        was_over, self._is_over = self._is_over, self._prompted[-1] >= best
        if not lag <= BEAM:
            self.passed = False
        elif self._n_quiet == PATIENCE:
            self.finish()
            if self._is_over:
                self.passed = bool(self.passed)
        elif self._is_over and not was_over:
            self._judge(*_AT_ONCE)

    def _judge(self, beam: float, faint_lag: float) -> None:
        own, numbers = self._prompted[-1], self._numbers
        if not self._free.max() - own <= beam:
            return
        spans = self._recognised()
        if (
            2 * len(spans) > len(numbers)
            and self._best_of(combinations(numbers, len(numbers) - 1)) - own <= faint_lag
            and self._best_of(_reorderings(numbers)) < own
        ):
            self.passed, self.spans = True, spans

    def _best_of(self, rivals: Iterable[Sequence[int]]) -> float:
        scores, best = self._scores[: self._n_steps], -np.inf
        moves = np.empty_like(self._moves)
        for classes in map(_chain, rivals):
            states = _at_start(len(classes))
            _advance_chain(scores, classes, states, moves)
            best = max(best, states[-1])
        return best

    def _recognised(self) -> list[tuple[int, int]]:
        """Trace the prompted path back; return the spans of the words that were clearly there."""
        starts, state = [0] * len(self._classes), len(self._classes) - 1
        for step in reversed(range(self._n_steps)):
            for _ in range(self._moves[step, state]):
                starts[state], state = step, state - 1
        spans = []
        for gap in range(0, _PER_WORD * len(self._numbers), _PER_WORD):
            start, end, first = starts[gap + 1], starts[gap + _PER_WORD], self._classes[gap + 1]
            posteriors = np.exp(self._scores[start:end, first : first + N_STATES]).sum(1)
            if posteriors.mean() >= RECOGNISED:
                spans.append((start, end))
        return spans


def _chain(numbers: Sequence[int]) -> Ints:
    """The class of each state on the way through these words."""
    classes = []
    for number in numbers:
        first = FIRST_WORD + N_STATES * number
        classes += [PAUSE, *(first + n // _REPEATS for n in range(_REPEATS * N_STATES))]
    return np.array(classes + _CLOSING * [PAUSE])


def _reorderings(numbers: tuple[int, ...]) -> set[tuple[int, ...]]:
    """The nearest other orders: one word moved, or two exchanged."""
    orders = set()
    for source, target in permutations(range(len(numbers)), 2):
        moved, exchanged = list(numbers), list(numbers)
        moved.insert(target, moved.pop(source))
        exchanged[source], exchanged[target] = numbers[target], numbers[source]
        orders |= {tuple(moved), tuple(exchanged)}
    return orders - {numbers}


def _at_start(n_states: int) -> Floats:
    best = np.full(n_states, -np.inf)
    best[0] = 0
    return best


@kernel
def _advance_chain(scores: Floats, classes: Ints, best: Floats, moves: Ints) -> float:
    """Viterbi steps through given words; return the best state's score.

    best[s] = max(best[s], best[s - 1]) + score[s]. The gap between two words may be skipped.
    `moves` (n_steps, n_states) gets the number of states by which each was reached.
    """
    for t in range(len(scores)):
        for state in range(len(classes) - 1, -1, -1):
            may_skip = state > 1 and classes[state - 1] == PAUSE and classes[state] != PAUSE
            before, moves[t, state] = best[state], 0
            for move in range(1, min(state, 1 + may_skip) + 1):
                if best[state - move] > before:
                    before, moves[t, state] = best[state - move], move
            best[state] = before + scores[t, classes[state]]
    return float(best.max())


@kernel
def _advance_loop(scores: Floats, best: Floats) -> float:
    """One Viterbi step through any words in any order; return the best state's score."""
    between = max(best[PAUSE], best[FIRST_WORD + N_STATES - 1 :: N_STATES].max())
    for own in range(len(best) - 1, FIRST_WORD - 1, -1):
        before = best[own - 1] if (own - FIRST_WORD) % N_STATES else between
        best[own] = max(before, best[own]) + scores[own]
    best[PAUSE] = between + scores[PAUSE]
    return float(best.max())
