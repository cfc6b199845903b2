"""Running calibration trials through the engine, and keeping the measures of every step."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..dsp.arrays import Bools, Floats, Ints, Pcm
from ..engine import Engine
from ..errors import AudioError, EnrolmentError
from ..io.audio import RATE
from ..io.parallel import Workers
from ..scoring.backend import BackEnd
from ..scoring.gallery import Gallery, Others, Profile
from ..scoring.measures import N_MEASURES
from ..settings import MIN_VOICES
from .corpus import Simulation, Talker
from .trials import DoorTrials, record_trials

_DOORS_PER_JOB = 4
_MAX_VOICES = 6


class Traces(NamedTuple):
    """Trials, with a row for each step at which one of them could be accepted."""

    measures: Floats  # (n_rows, N_MEASURES)
    seconds: Floats  # (n_rows,)
    trial: Ints  # (n_rows,)
    is_target: Bools  # (n_trials,), like those below
    clip: Ints  # trials of one clip make up an attempt with no name
    kind: NDArray[np.str_]
    is_child: Bools

    def peaks(self, backend: BackEnd) -> Floats:
        """Each trial's highest evidence."""
        peaks = np.full(len(self.is_target), -1e3)
        np.maximum.at(peaks, self.trial, backend.evidence(self.measures.astype(float)))
        return peaks


def run_trials(
    make_engine: Callable[[], Engine],
    simulation: Simulation,
    talkers: Sequence[Talker],
    speeds: Sequence[float],
    doors: range,
    workers: Workers,
) -> Traces:
    """Record and score all `doors`."""
    batches = [doors[n : n + _DOORS_PER_JOB] for n in range(0, len(doors), _DOORS_PER_JOB)]
    job = partial(_run_batch, make_engine, simulation, talkers, speeds)
    if not (clips := [own for batch in workers.map(job, batches, "calibration") for own in batch]):
        raise AudioError("none of the held-out speakers could be enrolled at the simulated doors")
    return joined(clips)


def joined(clips: Sequence[Traces]) -> Traces:
    """Put the traces of single clips together."""
    firsts = np.cumsum([0] + [len(own.is_target) for own in clips[:-1]])
    shifted = (
        own._replace(trial=own.trial + first, clip=own.clip + n)
        for n, (own, first) in enumerate(zip(clips, firsts, strict=True))
    )
    return Traces(*map(np.concatenate, zip(*shifted, strict=True)))


def measure_clip(engine: Engine, gallery: Gallery, clip: Pcm) -> tuple[Floats, Floats, Ints]:
    """The first three fields of `Traces`, with a trial for each candidate."""
    scorer, tables, seconds = engine.online_scorer(gallery, RATE), [], []
    scorer.push(clip, last=True)
    for step in iter(scorer.step, None):
        table = step.measures if step.speech_seconds >= engine.decision.min_speech_seconds else None
        if engine.second_stage:
            table = step.rescoring.measures() if step.rescoring else None
        if table is not None and step.decides:
            tables.append(table.astype(np.float32))
            seconds.append(step.seconds)
    trials = np.arange(len(gallery.names))
    rows = np.array(tables, np.float32).reshape(-1, N_MEASURES)
    return rows, np.repeat(seconds, len(trials)), np.tile(trials, len(tables))


def _run_batch(
    make_engine: Callable[[], Engine],
    simulation: Simulation,
    talkers: Sequence[Talker],
    speeds: Sequence[float],
    doors: range,
) -> list[Traces]:
    engine, clips = make_engine(), []
    engine.profiler.makes_narrow = False  # no clip has that rate
    for n in doors:
        door = record_trials(
            simulation, talkers, n, speeds[n % len(speeds)], engine.decision.max_seconds
        )
        clips += _run_door(engine, door, simulation.rng(11, n))
    return clips


def _run_door(engine: Engine, door: DoorTrials, rng: np.random.Generator) -> list[Traces]:
    """Each visitor claims every owner, while a few of the others stand for the door's voices."""
    owners, guests = _enrolled(engine, door.enrolments), _enrolled(engine, door.guests)
    voices, clips = guests | ({} if door.kind == "mismatched" else owners), []
    for visitor, clip in door.clips.items():
        others = rng.permutation([name for name in voices if name != str(visitor)]).tolist()
        chosen = others[: rng.integers(MIN_VOICES, _MAX_VOICES + 1) + 1]
        if owners:
            gallery = engine.gallery(
                owners, Others(at_door={name: voices[name] for name in chosen})
            )
            is_target = np.array([name == str(visitor) for name in owners])
            labels = (np.full(len(owners), own) for own in (0, door.kind, door.has_children))
            if gallery.has_site:
                clips.append(Traces(*measure_clip(engine, gallery, clip), is_target, *labels))
    return clips


def _enrolled(engine: Engine, audio: dict[int, Pcm]) -> dict[str, Profile]:
    """Those whose audio is not refused as beyond calibration."""
    profiler, profiles = engine.profiler, {}
    for number, pcm in audio.items():
        with suppress(EnrolmentError):
            profiler.check_covered(recordings := [profiler.analyse(pcm)])
            if recordings[0].speech_seconds >= 4:
                profiles[str(number)] = profiler.profile_of(recordings)
    return profiles
