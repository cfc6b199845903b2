"""Refusing a copy of audio that enrolled someone or let them in."""

import math
import time
from collections.abc import Collection

import numpy as np

from ...dsp.arrays import Floats, Pcm
from ...dsp.landmarks import landmarks, shares_run
from ...errors import StoreError
from ...io.files import replacing
from ...speakers.snapshot import Member
from ...speakers.store import Store, key_of
from .packets import Packet
from .visit import Visit

MAX_REMEMBERED = 100_000  # landmarks per speaker: about a thousand visits
_RESTORE_SECONDS = 600.0  # someone whose entry is gone may be back once a backup has been copied in
_NOTHING = np.empty((0, 2), np.float32)


class ReplayGuard:
    """What each speaker has said at any of a daemon's doors. It outlives the daemon in the store.

    `follow` and `save` wait for the disk, so call them off the event loop.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._accepted: dict[str, Floats] = {}
        self._unsaved: set[str] = set()
        self._gone_since: dict[str, float] = {}
        self._running_on: dict[str, tuple[str, Visit]] = {}  # by door: who was last accepted
        self.trouble = ""  # why the memory cannot be saved

    def is_copy(self, speaker: Member, visit: Visit) -> bool:
        """Whether any stretch of the visit has been heard from `speaker` before."""
        key = key_of(speaker.name)
        known = [speaker.landmarks, self._accepted.get(key, _NOTHING)]
        known += [own.landmarks() for other, own in self._running_on.values() if other == key]
        return any(shares_run(visit.landmarks(), own) for own in known)

    def accepted(self, door: str, speaker: str, visit: Visit) -> None:
        """Refuse the visit's audio from now on, and take over the rest of the visit."""
        self._remember(key := key_of(speaker), visit.landmarks())
        visit.run_on()
        self._running_on[door] = key, visit

    def run_on(self, door: str, packet: Packet) -> None:
        """What the owner says after an early accept would open the door just as well."""
        if door in self._running_on and (visit := self._running_on[door][1]).takes(packet):
            visit.keep(packet)

    def end_run_on(self, door: str, now: float = math.inf) -> None:
        """Remember what has been said since an accept, if that visit's deadline has passed."""
        if door in self._running_on and now > self._running_on[door][1].deadline:
            key, visit = self._running_on.pop(door)
            self._remember(key, visit.landmarks())

    def _remember(self, key: str, heard: Floats) -> None:
        known = self._accepted.get(key, _NOTHING)
        self._accepted[key] = np.concatenate([known, heard])[-MAX_REMEMBERED:]
        self._unsaved.add(key)

    def follow(self, enrolled: Collection[str]) -> dict[str, str]:
        """Load the memory of those who are new, and forget the removed. Return faults by key."""
        faults, now = {}, time.monotonic()
        for key in self._store.heard_keys() - self._accepted.keys():
            path = self._store.heard_path(key)
            try:
                if key in enrolled:
                    self._accepted[key] = (
                        np.frombuffer(path.read_bytes(), np.float32).reshape(-1, 2).copy()
                    )
            except (OSError, ValueError) as error:
                faults[key] = f"{path} is damaged ({error}); delete it"
        for key in list(self._accepted):
            if (
                key not in enrolled
                and now - self._gone_since.setdefault(key, now) > _RESTORE_SECONDS
            ):
                del self._accepted[key], self._gone_since[key]
            elif key in enrolled and key in self._gone_since:
                del self._gone_since[key]
                self._unsaved.add(key)
        return faults

    @property
    def has_unsaved(self) -> bool:
        """Whether `save` has anything to do."""
        return bool(self._unsaved)

    def save(self, seconds: float = 1.0) -> None:
        """Write what is new. What cannot be written within `seconds` stays unsaved."""
        for key in list(self._unsaved):
            self._unsaved.discard(key)
            try:
                with self._store.locked(seconds):
                    if self._store.stamp(key) and key in self._accepted:  # not removed meanwhile
                        with replacing(self._store.heard_path(key)) as file:
                            file.write(self._accepted[key].tobytes())
            except StoreError as error:
                self._unsaved.add(key)
                self.trouble = f"a restart would forget accepted audio: {error}"
                return
        self.trouble = ""


def warm_up(speech: Pcm) -> None:
    """Compile the kernels before a door needs them."""
    shares_run(landmarks(speech), _NOTHING)
