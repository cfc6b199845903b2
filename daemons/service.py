"""The verifier daemon's life: warm up, serve, reload, stop."""

import asyncio
import logging
import math
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NoReturn

from ..errors import StreamverError
from .audio.sources import Source, Sources
from .chronicle import Chronicle
from .door.guards import Guards
from .door.packets import Packet
from .door.rules import Memory
from .jobs import Job, Jobs
from .loading import Setup
from .mqtt.announcements import manifest_topic
from .mqtt.heartbeat import Status
from .ops.systemd import notify
from .session import Session
from .watcher import StoreWatcher

_REPORT_SECONDS = 0.25
_STUCK_SECONDS = 10.0
_LAST_SAVE_SECONDS = 5.0  # of waiting for another writer
_START_SECONDS = 60.0  # of loading speakers, after which the rest are loaded while serving
_SWITCH_SECONDS = 0.0005  # the loop asks for the GIL at every packet, so threads must let go soon

log = logging.getLogger(__name__)


class Service:
    """Holds what outlives a connection and a reload: the guards, claim ids and counts."""

    _setup: Setup
    _watcher: StoreWatcher

    def __init__(self, config: Path, once_loaded: Callable[[], None] = lambda: None) -> None:
        self._config, self._once_loaded = config, once_loaded
        self.memories: defaultdict[str, Memory] = defaultdict(Memory)
        self.session: Session | None = None
        self._sources = Sources(self._hear, lambda door: door in self._watcher.enrolling)
        self._reload = asyncio.Event()
        self._loader = ThreadPoolExecutor(1, "loader")
        self._second_stage = ThreadPoolExecutor(1, "second-stage")

    async def run(self) -> NoReturn:
        """Serve until cancelled. SIGHUP reloads."""
        sys.setswitchinterval(_SWITCH_SECONDS)
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, self._reload.set)
        setup, watcher = await self._prepare(None, _START_SECONDS)
        self._once_loaded()
        # By default it depends on the doors, but a new id would take a new connection.
        first_id = setup.verifier.settings.daemon_id
        try:
            async with asyncio.TaskGroup() as tasks:
                jobs = Jobs(tasks)
                notify("READY=1")
                while True:
                    wanted = self._jobs(
                        setup, watcher, setup.verifier.settings.daemon.id or first_id
                    )
                    await jobs.stop_all_but(wanted)
                    self._swap_in(setup, watcher)
                    jobs.start(wanted)
                    setup, watcher = await self._next_setup()
        finally:
            if (guards := watcher.guards).has_unsaved:
                guards.save(guards.take_changes(time.monotonic()), _LAST_SAVE_SECONDS)
            watcher.chronicle.write()

    async def _next_setup(self) -> tuple[Setup, StoreWatcher]:
        while True:
            await self._reload.wait()
            self._reload.clear()
            try:
                prepared = await self._prepare(self._setup, math.inf)
            except Exception as error:
                unforeseen = not isinstance(error, StreamverError)
                log.error("the old settings stay in force: %s", error, exc_info=unforeseen)
            else:
                log.info("reloaded %s", self._config)
                return prepared

    async def _prepare(self, old: Setup | None, seconds: float) -> tuple[Setup, StoreWatcher]:
        """Load the settings and the speakers, while any old ones still serve."""
        run = asyncio.get_running_loop().run_in_executor
        setup = await run(self._loader, Setup.load, self._config, old)
        store = setup.verifier.store
        same_store = old and old.verifier.store.root == store.root
        guards = self._watcher.guards if same_store else Guards(store)
        days = setup.verifier.settings.history.days
        chronicle = self._watcher.chronicle if same_store else Chronicle(store, days)
        chronicle.days = days
        watcher = StoreWatcher(setup.verifier, guards, chronicle, self._review)
        await watcher.prepare(self._loader, seconds)
        return setup, watcher

    def _swap_in(self, setup: Setup, watcher: StoreWatcher) -> None:
        self._setup, self._watcher = setup, watcher
        for door in self.memories.keys() - setup.verifier.settings.doors.keys():
            del self.memories[door]
        if self.session and self.session.outbox.is_open:
            self.session.configure(setup.verifier, watcher)

    def _jobs(self, setup: Setup, watcher: StoreWatcher, daemon_id: str) -> dict[str, Job]:
        settings, connect = setup.verifier.settings, partial(self._connect, daemon_id)
        jobs = {
            "broker": Job(
                (setup.broker.identity, daemon_id), partial(setup.broker.keep_trying, connect)
            ),
            "entries": Job(watcher, partial(watcher.follow_entries, self._loader)),
            "requests": Job(watcher, watcher.follow_requests),
            "guards": Job(watcher.guards, watcher.save_guards),
            "history": Job(watcher.chronicle, watcher.chronicle.keep_writing),
            "watchdog": Job(None, self._report),
        }
        if port := settings.daemon.metrics_port:
            from .ops.metrics import serve_metrics

            jobs["metrics"] = Job(port, partial(serve_metrics, self.memories, self._readings, port))
        for name, door in settings.doors.items():
            if door.source != "mqtt":
                source = Source.of(door, settings.audio.block_ms)
                jobs[f"source {name}"] = Job(source, partial(self._sources.keep_open, name, source))
        return jobs

    async def _connect(self, daemon_id: str) -> None:
        self.session = Session(
            daemon_id,
            manifest_topic(self._config),
            self._setup.broker,
            self.memories,
            self._sources.troubles,
            self._second_stage,
        )
        self.session.configure(self._setup.verifier, self._watcher)
        await self.session.run()

    def _review(self) -> None:
        if self.session:
            self.session.review()

    def _readings(self) -> tuple[dict[str, Status], float]:
        session = self.session
        if not (session and session.outbox.is_open):
            return {}, 0.0
        return session.statuses, session.presence.lag(time.monotonic())

    def _hear(self, door: str, packet: Packet) -> None:
        if self.session:
            self.session.hear(door, packet)

    async def _report(self) -> NoReturn:
        """Feed systemd's watchdog for as long as the loop turns and the second stage answers."""
        while True:
            session, summary = self.session, "no broker"
            asked = session.outbox.rescorings.values() if session else ()
            if session and session.outbox.is_open and session.statuses:
                states = [status.state for status in session.statuses.values()]
                summary = ", ".join(f"{states.count(own)} {own}" for own in sorted(set(states)))
            if time.monotonic() - min(asked, default=time.monotonic()) < _STUCK_SECONDS:
                notify(f"WATCHDOG=1\nSTATUS={summary}")
            await asyncio.sleep(_REPORT_SECONDS)
