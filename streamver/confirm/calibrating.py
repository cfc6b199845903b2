"""Calibrate a second-stage model: how to fuse it with the tree, and how high strangers then get."""

from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ..arrays import Bools, Floats
from ..audio import RATE, convert
from ..enrolment import analyse
from ..errors import SettingsError
from ..judging import JudgeOrder
from ..parallel import Workers
from ..scoring.calibration import Fusion, fuse, fusion_terms
from ..settings import MAX_SECONDS, MIN_SPEECH_SECONDS, Settings
from ..training.corpus import Simulation, Talker
from ..training.fitting import fit_ratio, fit_tail
from ..training.rehearsal import hold_out, rehearse
from .consultation import Consultation
from .embedder import Embedder
from .stage import StageCalibration, enrolment_embedding

# Set on the development set. Rehearsals cannot fit it: many of their owners were recorded only
# once, so there a familiar setting speaks for the claim.
_HANDICAP_SHARE = 0.5
_MARGINS = 0.95, 1.3  # likewise


class _Opinions(NamedTuple):
    """One door's trials."""

    terms: list[Floats]  # for each trial, (n_opinions, n_terms)
    is_target: Bools


def calibrate_second_stage(
    settings: Settings,
    talkers: Sequence[Talker],
    simulation: Simulation,
    n_doors: int,
    workers: Workers,
) -> StageCalibration:
    """Rehearse at `n_doors` simulated doors, with the talkers that `train` would hold out."""
    if not settings.confirm or n_doors < 2:
        raise SettingsError("name the model under [confirm] in the settings, and 2 or more --doors")
    order, model = JudgeOrder(replace(settings, confirm=None)), settings.confirm.model
    probe, fingerprint = Embedder(model).probe(), order.judge().calibration.model
    held_out = hold_out(talkers)[1]
    job = partial(_rehearse, order, model, simulation, held_out)
    doors = list(workers.map(job, range(n_doors), "doors"))
    fusion = _fit(doors, held_out)
    return StageCalibration(
        fingerprint, probe.astype(float).round(5).tolist(), fusion, _HANDICAP_SHARE
    )


def _fit(doors: Sequence[_Opinions], talkers: Sequence[Talker]) -> Fusion:
    trials = [terms for door in doors for terms in door.terms]
    is_target = np.concatenate([door.is_target for door in doors])
    labels = is_target.repeat([len(own) for own in trials])
    weights = fit_ratio(np.concatenate(trials), labels).tolist()
    peaks = np.array([fuse(weights, own).max(initial=-1e3) for own in trials])
    return Fusion(weights, fit_tail(peaks, is_target, talkers, _MARGINS))


def _rehearse(
    order: JudgeOrder, model: Path, simulation: Simulation, talkers: Sequence[Talker], number: int
) -> _Opinions:
    """Every opinion that the longest attempt could bring, whether or not it would be asked for."""
    judge, embedder = order.judge(), _embedder(model)
    # At natural speed: to a model that never learnt from them, voices at another speed sound alike.
    door = rehearse(simulation, talkers, number)
    audio = [convert(pcm, simulation.rate) for pcm in door.enrolments]
    recordings = [analyse(judge.engine.frontend, pcm) for pcm in audio]
    lineup = judge.engine.lineup([judge.profile_of([own]) for own in recordings])
    embeddings = np.array([enrolment_embedding(embedder, [own]) for own in recordings])
    terms = []
    for clip, tried in zip(door.clips, door.tried, strict=True):
        hearing, opinions = judge.hearing(lineup, RATE, MAX_SECONDS), []
        hearing.push(convert(clip, simulation.rate), last=True)
        consultation = Consultation(
            hearing, embedder.embed, embeddings, _HANDICAP_SHARE, MIN_SPEECH_SECONDS
        )
        # The last look comes a second after a scheduled one, which it would all but repeat.
        while (look := hearing.look()) and look.seconds < MAX_SECONDS:
            offer = consultation.offer(look)
            if offer and look.evidence is not None:
                opinions.append(fusion_terms(look.evidence, offer.ask(), look.speech_seconds))
        empty = fusion_terms(np.zeros(0), np.zeros(0), 1)
        terms += [
            np.array([own[n] for own in opinions]) if opinions else empty
            for n in np.flatnonzero(tried)
        ]
    return _Opinions(terms, door.is_target[door.tried])


_embedder = lru_cache(1)(Embedder)
