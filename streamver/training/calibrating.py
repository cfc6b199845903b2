"""Calibrate a background model by running whole attempts at simulated doors."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ..arrays import Bools, Floats
from ..background import Background
from ..engine import Engine
from ..hearing import Hearing
from ..parallel import Workers
from ..scoring.calibration import Calibration, Ratio, is_usual
from ..scoring.decision import LOOK_MS
from ..settings import BEAM_RANGE, MAX_SECONDS, MIN_COHORT, MIN_SPEECH_SECONDS, ScoringSettings
from .corpus import SPEEDS, Simulation, Talker
from .fitting import fit_ratio, fit_tail
from .rehearsal import Rehearsal, rehearse

_DOORS_PER_JOB = 5
_MARGINS = 0.1, 0.4  # set on the development set
_N_LOOKS = round(MAX_SECONDS * 1000 / LOOK_MS)


class Traces(NamedTuple):
    """Trials, look by look. A likeness is NaN where no decision could be made."""

    likeness: Floats  # (n_trials, n_looks, 2): without and with the site
    usual: Bools  # (n_trials, n_looks): the default settings could decide here
    is_target: Bools


def calibrate(
    background: Background,
    scoring: ScoringSettings,
    talkers: Sequence[Talker],
    simulation: Simulation,
    workers: Workers,
) -> Calibration:
    """Measure with `scoring`, and at the far corners of the range around it."""
    numbers = range(background.header.model.calibration_doors)
    batches = [numbers[n : n + _DOORS_PER_JOB] for n in numbers[::_DOORS_PER_JOB]]
    job = partial(_rehearse, background, scoring, simulation, talkers)
    doors = [door for batch in workers.map(job, batches, "calibration") for door in batch]
    return Calibration(
        background.fingerprint, scoring, *(_fit(doors, s, talkers) for s in (False, True))
    )


def _fit(doors: list[list[Traces]], has_site: bool, talkers: Sequence[Talker]) -> Ratio:
    def joined(traces: Sequence[Traces]) -> Traces:
        likeness, usual, is_target = map(np.concatenate, zip(*traces, strict=True))
        return Traces(likeness[..., int(has_site)], usual, is_target)

    def peaks_of(traces: Traces, usual_only: bool) -> Floats:
        counted = traces.usual if usual_only else np.isfinite(traces.likeness)
        peaks: Floats = np.where(counted, slope * traces.likeness + bias, -1e3).max(1)
        return peaks

    def highest(traces: Traces, usual_only: bool) -> float:
        strangers = np.sort(peaks_of(traces, usual_only)[~traces.is_target])
        return float(strangers[-1 - len(strangers) // 30 :].mean())

    everyone = joined([door[0] for door in doors])
    some = everyone.likeness[:, np.geomspace(10, _N_LOOKS - 1, 8).astype(int)]
    scored = np.isfinite(some)
    slope, bias = fit_ratio(some[scored, None], everyone.is_target.repeat(scored.sum(1))).tolist()
    # The corners heard the same audio, so a little of it shows how far they move the strangers.
    corners = [joined(own) for own in zip(*(door for door in doors if door[1:]), strict=True)]
    allowance = max(highest(corner, False) for corner in corners) - highest(corners[0], True)
    tail = fit_tail(peaks_of(everyone, True), everyone.is_target, talkers, _MARGINS)
    return Ratio(slope, bias, tail, allowance)


def _rehearse(
    background: Background,
    scoring: ScoringSettings,
    simulation: Simulation,
    talkers: Sequence[Talker],
    numbers: Sequence[int],
) -> list[list[Traces]]:
    """For each door, its traces with `scoring`; for the first, at the corners as well."""
    fewest = min(MIN_COHORT, len(background.cohort))
    corners = [replace(scoring, beam=b, cohort_size=n) for b in BEAM_RANGE for n in (fewest, None)]
    engines = [Engine(background, own) for own in (scoring, *corners)]
    doors = (rehearse(simulation, talkers, number, SPEEDS[number % 3]) for number in numbers)
    return [
        [_trace(engine, door) for engine in (engines[:1] if n else engines)]
        for n, door in enumerate(doors)
    ]


def _trace(engine: Engine, door: Rehearsal) -> Traces:
    frontend = engine.frontend
    profiles = [engine.profile([frontend.frames(pcm)]) for pcm in door.enrolments]
    site = engine.profile([frontend.frames(pcm) for pcm in door.site])
    lineups = engine.lineup(profiles), engine.lineup(profiles, site)
    likeness = np.full((*door.tried.shape, _N_LOOKS, 2), np.nan, np.float32)
    usual = np.zeros((*door.tried.shape, _N_LOOKS), bool)
    for n, clip in enumerate(door.clips):
        for side, lineup in enumerate(lineups):
            hearing = Hearing(engine, lineup, None, frontend.settings.rate, MAX_SECONDS)
            hearing.push(clip, last=True)
            for k, look in enumerate(iter(hearing.look, None)):
                if look.evidence is not None and look.speech_seconds >= MIN_SPEECH_SECONDS:
                    likeness[n, :, k, side] = look.evidence
                    usual[n, :, k] = is_usual(look.speech_seconds, look.seconds)
    return Traces(likeness[door.tried], usual[door.tried], door.is_target[door.tried])
