"""The store watcher: all work on the disk, done in threads so that no door waits for it."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import replace
from typing import NoReturn

from ..errors import StoreError, UnknownSpeakerError
from ..speakers.snapshot import Snapshot
from ..verifier import Verifier
from .chronicle import Chronicle
from .door import unlocking
from .door.guards import Guards
from .door.tapes import NAMELESS
from .door.view import View

_POLL_SECONDS = 0.25
_MAX_BUSY_SHARE = 0.05  # of a core, for finding that nothing has changed in a large store
_SLICE_SECONDS = 0.5  # of loading, after which doors get what there is so far
_REQUEST_POLL_SECONDS = 0.1
_SAVE_SECONDS = 0.05
_MAX_PROBLEMS = 10  # in a status

log = logging.getLogger(__name__)


class StoreWatcher:
    """Follows the store for all of a verifier's doors, and calls `on_change` on the loop."""

    def __init__(
        self,
        verifier: Verifier,
        guards: Guards,
        chronicle: Chronicle,
        on_change: Callable[[], object],
    ) -> None:
        self._verifier, self._store, self.guards = verifier, verifier.store, guards
        self.chronicle = chronicle
        self.views = dict.fromkeys(verifier.settings.doors, View())
        self.enrolling: frozenset[str] = frozenset()
        self._snapshot = Snapshot()
        self._seen: set[str] | None = None
        self._wanted: set[str] = set()
        self._hurry = asyncio.Event()
        self._said: set[str] = set()
        self._on_change = on_change

    def want(self, key: str | None) -> None:
        """Look at the store now, and at this speaker first."""
        self._wanted.update(filter(None, [key]))
        self._hurry.set()

    async def prepare(self, executor: Executor, seconds: float) -> None:
        """Load the store, or as much of it as there is time for."""
        deadline = time.monotonic() + seconds
        while await self._refresh(executor, lay_out=False) and time.monotonic() < deadline:
            pass
        await self._refresh(executor)
        await asyncio.to_thread(self._check_enrolling)

    def catch_up(self) -> None:
        """Do one whole round on this thread."""
        self.views = self._laid_out(*self._read(set(), float("inf")))
        self._check_enrolling()

    async def follow_entries(self, executor: Executor) -> NoReturn:
        """Keep `views` up to date."""
        while True:
            self._hurry.clear()
            started, before = time.monotonic(), self._snapshot
            if not await self._refresh(executor):
                spent = time.monotonic() - started if self._snapshot is before else 0
                with suppress(TimeoutError):
                    async with asyncio.timeout(max(_POLL_SECONDS, spent / _MAX_BUSY_SHARE)):
                        await self._hurry.wait()

    async def follow_requests(self) -> NoReturn:
        """Keep `enrolling` up to date and end lockouts, also while entries are being loaded."""
        while True:
            before = self.enrolling
            unlocks = await asyncio.to_thread(self._requests)
            for door, request in unlocks:
                self.guards.unlock(door, request)
            if unlocks or self.enrolling != before:
                self._on_change()
            await asyncio.sleep(_REQUEST_POLL_SECONDS)

    async def save_guards(self) -> NoReturn:
        """Save what the guards learn."""
        guards = self.guards
        while True:
            await asyncio.sleep(_POLL_SECONDS if guards.trouble else _SAVE_SECONDS)
            if guards.has_unsaved:
                ledgers, is_saved = guards.take_changes(time.monotonic()), False
                try:
                    is_saved = await asyncio.to_thread(guards.save, ledgers)
                finally:
                    guards.changed.update(() if is_saved else ledgers)

    async def _refresh(self, executor: Executor, lay_out: bool = True) -> bool:
        """Return whether there is more to load. Named claims need not wait for the galleries."""
        run, wanted, self._wanted = asyncio.get_running_loop().run_in_executor, self._wanted, set()
        before = self._snapshot
        views, version = await run(executor, self._read, wanted, _SLICE_SECONDS)
        self._show(views)
        if (snapshot := self._snapshot) is not before and not snapshot.n_pending:
            self.guards.keep_only({NAMELESS, *snapshot.speakers, *snapshot.faults})
        if lay_out:
            self._show(await run(executor, self._laid_out, views, version))
        return self._snapshot.n_pending > 0

    def _show(self, views: dict[str, View]) -> None:
        old, self.views = self.views, views
        if any(view is not old[door] for door, view in views.items()):
            self._on_change()

    def _read(self, wanted: set[str], seconds: float) -> tuple[dict[str, View], object]:
        self.guards.load(self.views, time.monotonic())
        try:
            version = self._store.version()
            snapshot = self._verifier.profiles.snapshot(seconds, wanted)
            faults = self.guards.tapes.follow(snapshot.speakers)
        except StoreError as error:
            self._report([str(error)])
            return dict.fromkeys(self.views, View(fault=str(error))), None
        if snapshot is not self._snapshot:
            # Later, only for those seen to leave: a backup's `heard` may arrive before its entries.
            self._store.tidy(self._seen)
            self._seen = {
                *(self._seen or ()),
                *snapshot.speakers,
                *snapshot.sites,
                *snapshot.faults,
            }
        self._snapshot, *_ = snapshot, snapshot.peers, snapshot.cards  # made off the event loop
        self.chronicle.see(snapshot)
        problems = [*snapshot.problems, *faults.values(), *self.guards.damaged.copy().values()]
        problems += filter(None, [self.guards.trouble, self.chronicle.trouble])
        self._report(problems)
        faults |= {key: fault.cause for key, fault in snapshot.faults.items()}
        shown = tuple(problems[:_MAX_PROBLEMS])
        return {door: self._view(door, faults, shown) for door in self.views}, version

    def _view(self, door: str, faults: dict[str, str], problems: tuple[str, ...]) -> View:
        old, snapshot = self.views[door], self._snapshot
        damage = self.guards.damaged.get(door, "")
        if old.snapshot is snapshot and (old.faults, old.problems) == (faults, problems):
            return old
        keys = [k for k in self._verifier.site_keys(door) if k in snapshot.sites or k in faults]
        site, fault = (snapshot.sites.get(keys[0]), faults.get(keys[0], "")) if keys else (None, "")
        fault = fault or damage or faults.get(NAMELESS, "")
        return View(snapshot, faults, site, old.anyone, old.version, fault, problems)

    def _laid_out(self, views: dict[str, View], version: object) -> dict[str, View]:
        laid_out = {}
        for door, view in views.items():
            rules, anyone = self._verifier.settings.door(door), None
            if not rules.require_name:
                with suppress(UnknownSpeakerError):
                    anyone = self._verifier.anyone(view.snapshot, view.site, door)
            same = anyone is view.anyone and version == view.version
            laid_out[door] = view if same else replace(view, anyone=anyone, version=version)
        return laid_out

    def _requests(self) -> list[tuple[str, unlocking.Unlock]]:
        self._check_enrolling()
        with suppress(StoreError):
            return unlocking.take(self._store, self.views)
        return []

    def _check_enrolling(self) -> None:
        try:
            self.enrolling = self._store.enrolling(self.views)
        except StoreError:  # there is no telling, so fail closed
            self.enrolling = frozenset(self.views)

    def _report(self, problems: list[str]) -> None:
        for problem in set(problems) - self._said:
            log.error("%s", problem)
        self._said = set(problems)
