"""A score step: all that is known about a stream at one moment."""

from collections.abc import Callable
from typing import NamedTuple

from ..dsp.arrays import Floats, Ints

Span = tuple[int, int]  # in milliseconds of the attempt's audio


class Rescoring(NamedTuple):
    """Work for the second stage. It costs nothing until a function is called, in any thread."""

    spans: tuple[Span, ...]
    measures: Callable[[], Floats]
    evidence: Callable[[], Floats]

    def only(self, rows: Ints) -> "Rescoring":
        """The same for some of the candidates."""
        return Rescoring(self.spans, lambda: self.measures()[rows], lambda: self.evidence()[rows])


class Step(NamedTuple):
    """The arrays have a row per candidate, and are None until speech has been scored."""

    seconds: float
    speech_seconds: float
    measures: Floats | None
    evidence: Floats | None  # the first stage's
    decides: bool = True  # False between the test's steps, when only a score is due
    reports: bool = True  # whether a score is due
    is_last: bool = False
    wrong_words: bool = False  # the answer to a challenge has failed
    rescoring: Rescoring | None = None

    def only(self, rows: Ints) -> "Step":
        """The step that an attempt with only some of the candidates would have had."""
        if self.measures is None or self.evidence is None:
            return self
        rescoring = self.rescoring and self.rescoring.only(rows)
        return Step(*self[:2], self.measures[rows], self.evidence[rows], *self[4:-1], rescoring)
