"""What scoring knows about a speaker, and about all who may be speaking in one attempt."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from ..dsp.arrays import Floats
from ..models.adaptation import Model
from .scorer import Scorer


class Profile(NamedTuple):
    """One speaker, or the other voices of a door."""

    model: Model
    z_norm: Floats  # (2,): the mean and deviation of the cohort's scores on the model
    voiceprint: Floats
    occupancy: Floats  # see `measures.occupancy_of`
    quality: Floats  # (2,): the enrolment's consistency and narrowness
    embedding: Floats  # by the second stage; empty without one


class Gallery(NamedTuple):
    """The candidates' profiles, each field stacked. A site's model follows theirs in `bank`."""

    names: tuple[str, ...]
    has_site: bool
    bank: Any
    z_norms: Floats
    voiceprints: Floats
    occupancies: Floats
    qualities: Floats
    embeddings: Floats

    @classmethod
    def of(cls, scorer: Scorer[Any], profiles: Mapping[str, Profile], site: Profile | None) -> Self:
        """Lay out the candidates, and the other voices known at the door."""
        models, *fields = zip(*profiles.values(), strict=True)
        bank = scorer.bank([*models, site.model] if site else models)
        return cls(tuple(profiles), bool(site), bank, *map(np.stack, fields))
