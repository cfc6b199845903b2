"""Writing the history in a thread, so that a slow or full disk holds up no door."""

import asyncio
import time
from collections import deque
from contextlib import suppress
from typing import NoReturn

from ..errors import StoreError
from ..speakers.history import Details, Event
from ..speakers.snapshot import Snapshot
from ..speakers.store import Record, Store
from .door.outlet import Outcome

MAX_WAITING = 10_000  # events; while the disk fails, older ones are lost
_WRITE_SECONDS = 0.5
_PRUNE_SECONDS = 600.0


class Chronicle:
    """One store's history. Only `write` waits for the disk."""

    def __init__(self, store: Store, days: float) -> None:
        self._store, self.days = store, days
        self._waiting: deque[Event] = deque(maxlen=MAX_WAITING)
        self._snapshot = self._followed = Snapshot()
        self._pruned: tuple[float, float] = -_PRUNE_SECONDS, days  # when, and to which age
        self.trouble = ""

    def note(self, door: str, outcome: Outcome) -> None:
        """Keep a decision that has been published."""
        update = outcome.update
        trace = tuple((seconds, round(evidence, 2)) for seconds, evidence in outcome.trace)
        details = Details(
            outcome.attempt,
            update.decision,
            update.score,
            update.evidence,
            update.speech_seconds,
            outcome.accept_above,
            outcome.level_db,
            outcome.noise_db,
            trace,
        )
        event = Event(time.time(), update.reason or "fault", door, update.speaker, details)
        self._waiting.append(event)

    def see(self, snapshot: Snapshot) -> None:
        """Enrolments and removals are read off the store, however they came about."""
        self._snapshot = snapshot

    async def keep_writing(self) -> NoReturn:
        """Write what comes, in batches."""
        while True:
            if self._waiting or self._snapshot is not self._followed or self._is_pruning_due():
                await asyncio.to_thread(self.write)
            await asyncio.sleep(_WRITE_SECONDS)

    def write(self) -> None:
        """What cannot be written waits for the next call."""
        history, snapshot, events = self._store.history, self._snapshot, []
        with suppress(IndexError):
            while True:
                events.append(self._waiting.popleft())
        try:
            if not history.path.exists():
                with self._store.locked(0):
                    history.create()
                self._followed = Snapshot()
            if snapshot is not self._followed:
                self._store.update_history(self._current(snapshot))
                self._followed = snapshot
            history.add(events if self.days else ())
            events, self.trouble = [], ""
            if self._is_pruning_due() and not history.prune(self.days):
                self._pruned = time.monotonic(), self.days
        except StoreError as error:
            self._waiting.extendleft(events[::-1][: MAX_WAITING - len(self._waiting)])
            self.trouble = f"decisions are not being kept: {error}"

    def _is_pruning_due(self) -> bool:
        return time.monotonic() > self._pruned[0] + _PRUNE_SECONDS or self.days != self._pruned[1]

    def _current(self, snapshot: Snapshot) -> list[Record]:
        """An entry that has changed since would undo what its writer has noted."""
        members = snapshot.speakers.items()
        return [own.record for key, own in members if self._store.stamp(key) == own.stamp]
