"""Calibrate either stage: run attempts at simulated doors, fit a back end, measure thresholds."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ..dsp.arrays import Bools, Floats, Ints
from ..engine import Engine
from ..errors import SettingsError
from ..factory import make_scorer
from ..io.audio import RATE
from ..io.parallel import Workers
from ..models.background import Background
from ..models.calibration import Calibration, Fit, StageCalibration
from ..models.constants import StageConstants, Weights
from ..models.hub import locate
from ..scoring.backend import BackEnd
from ..scoring.measures import N_MEASURES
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
from .fitting import fit_logistic, fit_thresholds
from .trials import DoorTrials, hold_out, record_trials

_DOORS_PER_JOB = 5
_USUAL = DecisionSettings()
_WIDEST = DecisionSettings(min_speech_seconds=MIN_SPEECH_SECONDS, max_seconds=MAX_SECONDS)
_FITTED_SECONDS = np.geomspace(1.1, MAX_SECONDS, 8).round(1)

# Set on the development set. The simulated trials cannot fit them: many of their owners were
# recorded only once, so there a familiar occupancy speaks for the claim.
_FIRST_MARGINS, _SECOND_MARGINS = (0.1, 0.4), (0.95, 1.3)
_EMBEDDING = {
    "embedding": 1.0,
    "embedding*narrowness": -0.27,
    "consistency": -0.285,
    "occupancy": -0.105,
}
_SECOND_TERMS = [
    _EMBEDDING,
    {f"{term}*haste": weight for term, weight in _EMBEDDING.items()},
    {"haste": 1.0},
    {"first_stage": 1.0},
]
_TRUSTED_SECONDS = 4.0


class Traces(NamedTuple):
    """Trials, with a row for each step at which one of them could be accepted."""

    measures: Floats  # (n_rows, N_MEASURES)
    trial: Ints  # (n_rows,)
    is_usual: Bools  # (n_rows,): the default settings could accept here
    is_fitted: Bools  # (n_rows,): among the rows that the back end learns from
    is_target: Bools  # (n_trials,)

    def peaks(self, backend: BackEnd, rows: Bools | slice = slice(None)) -> Floats:
        """Each trial's highest evidence in `rows`."""
        peaks = np.full(len(self.is_target), -1e3)
        np.maximum.at(peaks, self.trial[rows], backend.evidence(self.measures[rows].astype(float)))
        return peaks


def calibrate(
    background: Background,
    settings: Settings,
    talkers: Sequence[Talker],
    simulation: Simulation,
    workers: Workers,
) -> Calibration:
    """Measure the first stage with the settings' scoring, and at the far corners of its range."""
    n_doors, fewest = background.header.model.calibration_doors, len(background.cohort[:MIN_COHORT])
    run = partial(_run, simulation, talkers, workers, SPEEDS[:3])
    usual = run(partial(_first_stage, background, settings), range(n_doors))
    # The corners hear the same audio, so a little of it shows how far they move the strangers.
    scorings = [
        replace(settings.scoring, beam=b, cohort_size=n) for b in BEAM_RANGE for n in (fewest, None)
    ]
    corners = [
        run(
            partial(_first_stage, background, replace(settings, scoring=own)),
            range(n_doors)[::_DOORS_PER_JOB],
        )
        for own in (settings.scoring, *scorings)
    ]
    fits = []
    for traces, *at_corners in zip(usual, *corners, strict=True):
        fit = _fit(traces, [background.header.constants.fused_score], talkers, _FIRST_MARGINS)
        fits.append(replace(fit, allowance=_allowance(BackEnd(fit.weights), at_corners)))
    return Calibration(background.fingerprint, settings.scoring, _USUAL, *fits)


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
    background, held_out = Background.load(settings.background), hold_out(talkers)[1]
    fingerprint = _first_stage(background, settings).calibration.model
    probe = Embedder(locate(settings.confirm)).probe().astype(float).round(5).tolist()
    # At natural speed: to a model that never learnt from them, voices at another speed sound alike.
    sides = _run(
        simulation,
        held_out,
        workers,
        SPEEDS[:1],
        partial(_both_stages, background, settings),
        range(n_doors),
    )
    fits = [_fit(own, _SECOND_TERMS, held_out, _SECOND_MARGINS, _TRUSTED_SECONDS) for own in sides]
    return StageCalibration(fingerprint, probe, StageConstants(), fits[0], fits[1])


def _first_stage(
    background: Background, settings: Settings, stage: SecondStage | None = None
) -> Engine:
    scoring = replace(settings.scoring, score_interval_ms=background.header.constants.step_ms)
    settings = replace(settings, scoring=scoring, decision=_WIDEST)
    return Engine(settings, background, make_scorer(background, scoring), stage)


