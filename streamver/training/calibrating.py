"""Calibrate either stage: run attempts at simulated doors, fit a back end, measure thresholds."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ..dsp.arrays import Floats, Pcm
from ..engine import Engine
from ..errors import SettingsError
from ..factory import make_scorer
from ..io.parallel import Workers
from ..models.background import Background
from ..models.calibration import Calibration, Fit, StageCalibration
from ..models.constants import StageConstants, Weights
from ..models.hub import locate
from ..scoring.backend import BackEnd
from ..scoring.second_stage import SecondStage
from ..settings import (
    BEAM_RANGE,
    MAX_SECONDS,
    MIN_COHORT,
    MIN_SPEECH_SECONDS,
    DecisionSettings,
    Settings,
)
from .corpus import SPEEDS, Simulation, Talker
from .fitting import fit_thresholds, fit_weights
from .quality import fit_strangers
from .traces import Traces, run_trials
from .trials import hold_out

_USUAL = DecisionSettings()
_WIDEST = DecisionSettings(min_speech_seconds=MIN_SPEECH_SECONDS, max_seconds=MAX_SECONDS)
_DOORS_PER_CORNER_DOOR = 14
_GROUPS_PER_DOOR = 3  # of strangers, from whom their usual cosine is learnt


class Recipe(NamedTuple):
    """What a back end weighs. Each item is a term, or several that share one fitted factor.

    The first is the match of the voices; the others say how easily that comes. The two numbers
    were chosen on development trials.
    """

    terms: Sequence[str | Weights]
    margin: float  # on every threshold, for doors unlike the simulated ones
    caution: float = 1.0  # see `fit_weights`


# Each is a pair: with nobody else known, and with other voices from the door.
_VOICE = {"cosine": 1.0, "tree_score": 0.1}
_ENROLMENT = {"consistency": 1.0, "novelty": 0.08, "narrowness": -0.1}  # 8 kHz is novel, but known
FIRST_STAGE = (
    Recipe([_VOICE, _ENROLMENT, "occupancy"], 0.1, 1.35),
    Recipe(
        [_VOICE, "consistency", "occupancy", {"door_similarity": 3, "door_cosine": 1}], 0.05, 1.45
    ),
)
_EMBEDDING = "embedding", "embedding_consistency", "occupancy"
SECOND_STAGE = (
    Recipe([*_EMBEDDING, "novelty", "capped_score", "stranger_embedding"], 0.0, 1.3),
    Recipe([*_EMBEDDING, "door_embedding"], 0.0, 1.1),
)
TREE_ALONE = 2 * (Recipe(["z_score"], 0.3),)


def calibrate(
    background: Background,
    settings: Settings,
    talkers: Sequence[Talker],
    simulation: Simulation,
    workers: Workers,
) -> Calibration:
    """Measure the first stage with the settings' scoring, and at the far corners of its range."""
    simulation, held_out = _held_out(talkers, simulation)
    doors, usual = (
        range(background.header.model.calibration_doors),
        replace(settings, decision=_USUAL),
    )

    def run(own: Settings, numbers: range) -> Traces:
        make_engine = partial(_engine, background, own)
        return run_trials(make_engine, simulation, held_out, SPEEDS[:3], numbers, workers)

    fits = _fits(run(usual, doors), FIRST_STAGE if background.network else TREE_ALONE, held_out)
    # The corners hear the same audio, so a little of it shows how far they move the strangers.
    fewest, some = len(background.cohort[:MIN_COHORT]), doors[::_DOORS_PER_CORNER_DOOR]
    scorings = [
        replace(usual.scoring, beam=b, cohort_size=n) for b in BEAM_RANGE for n in (fewest, None)
    ]
    centre = run(usual, some)
    corners = [run(replace(usual, scoring=own, decision=_WIDEST), some) for own in scorings]
    alone, with_site = (replace(fit, allowance=_allowance(fit, centre, corners)) for fit in fits)
    return Calibration(background.fingerprint, settings.scoring, _USUAL, alone, with_site)


def calibrate_second_stage(
    settings: Settings,
    talkers: Sequence[Talker],
    simulation: Simulation,
    n_doors: int,
    workers: Workers,
) -> StageCalibration:
    """Measure the settings' [confirm] model, with the talkers that `train` would hold out."""
    from ..models.embedder import Embedder

    if not settings.confirm or n_doors < 2:
        raise SettingsError("name the model under [confirm] in the settings, and 2 or more --doors")
    background, model = Background.load(settings.background), locate(settings.confirm)
    usual, embedder = replace(settings, decision=_USUAL), Embedder(model)
    fingerprint = _engine(background, usual).calibration.model
    simulation, held_out = _held_out(talkers, simulation)
    strangers: list[float] = []
    if quality := background.quality:
        others, n_groups = [t for t in talkers if t not in held_out], _GROUPS_PER_DOOR * n_doors
        embed = partial(_embed, model)
        strangers = fit_strangers(
            quality, background.frontend, embed, others, simulation, n_groups, workers
        )
    make_engine = partial(_engine, background, usual, model, strangers)
    # At natural speed: to a model that never learnt from them, voices at another speed sound alike.
    traces = run_trials(make_engine, simulation, held_out, SPEEDS[:1], range(n_doors), workers)
    alone, with_site = _fits(traces, SECOND_STAGE, held_out)
    probe, pooled = (
        own.astype(float).round(5).tolist() for own in (embedder.probe(), embedder.pooling_probe())
    )
    return StageCalibration(
        fingerprint, probe, StageConstants(), alone, with_site, strangers, pooled
    )


def _held_out(talkers: Sequence[Talker], simulation: Simulation) -> tuple[Simulation, list[Talker]]:
    others, held_out = hold_out(talkers)
    return simulation.with_voices(others), held_out


def _engine(
    background: Background,
    settings: Settings,
    model: Path | None = None,
    strangers: Sequence[float] = (),
) -> Engine:
    stage = SecondStage(_embed(model), StageConstants(), strangers) if model else None
    return Engine(settings, background, make_scorer(background, settings.scoring), stage)


@lru_cache(1)
def _embed(model: Path) -> Callable[[Pcm], Floats]:
    from ..models.embedder import Embedder  # needs the `neural` extra

    return Embedder(model).embed


def _fits(traces: Traces, recipes: Sequence[Recipe], talkers: Sequence[Talker]) -> list[Fit]:
    fits = []
    for terms, margin, caution in recipes:
        weights = fit_weights(
            traces, [{own: 1.0} if isinstance(own, str) else own for own in terms], caution
        )
        peaks, knows_sex = traces.peaks(BackEnd(weights)), all(talker.sex for talker in talkers)
        fits.append(Fit(weights, fit_thresholds(peaks, traces, knows_sex, margin)))
    return fits


def _allowance(fit: Fit, centre: Traces, corners: Sequence[Traces]) -> float:
    """How much higher strangers get at the worst corner than with the usual settings."""

    def highest(traces: Traces) -> float:
        strangers = np.sort(traces.peaks(BackEnd(fit.weights))[~traces.is_target])
        return float(strangers[-1 - len(strangers) // 30 :].mean())

    return max(highest(own) for own in (centre, *corners)) - highest(centre)
