"""The back end of either stage: a weighted sum of measures and their products."""

import numpy as np

from ..dsp.arrays import Floats, Ints
from ..dsp.kernel import kernel
from ..errors import ModelError
from ..models.constants import Weights
from .measures import Measure


class BackEnd:
    """evidence = sum over the terms of weight * product of the term's measures."""

    def __init__(self, weights: Weights, trusted_seconds: float = 0.0) -> None:
        terms = [term.upper().split("*") for term in weights]
        self._factors = np.full((len(terms), max(map(len, terms), default=0)), Measure.BIAS, int)
        try:
            for row, names in zip(self._factors, terms, strict=True):
                row[: len(names)] = [Measure[name] for name in names]
        except KeyError as error:
            raise ModelError(f"the back end weighs {error}, which is not a measure") from error
        self._weights = np.array(list(weights.values()), float)
        self._trusted_seconds = trusted_seconds

    def evidence(self, measures: Floats) -> Floats:
        """The log-likelihood ratio for each row of `measures` (n_rows, N_MEASURES)."""
        ratios = _weigh(measures, self._factors, self._weights)
        if not self._trusted_seconds:
            return ratios
        # Most false accepts come of little speech, so its favour counts less.
        trust = np.cbrt(measures[:, Measure.HASTE] ** -2 / self._trusted_seconds).clip(max=1)
        evidence: Floats = np.minimum(ratios, ratios * trust)
        return evidence


class PeerBackEnd(BackEnd):
    """The lesser of two: the usual evidence, and that with the peers as this door's voices.

    `shift` puts the second on the scale of the first's threshold.
    """

    def __init__(self, usual: BackEnd, with_site: Weights, shift: float) -> None:
        weights = {term.replace("door_", "peer_"): weight for term, weight in with_site.items()}
        super().__init__(weights | {"bias": weights["bias"] + shift})
        self._usual = usual

    def evidence(self, measures: Floats) -> Floats:
        """As `BackEnd.evidence`."""
        lesser: Floats = np.minimum(self._usual.evidence(measures), super().evidence(measures))
        return lesser


@kernel
def _weigh(measures: Floats, factors: Ints, weights: Floats) -> Floats:
    totals = np.zeros(len(measures))
    for n in range(len(measures)):
        for term in range(len(weights)):
            product = weights[term]
            for column in factors[term]:
                product *= measures[n, column]
            totals[n] += product
    return totals
