"""The fingerprints of what was said at the doors, in memory and in the store's `heard` folder."""

import os
import threading
import time
from collections.abc import Collection
from typing import NamedTuple

from ...dsp.fingerprint import FRAME_BYTES
from ...io.files import replacing
from ...speakers.store import Store
from .lockout import NAMELESS

RECENT = NAMELESS, "recent"  # all that was said lately, whoever was claimed
# The bytes kept in each kind of file: 35 and 9 minutes of sound, and the landmarks of older stores.
# Refused audio is kept apart, or a stranger could talk until the accepted was forgotten.
_LIMITS = {"accepted": 1 << 20, "refused": 1 << 18, "recent": 1 << 18, "f32": 1 << 20}
_RESTORE_SECONDS = 600.0  # someone whose entry is gone may be back once a backup has been copied in

TapeId = tuple[str, str]  # a key, and one of the kinds


class Tape(NamedTuple):
    """The latest bytes, and how many there have been in all."""

    content: bytes = b""
    n_ever: int = 0


class Tapes:
    """`follow` and `save` wait for the disk, so call them off the event loop."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.all: dict[TapeId, Tape] = {}
        self._loaded: set[TapeId] = set()
        self._lock = threading.Lock()  # never held while the disk is at work
        self._n_saved: dict[TapeId, int] = {}  # of `n_ever`, where the file is known to be sound
        self._unsaved: set[TapeId] = set()
        self._gone_since: dict[TapeId, float] = {}

    def append(self, tape: TapeId, frames: bytes) -> None:
        """Remember more, and forget the oldest."""
        with self._lock:
            content, n_ever = self.all.get(tape, Tape())
            self.all[tape] = Tape((content + frames)[-_LIMITS[tape[1]] :], n_ever + len(frames))
        self._unsaved.add(tape)

    def follow(self, enrolled: Collection[str]) -> dict[str, str]:
        """Load the tapes of those who are new, and forget the removed. Return faults by key."""
        faults, now = {}, time.monotonic()
        for file in self._store.files("heard"):
            key, _, kind = file.partition(".")
            if (
                (key, kind) not in self._loaded
                and kind in _LIMITS
                and (key in enrolled or key == NAMELESS)
            ):
                try:
                    self._load((key, kind))
                except (OSError, ValueError) as error:
                    faults[key] = f"{self._store.root}/heard/{file} is damaged ({error}); delete it"
        for tape in list(self.all):
            if tape[0] in enrolled or tape[0] == NAMELESS:
                if self._gone_since.pop(tape, None):
                    self._n_saved.pop(tape, None)
                    self._unsaved.add(tape)
            elif now - self._gone_since.setdefault(tape, now) > _RESTORE_SECONDS:
                del self.all[tape], self._gone_since[tape]
                self._loaded.discard(tape)
        return faults

    @property
    def has_unsaved(self) -> bool:
        """Whether `save` has anything to do."""
        return bool(self._unsaved)

    def save(self) -> None:
        """Write what is new. Call it while the store is locked."""
        for tape in list(self._unsaved):
            self._unsaved.discard(tape)
            try:
                if tape in self.all and (tape[0] == NAMELESS or self._store.stamp(tape[0])):
                    self._write(tape)
            except BaseException:
                self._unsaved.add(tape)
                raise

    def _load(self, tape: TapeId) -> None:
        content = (self._store.root / "heard" / ".".join(tape)).read_bytes()
        if tape[1] == "f32" and len(content) % 8:
            raise ValueError("it is cut short")
        n_torn = 0 if tape[1] == "f32" else len(content) % FRAME_BYTES  # by a crash
        with self._lock:
            if tape not in self._loaded:  # what was heard meanwhile goes after it
                newer, n_ever = self.all.get(tape, Tape())
                whole = content[: len(content) - n_torn] + newer
                self.all[tape] = Tape(whole[-_LIMITS[tape[1]] :], n_ever)
                self._loaded.add(tape)
                self._n_saved |= {} if n_torn else {tape: 0}

    def _write(self, tape: TapeId) -> None:
        """Append where that will do, since a memory card wears with every write."""
        path = self._store.root / "heard" / ".".join(tape)
        if tape not in self._loaded and path.exists():
            self._load(tape)
        self._loaded.add(tape)
        content, n_ever = self.all[tape]
        n_saved = self._n_saved.pop(tape, None)
        if n_saved is not None and path.exists() and path.stat().st_size < 1.5 * _LIMITS[tape[1]]:
            with path.open("ab") as file:
                file.write(content[max(len(content) - n_ever + n_saved, 0) :])
                file.flush()
                os.fsync(file.fileno())
        else:
            with replacing(path) as new:
                new.write(content)
        self._n_saved[tape] = n_ever
