"""The protocol that every kind of speaker model sits behind."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

from ..dsp.arrays import Floats
from ..models.adaptation import Model
from ..models.statistics import Statistics
from ..models.tree import Alignment

Bank = TypeVar("Bank")


class Scorer(Protocol[Bank]):
    """Makes speaker models and scores frames against them. It keeps no state between calls."""

    def adapt(self, frames: Floats, statistics: Statistics | None = None) -> Model:
        """Return the model of whoever spoke `frames` (n_frames, n_dims).

        A caller that has collected their `statistics` in the background tree passes them on.
        """

    def bank(self, models: Sequence[Model]) -> Bank:
        """Lay models out for scoring side by side."""

    def score(
        self, frames: Floats, banks: Sequence[Bank], totals: Sequence[Floats]
    ) -> Alignment | None:
        """Add each model's score for `frames`, a log-likelihood ratio or the like, to `totals`.

        A scorer that searches the background tree on the way returns what it found.
        """
