"""All that the doors of one store remember against intruders. It outlives the daemon."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from ...errors import StoreError
from ...io.files import replacing
from ...speakers.store import Store, key_of
from .ledger import Ledger
from .lockout import stricter
from .replay import ReplayGuard
from .tapes import Tapes
from .unlocking import Unlock


class Guards:
    """`load` and `save` wait for the disk, so call them off the event loop, and the rest on it."""

    def __init__(self, store: Store) -> None:
        self._store, self.tapes = store, Tapes(store)
        self.replay = ReplayGuard(self.tapes)
        self.ledgers: dict[str, Ledger] = {}
        self.damaged: dict[str, str] = {}  # by door, why its ledger cannot be read
        self.changed: set[str] = set()  # doors whose ledgers are to be saved
        self.trouble = ""  # why nothing can be saved

    def load(self, doors: Iterable[str], now: float) -> None:
        """Read the ledgers of doors that are new, or were damaged."""
        for door in (door for door in doors if door not in self.ledgers or door in self.damaged):
            ledger, path = Ledger(), self._path(door)
            try:
                with suppress(FileNotFoundError, NotADirectoryError):
                    ledger = Ledger.decode(path.read_bytes(), now)
            except (OSError, UnicodeDecodeError, msgspec.DecodeError) as error:
                self.ledgers.setdefault(door, ledger)
                self.damaged[door] = f"{path} is damaged ({error}); delete it"
            else:
                self.ledgers[door] = ledger
                self.damaged.pop(door, None)

    def stricter(self, door: str, rate: float, now: float) -> float:
        """By how much the failures here and at the other doors divide the false-accept rate."""
        others = (own for name, own in self.ledgers.copy().items() if name != door)
        elsewhere = sum(own.strikes(now) for own in others if own.streaks and not own.listens)
        return stricter(self.ledgers[door].strikes(now), elsewhere, rate)

    def unlock(self, door: str, request: Unlock) -> None:
        """Do as `streamver unlock` has asked."""
        ledger = self.ledgers[door]
        for key in [request.key] if request.key else list(ledger.streaks):
            ledger.streaks.pop(key, None)
        if request.relearn_at:
            ledger.levels_db, ledger.relearnt_at = [], request.relearn_at
        self.damaged.pop(door, None)
        self.changed.add(door)

    def keep_only(self, keys: Collection[str]) -> None:
        """Take those who have been removed out of the ledgers."""
        for door, ledger in self.ledgers.copy().items():
            if gone := {
                key for key in [*ledger.streaks, *dict(ledger.levels_db)] if key not in keys
            }:
                ledger.forget(gone)
                self.changed.add(door)

    @property
    def has_unsaved(self) -> bool:
        """Whether `save` would have anything to do."""
        return bool(self.changed) or self.tapes.has_unsaved

    def take_changes(self, now: float) -> dict[str, bytes]:
        """The ledgers for `save`, which no longer count as changed."""
        doors, self.changed = self.changed - self.damaged.keys(), set()
        return {door: self.ledgers[door].encode(now) for door in doors}

    def save(self, ledgers: Mapping[str, bytes], seconds: float = 1.0) -> bool:
        """Write these and the tapes, waiting `seconds` for any other writer. Return success."""
        try:
            with self._store.locked(seconds):
                for door, content in ledgers.items():
                    with replacing(self._path(door)) as file:
                        file.write(content)
                self.tapes.save()
            self.trouble = ""
        except StoreError as error:
            self.trouble = f"a restart would forget what was heard, and lockouts: {error}"
        return not self.trouble

    def _path(self, door: str) -> Path:
        return self._store.root / "doors" / f"{key_of(door)}.json"
