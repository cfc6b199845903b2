"""The profile cache: in memory, on disk, and otherwise rebuilt from the recordings."""

import math
import threading
import time
from collections.abc import Collection
from contextlib import suppress

import msgspec

from ..errors import ModelError, StoreError
from ..io import archive
from ..io.audio import read_file
from ..scoring.gallery import Profile, Traits
from .acoustics import Acoustics
from .people import peer_keys
from .profiler import Profiler
from .snapshot import Fault, Member, Snapshot
from .store import SHELVES, Record, Shelf, Stamp, Store

_RETRY_SECONDS = 5.0
_VERSION = 3


class _Origin(msgspec.Struct):
    """What a cached profile was made from, and by."""

    revision: str
    maker: str
    layout: archive.Layout


class ProfileCache:
    """Follows a store. Any thread may use it, but it waits for the disk."""

    def __init__(self, store: Store, profiler: Profiler) -> None:
        self._store, self._profiler = store, profiler
        self._members: dict[str, Member] = {}
        self._faults: dict[str, tuple[Fault, float]] = {}  # and when to try again
        self._peers: tuple[object, list[Member]] = object(), []
        self._snapshot, self._lock = Snapshot(), threading.Lock()

    def inherit(self, other: "ProfileCache") -> None:
        """Start from what `other` has loaded, if it would make the same profiles."""
        if (self._store.root, self._profiler.identity) == (
            other._store.root,
            other._profiler.identity,
        ):
            self._members = other._members.copy()

    def member(self, key: str, shelf: Shelf = "speakers") -> Member | None:
        """One entry as it is now, or None if there is none. A damaged one raises StoreError."""
        if not (stamp := self._store.stamp(key, shelf)):
            return None
        with self._lock:
            found = self._known(key, stamp) or self._load(key, shelf, stamp)
        if isinstance(found, Fault):
            raise StoreError(found.cause)
        return found

    def peers(self) -> list[Member]:
        """As `Snapshot.peers`, without loading anyone else."""
        if (version := self._store.version()) != self._peers[0]:
            members = []
            for key in peer_keys(self._store.listing()[0]):
                with suppress(StoreError):
                    members.append(self.member(key))
            self._peers = version, [member for member in members if member]
        return self._peers[1]

    def snapshot(self, seconds: float = math.inf, first: Collection[str] = ()) -> Snapshot:
        """The whole store; the same object while nothing changes.

        It loads the keys in `first` before others, and leaves the rest pending after `seconds`.
        """
        with self._lock:
            listings = {shelf: self._store.listing(shelf) for shelf in SHELVES}
            entries = [(k, s, stamp) for s in SHELVES for k, stamp in listings[s][0].items()]
            found = {key: self._known(key, stamp) for key, _, stamp in entries}
            stale = [entry for entry in entries if not found[entry[0]]]
            deadline = time.monotonic() + seconds
            for key, shelf, stamp in sorted(stale, key=lambda e: (e[1], e[0] not in first)):
                found[key] = self._load(key, shelf, stamp)
                if time.monotonic() > deadline:
                    break
            self._members = {key: own for key, own in found.items() if isinstance(own, Member)}
            self._faults = {
                key: own
                for key, own in self._faults.items()
                if key in found and key not in self._members
            }
            speakers, sites = (
                {k: self._members[k] for k in listings[s][0] if k in self._members} for s in SHELVES
            )
            new = Snapshot(
                speakers,
                sites,
                {key: fault for key, (fault, _) in self._faults.items()},
                tuple(stray for shelf in SHELVES for stray in listings[shelf][1]),
                sum(own is None for own in found.values()),
            )
            if _outline(new) != _outline(self._snapshot):
                self._snapshot = new
            return self._snapshot

    def save(self, key: str, record: Record, profile: Profile, acoustics: Acoustics) -> None:
        """Keep a profile on disk. Call it while the store is locked."""
        arrays = archive.nest("model", profile.model) | {"z_norm": profile.z_norm}
        arrays |= archive.nest("acoustics", acoustics._asdict())
        arrays |= archive.nest("wide", profile.wide._asdict())
        arrays |= archive.nest("narrow", profile.narrow._asdict())
        layout, content = archive.packed(arrays)
        origin = _Origin(record.revision, self._profiler.identity, layout)
        archive.save(self._store.cache_path(key), _VERSION, origin, {"content": content}, 0o600)

    def _known(self, key: str, stamp: Stamp) -> Member | Fault | None:
        if (member := self._members.get(key)) and member.stamp == stamp:
            return member
        fault, retry_at = self._faults.get(key, (None, 0.0))
        return fault if fault and fault.stamp == stamp and time.monotonic() < retry_at else None

    def _load(self, key: str, shelf: Shelf, stamp: Stamp) -> Member | Fault:
        try:
            self._members[key] = member = self._read(key, shelf)
        except Exception as error:  # whatever is wrong with one entry must cost no other
            path = f"{self._store.root}/{shelf}/{key}.zip"
            fault = Fault(
                stamp, str(error) if isinstance(error, StoreError) else f"{path}: {error}"
            )
            self._faults[key] = fault, time.monotonic() + _RETRY_SECONDS
            return fault
        return member

    def _read(self, key: str, shelf: Shelf) -> Member:
        with self._store.open(key, shelf) as (record, wavs, stamp, former):
            if cached := self._cached(key, record):
                return Member(record, stamp, *cached)
            recordings = [self._profiler.analyse(read_file(wav)) for wav in wavs]
        member = Member(
            record,
            stamp,
            self._profiler.profile_of(recordings, is_site=shelf == "sites"),
            Acoustics.of(recordings, former),
        )
        # A store that is read-only, full or in use still serves.
        with suppress(StoreError), self._store.locked(0):
            if self._store.stamp(key, shelf) == stamp:
                self.save(key, record, member.profile, member.acoustics)
        return member

    def _cached(self, key: str, record: Record) -> tuple[Profile, Acoustics] | None:
        with suppress(ModelError, KeyError, TypeError):
            path, readers = self._store.cache_path(key), {_VERSION: archive.as_stored}
            origin, arrays = archive.load(path, _Origin, readers)
            if (origin.revision, origin.maker) == (record.revision, self._profiler.identity):
                arrays = archive.unpacked(origin.layout, arrays["content"])
                wide, narrow = (Traits(**archive.under(b, arrays)) for b in ("wide", "narrow"))
                profile = Profile(archive.under("model", arrays), arrays["z_norm"], wide, narrow)
                return profile, Acoustics(**archive.under("acoustics", arrays))
        return None


def _outline(snapshot: Snapshot) -> object:
    members = [*snapshot.speakers.items(), *snapshot.sites.items()]
    stamps = [(key, member.stamp) for key, member in members]
    return stamps, snapshot.faults, snapshot.strays, snapshot.n_pending
