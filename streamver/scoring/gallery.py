"""What scoring knows about a speaker, and about all who may be speaking in one attempt."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from ..dsp.arrays import Floats
from ..models.adaptation import Model
from ..settings import MIN_VOICES
from .measures import DOOR_MEASURES, PEER_MEASURES
from .scorer import Scorer

_SAME_VOICE = 0.9  # a cosine between enrolments


class Traits(NamedTuple):
    """What an enrolment is compared by, besides its model. A site has a row for each voice."""

    voiceprints: Floats  # (n_voices, n_dims)
    embeddings: Floats  # (n_voices, n_dims), by the second stage; empty without one
    occupancy: Floats  # see `measures.occupancy_of`
    measures: Floats  # (N_MEASURES,): those that depend on the enrolment alone


class Profile(NamedTuple):
    """One speaker, or the other voices of a door."""

    model: Model
    z_norm: Floats  # (2,): the mean and deviation of the cohort's scores on the model
    wide: Traits
    narrow: Traits  # as if recorded at 8 kHz, for attempts at that rate


class Others(NamedTuple):
    """Other people, by whom a candidate's scores are normalised. Nobody counts for themselves."""

    site: Profile | None = None  # the voices that calibrated the door
    at_door: Mapping[str, Profile] = {}  # enrolled through the door
    peers: Mapping[str, Profile] = {}  # enrolled anywhere; they can only raise the bound


class Rows(NamedTuple):
    """The candidates' traits. The vectors are their own, the door's mean and the peers' mean."""

    voiceprints: Floats  # (n_candidates, 3, n_dims)
    embeddings: Floats  # (n_candidates, 3, n_dims)
    occupancies: Floats
    measures: Floats  # with all that is known before the attempt


class Gallery(NamedTuple):
    """All who may be speaking. A site's model follows theirs in `bank`."""

    names: tuple[str, ...]
    has_site: bool  # whether enough other voices are known to come from this door
    has_peers: bool
    n_models: int
    bank: Any
    z_norms: Floats
    wide: Rows
    narrow: Rows

    @classmethod
    def of(cls, scorer: Scorer[Any], profiles: Mapping[str, Profile], others: Others) -> Self:
        """Lay out the candidates, and what the `others` say about each."""
        site = {None: others.site} if others.site else {}
        groups: list[Mapping[Any, Profile]] = [
            {**_distinct(others.at_door, profiles), **site},
            _distinct(others.peers, profiles),
        ]
        enough = [_n_voices(group, profiles) >= MIN_VOICES for group in groups]
        groups = [
            group if is_enough else {} for group, is_enough in zip(groups, enough, strict=True)
        ]
        models = [profile.model for profile in (*profiles.values(), *site.values())]
        return cls(
            tuple(profiles),
            enough[0],
            enough[1],
            len(models),
            scorer.bank(models),
            np.stack([profile.z_norm for profile in profiles.values()]),
            _rows(profiles, groups, "wide"),
            _rows(profiles, groups, "narrow"),
        )


def _distinct(
    group: Mapping[str, Profile], candidates: Mapping[str, Profile]
) -> dict[str, Profile]:
    """One person under several names is one voice, and goes by a candidate's name if they can."""
    kept: dict[str, Profile] = {}
    for name in sorted(group, key=lambda name: name not in candidates):
        own = group[name].wide.voiceprints[0]
        if all(own @ other.wide.voiceprints[0] < _SAME_VOICE for other in kept.values()):
            kept[name] = group[name]
    return kept


def _n_voices(group: Mapping[Any, Profile], candidates: Mapping[str, Profile]) -> int:
    """The fewest that any candidate is left with."""
    n_voices = sum(len(profile.wide.voiceprints) for profile in group.values())
    return n_voices - any(name in candidates for name in group)


def _rows(
    profiles: Mapping[str, Profile], groups: Sequence[Mapping[Any, Profile]], band: str
) -> Rows:
    traits: list[Traits] = [getattr(profile, band) for profile in profiles.values()]
    measures, stacks = np.stack([own.measures for own in traits]), []
    for stage, field in enumerate(("voiceprints", "embeddings")):
        own = np.concatenate([getattr(one, field) for one in traits])
        stacks.append(stack := np.zeros((len(own), 3, own.shape[1]), np.float32))
        stack[:, 0] = own
        for place, (group, columns) in enumerate(
            zip(groups, (DOOR_MEASURES, PEER_MEASURES), strict=True), 1
        ):
            if group and own.size:
                voices = np.concatenate([getattr(getattr(p, band), field) for p in group.values()])
                is_among = np.array([name in group for name in profiles])
                n, total = len(voices) - is_among, voices.sum(0) - own * is_among[:, None]
                stack[:, place] = total / n[:, None]
                measures[:, columns[stage]] = (stack[:, place] * own).sum(1) / 2
                if stage == 0:
                    measures[:, columns[2]] = ((total**2).sum(1) - n) / (n * (n - 1))
    return Rows(stacks[0], stacks[1], np.stack([own.occupancy for own in traits]), measures)