def _both_stages(background: Background, settings: Settings) -> Engine:
    from ..models.embedder import Embedder

    assert settings.confirm
    stage = SecondStage(Embedder(locate(settings.confirm)).embed, StageConstants())
    return _first_stage(background, settings, stage)


def _run(
    simulation: Simulation,
    talkers: Sequence[Talker],
    workers: Workers,
    speeds: Sequence[float],
    make_engine: Callable[[], Engine],
    doors: range,
) -> list[Traces]:
    """The traces at all `doors`: without their sites, and with."""
    batches = [doors[n : n + _DOORS_PER_JOB] for n in range(0, len(doors), _DOORS_PER_JOB)]
    job = partial(_run_batch, simulation, talkers, speeds, make_engine)
    by_door = [door for batch in workers.map(job, batches, "calibration") for door in batch]
    return [_joined(side) for side in zip(*by_door, strict=True)]


def _run_batch(
    simulation: Simulation,
    talkers: Sequence[Talker],
    speeds: Sequence[float],
    make_engine: Callable[[], Engine],
    doors: range,
) -> list[list[Traces]]:
    engine = make_engine()
    recorded = (record_trials(simulation, talkers, n, speeds[n % len(speeds)]) for n in doors)
    return [_trace(engine, door) for door in recorded]


def _trace(engine: Engine, door: DoorTrials) -> list[Traces]:
    profiles = {str(n): engine.profiler.profile(pcm) for n, pcm in enumerate(door.enrolments)}
    sides = []
    for site in (None, engine.profiler.profile(*door.site)):
        gallery, clips = engine.gallery(profiles, site), []
        for clip, tried, is_target in zip(door.clips, door.tried, door.is_target, strict=True):
            scorer, tables, times = engine.online_scorer(gallery, RATE), [], []
            scorer.push(clip, last=True)
            for step in iter(scorer.step, None):
                # The last rescoring would all but repeat the one before it.
                if step.rescoring and step.seconds < MAX_SECONDS:
                    tables.append(step.rescoring.measures()[tried])
                elif (
                    not engine.second_stage
                    and step.measures is not None
                    and step.speech_seconds >= MIN_SPEECH_SECONDS
                ):
                    tables.append(step.measures[tried])
                else:
                    continue
                times.append((step.speech_seconds, step.seconds))
            speech, seconds = np.reshape(times, (-1, 2)).repeat(tried.sum(), axis=0).T
            is_usual = (speech >= _USUAL.min_speech_seconds) & (seconds <= _USUAL.max_seconds)
            is_rare = bool(engine.second_stage)
            clips.append(
                Traces(
                    np.reshape(tables, (-1, N_MEASURES)).astype(np.float32),
                    np.tile(np.arange(tried.sum()), len(tables)),
                    is_usual | is_rare,
                    np.isin(seconds, _FITTED_SECONDS) | is_rare,
                    is_target[tried],
                )
            )
        sides.append(_joined(clips))
    return sides


def _joined(parts: Sequence[Traces]) -> Traces:
    firsts = np.cumsum([0] + [len(part.is_target) for part in parts[:-1]])
    shifted = (p._replace(trial=p.trial + n) for p, n in zip(parts, firsts, strict=True))
    return Traces(*map(np.concatenate, zip(*shifted, strict=True)))


def _fit(
    traces: Traces,
    terms: Sequence[Weights],
    talkers: Sequence[Talker],
    margins: tuple[float, float],
    trusted_seconds: float = 0.0,
) -> Fit:
    """Fit one factor to each group of `terms`."""
    rows = traces.measures[traces.is_fitted].astype(float)
    columns = np.transpose([BackEnd(group).evidence(rows) for group in terms])
    *factors, bias = fit_logistic(
        columns, traces.is_target[traces.trial[traces.is_fitted]]
    ).tolist()
    weights = {"bias": bias}
    for factor, group in zip(factors, terms, strict=True):
        weights |= {term: factor * weight for term, weight in group.items()}
    peaks = traces.peaks(BackEnd(weights, trusted_seconds), traces.is_usual)
    thresholds = fit_thresholds(peaks, traces.is_target, talkers, margins)
    return Fit(weights, thresholds, trusted_seconds=trusted_seconds)


def _allowance(backend: BackEnd, corners: Sequence[Traces]) -> float:
    """How much higher strangers get at the worst corner than at the first with usual settings."""

    def highest(traces: Traces, rows: Bools | slice) -> float:
        strangers = np.sort(traces.peaks(backend, rows)[~traces.is_target])
        return float(strangers[-1 - len(strangers) // 30 :].mean())

    return max(highest(own, slice(None)) for own in corners) - highest(
        corners[0], corners[0].is_usual
    )
