"""From likeness to evidence, and from a false-accept rate to the bounds on that evidence."""

import math
from collections.abc import Sequence
from typing import Annotated, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta

from ..arrays import Floats
from ..errors import SettingsError
from ..settings import BEAM_RANGE, MIN_COHORT, DecisionSettings, ScoringSettings

REJECT_BELOW = -3.0
_TRUSTED_SECONDS = 4.0
_DEFAULTS = DecisionSettings()
_LEAST_SLOPE = 1.0  # of a bound against log(1 / rate); true likelihood ratios have this one


class Bounds(NamedTuple):
    """Between these, the test waits."""

    reject_below: float
    accept_above: float


class Tail(msgspec.Struct, frozen=True):
    """At falling `rates`: the level that strangers' evidence reaches, and owners who reach it."""

    rates: Annotated[list[float], Meta(min_length=1)]
    levels: list[float]
    owners: list[float]

    def bounds(self, rate: float, n_candidates: int, allowance: float = 0.0) -> Bounds:
        """Bounds under which a stranger passes for any of the candidates at `rate`."""
        if rate < self.rates[-1] * 0.999:
            raise SettingsError(
                f"the calibration's trials cannot support a `false_accept_rate` of {rate:g}; "
                f"the lowest is {self.rates[-1]:.2g}"
            )
        rarity, rarities = math.log(n_candidates / rate), -np.log(self.rates)
        slope = (self.levels[-1] - self.levels[0]) / (rarities[-1] - rarities[0] + 1e-9)
        beyond = max(rarity - rarities[-1], 0) * max(slope, _LEAST_SLOPE)
        return Bounds(
            REJECT_BELOW, float(np.interp(rarity, rarities, self.levels) + beyond + allowance)
        )

    def owners_accepted(self, rate: float) -> float:
        """The share of owners who got in at the simulated doors."""
        return float(np.interp(-math.log(rate), -np.log(self.rates), self.owners))


class Ratio(msgspec.Struct, frozen=True):
    """The line from likeness to log-likelihood ratio, and where that puts strangers."""

    slope: float
    bias: float
    tail: Tail
    allowance: float  # what the accept bound needs on top when the settings are not the usual ones


class Calibration(msgspec.Struct, frozen=True):
    """What `train` measured, and with which model and scoring."""

    model: str  # the background's fingerprint
    scoring: ScoringSettings
    alone: Ratio
    with_site: Ratio

    def ratio(self, has_site: bool) -> Ratio:
        """The part for a door with, or without, other voices."""
        return self.with_site if has_site else self.alone

    def allowance(
        self, has_site: bool, scoring: ScoringSettings, decision: DecisionSettings
    ) -> float:
        """More looks, or other scoring, give a stranger more chances."""
        same = (scoring.beam, scoring.cohort_size) == (self.scoring.beam, self.scoring.cohort_size)
        usual = same and is_usual(decision.min_speech_seconds, decision.max_seconds)
        return 0.0 if usual else self.ratio(has_site).allowance

    def mismatch(self, model: str, scoring: ScoringSettings) -> str:
        """Why this does not hold for `scoring` with that model; empty if it does."""
        own = self.scoring
        if model != self.model:
            return "its calibration was measured with another model"
        if (scoring.search, scoring.top) != (own.search, own.top):
            return f'it was calibrated for `search = "{own.search}"` and `top = {own.top}`'
        if scoring.beam != own.beam and not BEAM_RANGE[0] <= scoring.beam <= BEAM_RANGE[1]:
            return "it was calibrated for a `beam` of {:g} to {:g}".format(*BEAM_RANGE)
        if (
            scoring.cohort_size != own.cohort_size
            and (scoring.cohort_size or math.inf) < MIN_COHORT
        ):
            return f"it was calibrated for a `cohort_size` of {MIN_COHORT} or more"
        return ""


class Fusion(msgspec.Struct, frozen=True):
    """The weights of `fusion_terms`, then a bias; and where that puts strangers."""

    weights: Annotated[list[float], Meta(min_length=5, max_length=5)]
    tail: Tail

    def evidence(self, first_stage: Floats, cosines: Floats, speech_seconds: float) -> Floats:
        """The log-likelihood ratio of both stages together."""
        return fuse(self.weights, fusion_terms(first_stage, cosines, speech_seconds))


def is_usual(speech_seconds: float, seconds: float) -> bool:
    """Whether the default settings allow a decision with this much speech and audio."""
    return speech_seconds >= _DEFAULTS.min_speech_seconds and seconds <= _DEFAULTS.max_seconds


def fusion_terms(first_stage: Floats, cosines: Floats, speech_seconds: float) -> Floats:
    """(n_candidates, 4). An embedding of little speech has lower cosines with everyone."""
    haste = np.full(len(cosines), 1 / math.sqrt(speech_seconds))
    return np.array([cosines, haste, cosines * haste, first_stage]).T


def fuse(weights: Sequence[float], terms: Floats) -> Floats:
    """Weigh `fusion_terms`. Most false accepts come of little speech, so its favour counts less."""
    ratios = terms @ weights[:-1] + weights[-1]
    trust = np.minimum(1, np.cbrt(terms[:, 1] ** -2 / _TRUSTED_SECONDS))
    evidence: Floats = np.minimum(ratios, ratios * trust)
    return evidence
