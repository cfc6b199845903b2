"""The word check: a Viterbi alignment of the prompted words, against any words at all."""

from collections.abc import Sequence

import numpy as np

from ..dsp.arrays import Floats, Ints
from ..dsp.kernel import kernel
from ..models.recogniser import FIRST_WORD, N_STATES, OTHER, PAUSE

BEAM = 10.0  # by which the prompted words' log probability may trail the best words'
LEAST_CONFIDENCE = 0.6  # of each word; here, an answer with one wrong word passes about 0.1%
_CLOSING = 2  # steps after the last word that show it to be over
_MARGIN = 2  # steps around a word, which hold its faint edges
_PER_WORD = 1 + N_STATES  # states: the gap before it, and its own


class WordCheck:
    """Follows one answer of at most `max_steps`. A gap may hold a pause or other speech.

    `passed` is None until the last word is over or the answer can no longer be right.
    """

    def __init__(self, numbers: Sequence[int], n_classes: int, max_steps: int) -> None:
        words = [[PAUSE, *(FIRST_WORD + N_STATES * n + np.arange(N_STATES))] for n in numbers]
        self._classes = np.append(words, _CLOSING * [PAUSE])
        self._prompted = np.full(len(self._classes), -np.inf)
        self._free = np.full(n_classes, -np.inf)
        self._prompted[0] = self._free[PAUSE] = 0
        self._scores = np.empty((max_steps, n_classes), np.float32)
        self._moves = np.zeros((max_steps, len(self._classes)), np.int8)
        self._n_steps = self.n_spoken = 0
        self.passed: bool | None = None
        self.spans: list[tuple[int, int]] = []  # each word's steps, once the last is over

    def push(self, scores: Floats) -> None:
        """Take in log posteriors (n_steps, n_classes)."""
        for row in scores:
            if self.passed is not None:
                return
            self._scores[self._n_steps], moves = row, self._moves[self._n_steps]
            self._n_steps += 1
            self.n_spoken += int(row.argmax() != PAUSE)
            is_over, lag = _advance(row, self._classes, self._prompted, self._free, moves)
            if not lag <= BEAM:
                self.passed = False
            elif is_over:
                self.spans = self._trace_back()
                self.passed = bool(self.confidences().min() >= LEAST_CONFIDENCE)

    def confidences(self) -> Floats:
        """The mean posterior of each word over its span."""
        firsts = self._classes[1 : _PER_WORD * len(self.spans) : _PER_WORD]
        return np.array(
            [
                np.exp(self._scores[start:end, first : first + N_STATES]).sum(1).mean()
                for (start, end), first in zip(self.spans, firsts, strict=True)
            ]
        )

    def word_steps(self) -> Ints:
        """The steps of the words, and their margins unless those hold other speech."""
        is_free = self._scores[: self._n_steps].argmax(1) != OTHER
        kept = np.zeros(self._n_steps, bool)
        for start, end in self.spans:
            around = slice(max(start - _MARGIN, 0), end + _MARGIN)
            kept[around] |= is_free[around]
            kept[start:end] = True
        return np.flatnonzero(kept)

    def _trace_back(self) -> list[tuple[int, int]]:
        starts, state = [0] * len(self._classes), len(self._classes) - 1
        for step in reversed(range(self._n_steps)):
            for _ in range(self._moves[step, state]):
                starts[state], state = step, state - 1
        return list(zip(starts[1:-_CLOSING:_PER_WORD], starts[_PER_WORD::_PER_WORD], strict=True))


@kernel
def _advance(
    scores: Floats, classes: Ints, prompted: Floats, free: Floats, moves: Ints
) -> tuple[bool, float]:
    """One Viterbi step of both graphs; return whether the best prompted path is over, and its lag.

    best[s] = max(best[s], best[s - 1]) + score[s]. The gap between two words may be skipped.
    `moves` gets the number of states by which each was reached.
    """
    gap = np.logaddexp(scores[PAUSE], scores[OTHER])
    for state in range(len(classes) - 1, -1, -1):
        may_skip = state > 1 and classes[state - 1] == PAUSE and classes[state] != PAUSE
        best, moves[state] = prompted[state], 0
        for move in range(1, min(state, 1 + may_skip) + 1):
            if prompted[state - move] > best:
                best, moves[state] = prompted[state - move], move
        prompted[state] = best + (gap if classes[state] == PAUSE else scores[classes[state]])
    between = max(free[PAUSE], free[FIRST_WORD + N_STATES - 1 :: N_STATES].max())
    for own in range(len(free) - 1, FIRST_WORD - 1, -1):
        before = free[own - 1] if (own - FIRST_WORD) % N_STATES else between
        free[own] = max(before, free[own]) + scores[own]
    free[PAUSE] = between + gap
    return bool(prompted[-1] >= prompted.max()), float(free.max() - prompted.max())
