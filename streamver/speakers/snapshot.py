"""The store's speakers at one moment, ready to be scored. Nothing here touches the disk."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from ..scoring.gallery import Gallery, Profile
from .acoustics import Acoustics
from .people import peer_keys
from .store import Record, Stamp


class Member(NamedTuple):
    """One entry of the store. All of it was made from the file as it was at `stamp`."""

    record: Record
    stamp: Stamp
    profile: Profile
    acoustics: Acoustics

    @property
    def name(self) -> str:
        """As the store spells it."""
        return self.record.name


class Fault(NamedTuple):
    """Why an entry cannot be used, as it was at `stamp`."""

    stamp: Stamp
    cause: str


class Candidates(NamedTuple):
    """Those who may be speaking in an attempt, by name, and the gallery made of them."""

    members: Mapping[str, Member]
    gallery: Gallery


@dataclass(frozen=True)
class Snapshot:
    """The mappings are by key."""

    speakers: Mapping[str, Member] = field(default_factory=dict)
    sites: Mapping[str, Member] = field(default_factory=dict)
    faults: Mapping[str, Fault] = field(default_factory=dict)
    strays: tuple[str, ...] = ()
    n_pending: int = 0  # entries that there has not been time to load

    def stamp(self, key: str) -> Stamp | None:
        """The stamp under which a speaker's file was read, with success or without."""
        known = self.speakers.get(key) or self.faults.get(key)
        return known.stamp if known else None

    @cached_property
    def peers(self) -> list[Member]:
        """The speakers who normalise the others' scores."""
        return [
            self.speakers[key] for key in peer_keys({k: m.stamp for k, m in self.speakers.items()})
        ]

    @cached_property
    def cards(self) -> dict[str, str | None]:
        """Whose each card is; None if two people have it."""
        owners: dict[str, str | None] = {}
        for member in self.speakers.values():
            for card in set(member.record.cards):
                owners[card] = None if card in owners else member.name
        return owners

    @property
    def problems(self) -> list[str]:
        """All that someone should mend."""
        return [*(fault.cause for fault in self.faults.values()), *self.strays]
