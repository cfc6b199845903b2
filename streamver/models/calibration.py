"""What calibration measures for a stage: its back end's weights, and how high strangers get."""

import math
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta

from ..errors import SettingsError
from ..io.files import replacing
from ..settings import BEAM_RANGE, MIN_COHORT, DecisionSettings, ScoringSettings
from .constants import StageConstants, Weights

STAGE_VERSION = 3
_LEAST_SLOPE = 1.0  # of a threshold against log(1 / rate); true likelihood ratios have this one


class ThresholdTable(msgspec.Struct, frozen=True):
    """At falling `rates`: the level that strangers' evidence reaches, and owners who reach it."""

    rates: Annotated[list[Annotated[float, Meta(gt=0)]], Meta(min_length=1)]
    levels: list[float]
    owners: list[float]

    def __post_init__(self) -> None:
        if not len(self.rates) == len(self.levels) == len(self.owners):
            raise ValueError("the columns of a threshold table differ in length")

    def threshold(self, rate: float, n_candidates: float) -> float:
        """The evidence at which a stranger passes for any of the candidates at `rate`."""
        if rate < self.rates[-1] * 0.999:
            raise SettingsError(
                f"the calibration's trials cannot support a `false_accept_rate` of {rate:g}; "
                f"the lowest is {self.rates[-1]:.2g}"
            )
        rarity, rarities = math.log(n_candidates / rate), -np.log(self.rates)
        slope = (self.levels[-1] - self.levels[0]) / (rarities[-1] - rarities[0] + 1e-9)
        beyond = max(rarity - rarities[-1], 0) * max(slope, _LEAST_SLOPE)
        return float(np.interp(rarity, rarities, self.levels) + beyond)

    def owners_accepted(self, rate: float) -> float:
        """The share of owners who got in at the simulated doors."""
        return float(np.interp(-math.log(rate), -np.log(self.rates), self.owners))


class Fit(msgspec.Struct, frozen=True):
    """One back end, and the thresholds on its evidence."""

    weights: Weights
    thresholds: ThresholdTable
    allowance: float = 0.0  # on top of a threshold, for settings that give strangers more chances
    trusted_seconds: float = 0.0  # with less speech than this, evidence in favour counts less

    @property
    def weighs_voices(self) -> bool:
        """Whether it normalises by other people's voiceprints or embeddings."""
        return any("door_" in term for term in self.weights)


class Calibration(msgspec.Struct, frozen=True):
    """What `train` measured, and with which model and settings."""

    model: str  # the background's fingerprint
    scoring: ScoringSettings
    decision: DecisionSettings
    alone: Fit
    with_site: Fit

    def is_usual(self, scoring: ScoringSettings, decision: DecisionSettings) -> bool:
        """Whether the thresholds hold for these settings without their allowance."""
        return (
            (scoring.beam, scoring.cohort_size) == (self.scoring.beam, self.scoring.cohort_size)
            and decision.min_speech_seconds >= self.decision.min_speech_seconds
            and decision.max_seconds <= self.decision.max_seconds
        )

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


class StageCalibration(msgspec.Struct, frozen=True):
    """What `calibrate-model` measured, and with which two models."""

    background: str  # its fingerprint
    probe: list[float]  # see `Embedder.probe`
    constants: StageConstants
    alone: Fit
    with_site: Fit
    stranger_weights: list[float] = []  # on the quality model's features; none in format 2
    pooling_probe: list[float] = []  # none in format 2
    version: int = STAGE_VERSION

    def save(self, path: Path) -> None:
        """Write the file."""
        with replacing(path, 0o644) as file:
            file.write(msgspec.json.encode(self) + b"\n")
