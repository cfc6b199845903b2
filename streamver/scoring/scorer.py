"""The protocol that every kind of speaker model sits behind."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeVar

from numpy.typing import NDArray

from ..arrays import Floats
from .tree import Alignment

Model = dict[str, NDArray[Any]]  # one speaker; all of a scorer's models have the same shapes
Panel = TypeVar("Panel")


class Scorer(Protocol[Panel]):
    """Makes speaker models and scores frames against them. It keeps no state between calls."""

    def adapt(self, frames: Floats) -> Model:
        """Return the model of whoever spoke `frames` (n_frames, n_dims)."""

    def panel(self, models: Sequence[Model]) -> Panel:
        """Lay models out for scoring side by side."""

    def score(
        self, frames: Floats, panels: Sequence[Panel], totals: Sequence[Floats]
    ) -> Alignment | None:
        """Add each model's score for `frames`, a log-likelihood ratio or the like, to `totals`.

        A scorer that searches the background tree on the way returns what it found.
        """
