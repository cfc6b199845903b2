"""Attempts at simulated doors by talkers that no model has heard: what calibration learns from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..dsp.arrays import Bools, Floats, Pcm
from ..errors import AudioError
from ..io.audio import convert
from ..settings import MAX_SECONDS
from .channels import Channel
from .corpus import N_CHANNELS, Simulation, Talker, at_speed, excerpt

MIN_TALKERS = 10
_SHARE = 6  # one talker in this many is held out
_ENROLMENT_SECONDS = (11, 45)
_N_OWNERS, _N_STRANGERS = 14, 22
_SITE_VOICES = (3, 7)


@dataclass(frozen=True)
class DoorTrials:
    """One door's recordings, at the store's rate. The masks are (n_clips, n_enrolments)."""

    enrolments: list[Pcm]
    clips: list[Pcm]
    site: list[Pcm]
    tried: Bools  # a stranger has the owner's sex, as far as the corpus tells
    is_target: Bools


def hold_out(talkers: Sequence[Talker]) -> tuple[list[Talker], list[Talker]]:
    """Split talkers into those to train on and an even sample to calibrate on."""
    ranked = sorted(talkers, key=lambda t: (len(t.files) > 1, t.seconds), reverse=True)
    held = [talker for talker in ranked[_SHARE // 2 :: _SHARE] if talker.seconds >= MAX_SECONDS]
    if len(held) < MIN_TALKERS or sum(map(_can_own, held)) < 2:
        raise AudioError(
            f"calibration needs {MIN_TALKERS * _SHARE} speakers with {MAX_SECONDS:.0f} s each, "
            "ten of them with 30 s; set `calibration_doors = 0` under [model] to train without it"
        )
    return [talker for talker in talkers if talker not in held], held


def record_trials(
    simulation: Simulation, talkers: Sequence[Talker], number: int, speed: float = 1
) -> DoorTrials:
    """Record owners, strangers and a site's other voices at the door with this number.

    One `speed` holds for all of them, or strangers would be easier to tell.
    """
    rng, rate = simulation.rng(7, number), simulation.rate
    door, elsewhere = (simulation.channel(N_CHANNELS + 2 * number + n) for n in range(2))
    # Mostly the trap: everyone enrols and speaks through the same door.
    kinds = [(door, door)] * 7 + [(None, None), (None, door), (elsewhere, door)]
    at_enrolment, at_test = kinds[number % len(kinds)]

    def record(speech: Floats, at: Channel | None) -> Pcm:
        return convert(simulation.record(at_speed(speech, speed), at, rng), rate)

    order = [talkers[n] for n in rng.permutation(len(talkers))]
    owners = [talker for talker in order if _can_own(talker)][: min(_N_OWNERS, len(order) // 2)]
    others = [talker for talker in order if talker not in owners]
    n_site = min(int(rng.integers(*_SITE_VOICES)), len(others) - 2)
    site = [
        record(excerpt(_occasions(t, rate)[0], 20 * rate, rng), at_test) for t in others[:n_site]
    ]
    enrolments, clips = [], []
    sources = [(talker, _occasions(talker, rate)[0]) for talker in others[n_site:][:_N_STRANGERS]]
    for talker in owners:
        first, *later = _occasions(talker, rate)
        n_enrolled = min(int(rng.uniform(*_ENROLMENT_SECONDS) * rate), len(first) * 2 // 3)
        enrolments.append(
            record(excerpt(first, n_enrolled, rng) if later else first[:n_enrolled], at_enrolment)
        )
        sources.append(
            (talker, later[int(rng.integers(len(later)))] if later else first[n_enrolled:])
        )
    for _, source in sources:
        clips.append(record(excerpt(source, int(1.1 * MAX_SECONDS * rate), rng), at_test))
    tried = np.array([[speaker.sex == owner.sex for owner in owners] for speaker, _ in sources])
    is_target = np.array([[speaker == owner for owner in owners] for speaker, _ in sources])
    return DoorTrials(enrolments, clips, site, tried, is_target)


def _can_own(talker: Talker) -> bool:
    return talker.seconds >= 30


@lru_cache(100)
def _occasions(talker: Talker, rate: int) -> list[Floats]:
    return [occasion[: 90 * rate] for occasion in talker.read(rate)]
