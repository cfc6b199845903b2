"""The store's speakers as the engine needs them, rebuilt from their audio whenever need be."""

import logging
from contextlib import suppress
from typing import NamedTuple

import msgspec

from ..errors import ModelError, StoreError, StreamverError
from ..io import archive
from ..io.audio import read_file
from ..scoring.gallery import Profile
from .profiler import Profiler
from .store import Record, Shelf, Stamp, Store

log = logging.getLogger(__name__)


class Member(NamedTuple):
    """One entry of the store, as it was at `stamp`."""

    name: str
    stamp: Stamp
    profile: Profile


class _Origin(msgspec.Struct):
    """What a cached profile was made from, and by."""

    revision: str
    maker: str


class ProfileCache:
    """Follows a store."""

    def __init__(self, store: Store, profiler: Profiler) -> None:
        self._store, self._profiler, self._maker = store, profiler, profiler.identity
        self._members: dict[str, Member] = {}
        self._everyone: tuple[object, dict[str, Member]] = object(), {}

    def get(self, key: str, shelf: Shelf = "speakers") -> Member | None:
        """The entry as it is now, or None if there is none."""
        stamp, member = self._store.stamp(key, shelf), self._members.get(key)
        if member and member.stamp == stamp:
            return member
        if self._members.pop(key, None):
            self._everyone = object(), {}
        if stamp is None:
            return None
        with self._store.open(key, shelf) as (record, wavs):
            profile = self._cached(key, record)
            if not profile:
                profile = self._profiler.profile(*map(read_file, wavs))
                with suppress(StoreError), self._store.locked():  # a read-only store still serves
                    if self._store.stamp(key, shelf) == stamp:
                        self.cache(key, record, profile)
        self._members[key] = member = Member(record.name, stamp, profile)
        return member

    def everyone(self) -> dict[str, Member]:
        """All speakers by key; the same object while nothing changes. Damaged ones are left out."""
        version, (known_version, members) = self._store.version(), self._everyone
        if version != known_version:
            gone, members = members, {}
            for key in self._store.stamps():
                try:
                    if member := self.get(key):
                        members[key] = member
                except StreamverError as error:
                    log.error("%s", error)
            for key in gone.keys() - members.keys():
                self._members.pop(key, None)
            self._everyone = version, members
        return members

    def cache(self, key: str, record: Record, profile: Profile) -> None:
        """Keep a profile on disk. Call it while the store is locked."""
        arrays = profile._asdict()
        arrays |= archive.nest("model", arrays.pop("model"))
        archive.save(
            self._store.cache_path(key), 1, _Origin(record.revision, self._maker), arrays, 0o600
        )

    def _cached(self, key: str, record: Record) -> Profile | None:
        with suppress(ModelError, KeyError):
            origin, arrays = archive.load(
                self._store.cache_path(key), _Origin, {1: archive.as_stored}
            )
            if origin == _Origin(record.revision, self._maker):
                return Profile(
                    archive.under("model", arrays), *map(arrays.__getitem__, Profile._fields[1:])
                )
        return None
