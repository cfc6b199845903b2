"""The disk's work, done in a thread and ahead of the doors, so that they seldom have to wait."""

import asyncio
import itertools
import logging
from typing import NoReturn

from ..errors import StreamverError
from ..verifier import Verifier
from .door.replay import ReplayGuard

_POLL_SECONDS = 0.25
_POLLS_PER_ROUND = 20  # after this many, everything is looked at even if no speaker has changed

log = logging.getLogger(__name__)


class StoreWatcher:
    """Follows the store. `faults` says, by door, why no attempt could succeed there."""

    def __init__(self, verifier: Verifier) -> None:
        self._verifier, self._version = verifier, object()
        self.guard = ReplayGuard(verifier.store)
        self.faults: dict[str, str] = {}

    async def run(self) -> NoReturn:
        """Notice changes, and save what the guard has learnt."""
        polls = itertools.count(1)
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if next(polls) % _POLLS_PER_ROUND == 0 or self._has_changed():
                await asyncio.to_thread(self.catch_up)
            if self.guard.has_unsaved:
                await asyncio.to_thread(self.guard.save)

    def catch_up(self) -> None:
        """Load what is new, and forget what is gone."""
        verifier, faults = self._verifier, {}
        try:
            if self._has_changed():
                version = verifier.store.version()
                self._load_speakers()
                self._version = version
        except StreamverError as error:
            faults = dict.fromkeys(verifier.settings.doors, str(error))
        for door in verifier.settings.doors:
            try:
                verifier.site(door)
            except StreamverError as error:
                faults[door] = str(error)
        self.faults = faults

    def _load_speakers(self) -> None:
        self.guard.forget_all_but(self._verifier.store.stamps())
        for key in self._verifier.profiles.everyone():
            try:
                self.guard.load(key)
            except StreamverError as error:  # only this speaker's attempts will fail
                log.error("%s", error)

    def _has_changed(self) -> bool:
        try:
            return self._verifier.store.version() != self._version
        except StreamverError:
            return True
