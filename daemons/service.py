"""The verifier daemon's life: warm up, serve, reload, stop."""

import asyncio
import logging
import signal
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn, Self

from ..engine import Engine
from ..errors import SettingsError, StreamverError
from ..io.audio import RATE, read_start
from ..models.background import DATA
from ..settings import load_settings
from ..verifier import Verifier
from .audio.microphone import Microphones
from .door import replay
from .door.packets import Packet
from .door.rules import Memory
from .mqtt.broker import Broker
from .mqtt.heartbeat import Status
from .ops.systemd import notify
from .session import Session
from .watcher import StoreWatcher

_REPORT_SECONDS = 0.25
_STUCK_SECONDS = 10.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Setup:
    """All that follows from a settings file, loaded and warm."""

    verifier: Verifier
    broker: Broker

    @classmethod
    def load(cls, config: Path) -> Self:
        """Raise StreamverError for anything that would keep a door from working."""
        settings = load_settings(config)
        if not settings.doors:
            raise SettingsError(f"{config} has no door; add one such as [doors.front]")
        broker, verifier = Broker(settings.mqtt), Verifier(settings=settings)
        for door in settings.doors.values():
            door.admits("")  # refuses a list of `speakers` with an impossible name
            verifier.engine.test(1, has_site=False, false_accept_rate=door.false_accept_rate)
        verifier.store.stamps()
        _warm_up(verifier.engine)
        return cls(verifier, broker)


class Service:
    """Holds what outlives a connection and a reload: lockouts, claim ids and counts."""

    def __init__(self, config: Path) -> None:
        self._config = config
        self.memories: defaultdict[str, Memory] = defaultdict(Memory)
        self.session: Session | None = None
        self._reload = asyncio.Event()
        self._second_stage = ThreadPoolExecutor(1, "second-stage")

    async def run(self) -> NoReturn:
        """Serve until cancelled. SIGHUP reloads."""
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, self._reload.set)
        setup = await asyncio.to_thread(Setup.load, self._config)
        while True:
            async with asyncio.TaskGroup() as tasks:
                serving = tasks.create_task(self._serve(setup), name="serving")
                setup = await self._next_setup()
                serving.cancel()

    async def _next_setup(self) -> Setup:
        while True:
            await self._reload.wait()
            self._reload.clear()
            try:
                setup = await asyncio.to_thread(Setup.load, self._config)
            except StreamverError as error:
                log.error("the old settings stay in force: %s", error)
            else:
                log.info("reloaded %s", self._config)
                return setup

    async def _serve(self, setup: Setup) -> None:
        verifier, settings = setup.verifier, setup.verifier.settings
        watcher, microphones = StoreWatcher(verifier), Microphones(settings, verifier.store)
        await asyncio.to_thread(watcher.catch_up)

        async def connect() -> None:
            parts = verifier, setup.broker, watcher, self.memories, microphones, self._second_stage
            self.session = Session(*parts)
            await self.session.run()

        with ExitStack() as stack:
            stack.callback(watcher.guard.save)
            if settings.daemon.metrics_port:
                from .ops.metrics import serve_metrics

                stack.enter_context(
                    serve_metrics(self.memories, self._readings, settings.daemon.metrics_port)
                )
            notify("READY=1")
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(setup.broker.keep_trying(connect), name="broker")
                tasks.create_task(microphones.run(self._hear), name="microphones")
                tasks.create_task(self._report(), name="watchdog")
                tasks.create_task(watcher.run(), name="store")

    def _readings(self) -> tuple[dict[str, Status], float]:
        session = self.session
        if not (session and session.outbox.is_open):
            return {}, 0.0
        return session.statuses, session.presence.lag(time.monotonic())

    def _hear(self, door: str, packet: Packet) -> None:
        if self.session and door in self.session.doors:
            self.session.hear(door, packet)

    async def _report(self) -> NoReturn:
        """Feed systemd's watchdog for as long as the loop turns and the second stage answers."""
        while True:
            session, summary = self.session, "no broker"
            asked = session.outbox.rescorings.values() if session else ()
            if session and session.outbox.is_open and session.statuses:
                states = [status.state for status in session.statuses.values()]
                summary = ", ".join(
                    f"{states.count(state)} {state}" for state in sorted(set(states))
                )
            if time.monotonic() - min(asked, default=time.monotonic()) < _STUCK_SECONDS:
                notify(f"WATCHDOG=1\nSTATUS={summary}")
            await asyncio.sleep(_REPORT_SECONDS)


def _warm_up(engine: Engine) -> None:
    """Run an attempt on a sample voice, so that no visitor waits for a kernel to compile."""
    speech = read_start(DATA / "voices" / "john-enrol.ogg", 2)[0]
    gallery = engine.gallery({"": engine.profiler.profile(speech)})
    engine.attempt(gallery, None, RATE).feed(speech)
    replay.warm_up(speech)
