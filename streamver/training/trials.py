"""Calibration trials: attempts at simulated doors, by talkers that no model has heard."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

import numpy as np

from ..dsp.arrays import Floats, Pcm
from ..errors import AudioError
from ..io.audio import convert
from ..settings import MAX_SECONDS
from .channels import Channel
from .corpus import Simulation, Talker, at_speed, excerpt
from .faults import wrong_rate

# At the first three, owners and strangers share the channel, which is what lets strangers in.
Kind = Literal["ordinary", "faulty", "wrong rate", "clean", "mismatched"]

MIN_TALKERS = 10
_KINDS: tuple[Kind, ...] = (*("ordinary", "faulty") * 4, "clean", "mismatched", "wrong rate")
_OWNER_SECONDS = 30
_ENROLMENT_SECONDS, _GUEST_SECONDS = (12, 32), 12
_N_OWNERS, _N_VISITORS, _N_GUESTS = 8, 14, 3


@dataclass(frozen=True)
class DoorTrials:
    """One door's recordings, at the store's rate and by talker's number."""

    kind: Kind
    has_children: bool
    enrolments: dict[int, Pcm]
    clips: dict[int, Pcm]  # by the owners, and by others of their sex and group
    guests: dict[int, Pcm]  # further voices at the door, where the enrolments are not enough


def hold_out(talkers: Sequence[Talker]) -> tuple[list[Talker], list[Talker]]:
    """Split talkers into those to train on and an even sample to calibrate on."""
    held: list[Talker] = []
    for kind in sorted({(talker.sex, talker.is_child) for talker in talkers}):
        alike = [t for t in talkers if (t.sex, t.is_child) == kind and t.seconds >= _OWNER_SECONDS]
        held += sorted(alike, key=lambda t: (len(t.files) > 1, round(t.seconds, 2)), reverse=True)[
            1::3
        ]
    n_owners = len(held)
    if n_owners < 2 * _N_VISITORS:  # too few to be one another's strangers
        held += [t for t in talkers if MAX_SECONDS <= t.seconds < _OWNER_SECONDS][1::6]
    if len(held) < MIN_TALKERS or n_owners < 2:
        raise AudioError(
            f"calibration needs {MIN_TALKERS * 6} speakers with {MAX_SECONDS:.0f} s each, "
            "ten of them with 30 s; set `calibration_doors = 0` under [model] to train without it"
        )
    return [talker for talker in talkers if talker not in held], held


def record_trials(
    simulation: Simulation, talkers: Sequence[Talker], number: int, speed: float, seconds: float
) -> DoorTrials:
    """Record the door with this number, with clips of `seconds`.

    One `speed` holds for everyone there, or strangers would be easier to tell.
    """
    rng, rate, kind = simulation.rng(7, number), simulation.rate, _KINDS[number % len(_KINDS)]
    at_enrolment, at_door = _channels(simulation, kind, rng)

    def record(speech: Floats, channel: Channel | None) -> Pcm:
        return convert(simulation.record(at_speed(speech, speed), channel, rng), rate)

    order = [talkers[n] for n in rng.permutation(len(talkers))]
    first = next(talker for talker in order if talker.seconds >= _OWNER_SECONDS)
    alike = [talker for talker in order if talker.kind == first.kind]
    visitors = sorted(alike, key=lambda t: t.seconds < _OWNER_SECONDS)[:_N_VISITORS]
    visitors.sort(key=lambda t: (t.seconds < _OWNER_SECONDS, len(t.files) == 1))
    enrolments: dict[int, Pcm] = {}
    clips = {}
    for talker in visitors:
        enrolment, visit = _two_occasions(talker, rate, rng)
        if len(enrolments) < _N_OWNERS and talker.seconds >= _OWNER_SECONDS:
            enrolments[talker.number] = record(enrolment, at_enrolment)
        clips[talker.number] = record(excerpt(visit, int(1.7 * seconds * rate), rng), at_door)
    guests = sorted((t for t in order if t not in visitors), key=lambda t: t.group != first.group)
    guests = guests[:_N_GUESTS] + (visitors[-4:] if kind == "mismatched" else [])
    said = {t.number: excerpt(_occasions(t, rate)[0], _GUEST_SECONDS * rate, rng) for t in guests}
    heard = {number: record(speech, at_door) for number, speech in said.items()}
    return DoorTrials(kind, first.is_child, enrolments, clips, heard)


def _channels(
    simulation: Simulation, kind: Kind, rng: np.random.Generator
) -> tuple[Channel | None, Channel | None]:
    """At enrolment, and at the door."""
    channel = None if kind == "clean" else simulation.draw(rng, float(kind == "faulty"))
    if kind == "wrong rate" and channel:
        channel = replace(channel, faults=(wrong_rate(simulation.rate, rng),))
    if kind == "mismatched":
        return simulation.draw(rng, 0) if rng.random() < 0.5 else None, channel
    return channel, channel


def _two_occasions(talker: Talker, rate: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Speech to enrol with, and other speech: from another day, if there is one."""
    occasions = _occasions(talker, rate)
    shuffled = [occasions[n] for n in rng.permutation(len(occasions))]
    first, *later = sorted(shuffled, key=lambda own: len(own) < _ENROLMENT_SECONDS[0] * rate)
    n_samples = int(rng.uniform(*_ENROLMENT_SECONDS) * rate)
    if later := [own for own in later if len(own) >= 6 * rate]:
        return excerpt(first, n_samples, rng), later[0]
    n_samples = min(n_samples, len(first) * 2 // 3) if talker.seconds >= _OWNER_SECONDS else 0
    return first[:n_samples], first[n_samples:]


@lru_cache(100)
def _occasions(talker: Talker, rate: int) -> list[Floats]:
    return [occasion[: 90 * rate] for occasion in talker.read(rate)]
