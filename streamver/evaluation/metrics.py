"""Error rates and costs, with intervals from resampling the claimed speakers.

No trial is dropped: a missing score is the lowest, and a missed owner waited to the deadline.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from ..dsp.arrays import Bools, Floats
from .table import Result
from .trials import TrialsError

TARGET_PRIOR = 0.01  # of the detection cost; a miss and a false accept cost the same
_LOWEST = -100.0
_RESAMPLES = 200


class Figure(NamedTuple):
    """A measurement and its 95% interval."""

    name: str
    value: float
    low: float
    high: float
    form: str

    def cells(self) -> tuple[str, str, str]:
        """Name, value and interval as text."""
        value, low, high = map(self.form.format, self[1:4])
        return self.name, value, f"{low} to {high}"


class Detection:
    """Scores with their labels. Each measure takes optional weights, one per trial."""

    def __init__(self, scores: Floats, is_target: Bools) -> None:
        self.scores, self.is_target = scores, is_target
        self._order = np.argsort(-scores, kind="stable")
        ranked = scores[self._order]
        self._cuts = np.r_[np.flatnonzero(np.diff(ranked)), len(ranked) - 1]  # ties stay together
        self.thresholds = np.r_[np.inf, ranked[self._cuts]]

    def curve(self, weights: Floats | float = 1.0) -> tuple[Floats, Floats]:
        """The false-accept and miss rates of accepting from each of `thresholds` up."""
        strangers, owners = (
            np.r_[0, (weights * kind)[self._order].cumsum()[self._cuts]]
            for kind in (~self.is_target, self.is_target)
        )
        return strangers / strangers[-1], 1 - owners / owners[-1]

    def equal_error_rate(self, weights: Floats | float = 1.0) -> float:
        """Where the two rates cross."""
        false_accepts, misses = self.curve(weights)
        return float(np.interp(0, false_accepts - misses, false_accepts))

    def misses_at_one_percent(self, weights: Floats | float = 1.0) -> float:
        """The fewest misses with no more than 1% false accepts."""
        false_accepts, misses = self.curve(weights)
        return float(misses[false_accepts <= 0.01].min())

    def minimum_cost(self, weights: Floats | float = 1.0) -> float:
        """The detection cost at the best threshold; rejecting everyone costs 1."""
        return float(self._costs(weights).min())

    def actual_cost(self, weights: Floats | float = 1.0) -> float:
        """The cost at the threshold that true log-likelihood ratios would call for."""
        bayes = np.log((1 - TARGET_PRIOR) / TARGET_PRIOR)
        return float(self._costs(weights)[self.thresholds >= bayes][-1])

    def cllr(self, weights: Floats | float = 1.0) -> float:
        """The log-likelihood-ratio cost in bits; saying nothing costs 1."""
        bits = np.logaddexp(0, np.where(self.is_target, -self.scores, self.scores)) / np.log(2)
        return (_mean(bits, weights * self.is_target) + _mean(bits, weights * ~self.is_target)) / 2

    def _costs(self, weights: Floats | float) -> Floats:
        false_accepts, misses = self.curve(weights)
        return misses + false_accepts * (1 - TARGET_PRIOR) / TARGET_PRIOR


class Outcomes:
    """Labelled results as arrays."""

    def __init__(self, results: Sequence[Result], deadline: float) -> None:
        if {result.trial.is_target for result in results} != {True, False}:
            raise TrialsError("measuring errors takes both target and nontarget trials")
        self.results, self._deadline = results, deadline
        self.is_target = np.array([result.trial.is_target for result in results])
        claimed = [result.trial.speakers[0] for result in results]
        self._speakers = np.unique(claimed, return_inverse=True)[1]

    def detection(self, mark: int, kind: str = "evidence") -> Detection:
        """The `evidence` or the `scores` after `mark` seconds."""
        values = np.array([getattr(result, kind)[mark] for result in self.results], float)
        lowest = min(_LOWEST, np.nanmin(values, initial=0) - 1)
        return Detection(np.nan_to_num(values, nan=lowest), self.is_target)

    def figure(self, name: str, measure: Callable[[Floats], float], form: str = "{:.1%}") -> Figure:
        """Measure all trials, then again for each resampling."""
        with np.errstate(invalid="ignore", divide="ignore"):
            again = [measure(counts[self._speakers]) for counts in self._resamples]
        low, high = np.nanquantile(again, [0.025, 0.975])
        return Figure(name, measure(np.ones(len(self.results))), low, high, form)

    def figures(self) -> list[Figure]:
        """All that the report and the command line show."""
        evidence, scores = self.detection(3), self.detection(3, "scores")
        figures = [
            self.figure("EER of the evidence at 3 s", evidence.equal_error_rate),
            self.figure("EER of the T-normalised score at 3 s", scores.equal_error_rate),
            self.figure("Misses at 1% false accepts, 3 s", evidence.misses_at_one_percent),
            self.figure("Minimum detection cost, 3 s", evidence.minimum_cost, "{:.2f}"),
        ]
        if not all(result.decision for result in self.results):
            return figures
        return [
            *figures,
            self.figure("Actual detection cost, 3 s", evidence.actual_cost, "{:.2f}"),
            self.figure("Cllr, 3 s", evidence.cllr, "{:.2f}"),
            *self._figures_of_the_rule(),
        ]

    def _figures_of_the_rule(self) -> list[Figure]:
        results, owners, strangers = self.results, self.is_target, ~self.is_target
        accepted = np.array([result.decision == "accept" for result in results])
        let_in = accepted & np.array([result.named == result.trial.owner for result in results])
        right = np.where(owners, let_in, [result.decision == "reject" for result in results])
        waited = np.where(right, [result.decided_at or 0 for result in results], self._deadline)
        tried = np.bincount(self._speakers, strangers).clip(1)
        fooled = np.bincount(self._speakers, strangers & accepted) / tried

        n_tries = np.bincount(self._speakers, owners)
        struggles = (2 * np.bincount(self._speakers, let_in) < n_tries)[self._speakers]
        per_owner = owners / n_tries.clip(1)[self._speakers]  # so that each counts once

        def median_wait(kind: Bools) -> Callable[[Floats], float]:
            return lambda weights: float(np.median(np.repeat(waited, (weights * kind).astype(int))))

        percent, seconds = "{:.2%}", "{:.1f} s"
        return [
            self.figure("Strangers accepted", lambda w: _mean(accepted, w * strangers), percent),
            self.figure("... as the worst speaker", lambda w: fooled[self._speakers[w > 0]].max()),
            self.figure("Owners accepted", lambda w: _mean(let_in, w * owners)),
            self.figure(
                "Owners in less than half the time", lambda w: _mean(struggles, w * per_owner)
            ),
            self.figure(
                "Owners misnamed", lambda w: _mean(accepted & ~let_in, w * owners), percent
            ),
            self.figure("Median time to accept an owner", median_wait(owners), seconds),
            self.figure("Median time to reject a stranger", median_wait(strangers), seconds),
        ]

    @cached_property
    def _resamples(self) -> list[Floats]:
        """How often each speaker is drawn, in draws that have both kinds of trial."""
        n_speakers, rng = self._speakers.max() + 1, np.random.default_rng(0)
        draws = rng.multinomial(n_speakers, np.full(n_speakers, 1 / n_speakers), _RESAMPLES)
        kinds = [np.bincount(self._speakers, kind) for kind in (self.is_target, ~self.is_target)]
        return [draw.astype(float) for draw in draws if all(draw @ kind for kind in kinds)]


def mcnemar(one: Detection, other: Detection, n_points: int = 200) -> tuple[Floats, Floats, Floats]:
    """Compare two systems where their ratios of misses to false accepts match (thesis 7.3).

    Returns points on the first one's curve, and the chance of such a difference between equals.
    """
    (false_accepts, misses), theirs = one.curve(), other.curve()
    angles, their_angles = np.arctan2(false_accepts, misses), np.arctan2(*theirs)
    wanted = np.arctan(np.geomspace(1e-3, 1e3, n_points))
    points = np.unique(np.searchsorted(angles, wanted).clip(max=len(angles) - 1))
    chances = []
    for point in points:
        match = np.abs(their_angles - angles[point]).argmin()
        errs = (one.scores >= one.thresholds[point]) != one.is_target
        they_err = (other.scores >= other.thresholds[match]) != other.is_target
        alone = (errs & ~they_err).sum(), (~errs & they_err).sum()
        chances.append(min(1, 2 * special.bdtr(min(alone), sum(alone), 0.5)))
    return false_accepts[points], misses[points], np.array(chances)


def _mean(values: Floats | Bools, weights: Floats) -> float:
    return float(values @ weights / weights.sum())
