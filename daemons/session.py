"""One connection to the broker: messages to doors, and the doors' state back."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from functools import partial
from typing import NoReturn

import aiomqtt
import msgspec

from ..errors import StreamverError
from ..messages import Reason
from ..settings import topic
from ..verifier import Verifier
from .audio.microphone import Microphones
from .door.packets import BadPacketError, Packet, audio_reader
from .door.rules import Door, Memory
from .mqtt import home_assistant
from .mqtt.broker import LINK_TIMEOUT_SECONDS, Broker, until_lost
from .mqtt.heartbeat import BEAT_SECONDS, INSTANCE, Heartbeat, Presence, Status, daemon_topic
from .mqtt.outbox import Outbox
from .watcher import StoreWatcher

_FAULTS = ("lost", "repeated", "restarts", "malformed", "too_fast", "repeated_claims")
_COUNTS_SECONDS = 1.0  # between updates of a status' counts

log = logging.getLogger(__name__)


class Session:
    """Serves the doors until the broker is lost. Attempts under way end with it."""

    def __init__(
        self,
        verifier: Verifier,
        broker: Broker,
        watcher: StoreWatcher,
        memories: Mapping[str, Memory],
        microphones: Microphones,
        executor: Executor,
    ) -> None:
        self._settings, self._store = verifier.settings, verifier.store
        self._id, self._microphones = self._settings.daemon_id, microphones
        self._watcher = watcher
        self._availability = daemon_topic(self._id, "availability")
        self._client = broker.connect(
            self._receive, aiomqtt.Will(self._availability, "offline", 1, True)
        )
        self.outbox = Outbox(self._client, executor)
        self.doors = {
            name: Door(name, verifier, watcher.guard, self.outbox, memories[name])
            for name in self._settings.doors
        }
        for door in self.doors.values():
            door.bar("lag", time.monotonic())  # until a heartbeat has come back
        self.presence = Presence(self.doors)
        self.statuses: dict[str, Status] = {}
        self._counted_at = 0.0
        self._routes = self._route()

    async def run(self) -> None:
        """Raise MqttError when the broker is lost. Cancel it to take leave properly."""
        async with self._client:
            try:
                # Audio is of use only at once, but a claim must not be lost.
                topics = [(name, int(name.endswith("/claim"))) for name in self._routes]
                await self._client.subscribe([*topics, (daemon_topic("+", "heartbeat"), 0)])
                self.presence.start(time.monotonic())
                self._announce()
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(until_lost(self._client), name="link")
                    tasks.create_task(self._beat(), name="heartbeat")
            except asyncio.CancelledError:
                self._take_leave()
                await self.outbox.flush()
                raise
            finally:
                self.outbox.close()
                for door in self.doors.values():
                    door.bar("source_lost", time.monotonic())

    def hear(self, door: str, packet: Packet) -> None:
        """Take audio from a door's own microphone."""
        if self.statuses and self.outbox.is_open:
            self._deliver(self.doors[door], packet, time.monotonic())

    def _route(self) -> dict[str, Callable[[bytes, float], None]]:
        routes: dict[str, Callable[[bytes, float], None]] = {}
        for name, door in self.doors.items():
            routes[topic(name, "claim")] = partial(self._on_claim, door)
            if door.settings.source == "mqtt":
                reader = audio_reader(door.settings)
                routes[self._settings.audio_topic(name)] = partial(self._on_audio, door, reader)
        if self._settings.daemon.home_assistant:
            routes[home_assistant.STATUS_TOPIC] = self._on_home_assistant
        return routes

    def _receive(self, message: aiomqtt.Message) -> None:
        if message.retain:  # it may have waited on the broker for hours
            return
        now = time.monotonic()
        if route := self._routes.get(message.topic.value):
            route(message.payload, now)
            return
        presence = self.presence
        was_lagging, before = presence.is_lagging(now), (presence.settled, presence.contested)
        presence.hear(message.payload, now)
        if was_lagging or before != (presence.settled, presence.contested):
            self._review(now)

    def _on_claim(self, door: Door, payload: bytes, now: float) -> None:
        if door.name not in self.presence.yielded:
            self._check_lag(door, now)
            door.claim(payload, now)

    def _on_audio(
        self, door: Door, read: Callable[[bytes], Packet], payload: bytes, now: float
    ) -> None:
        try:
            self._deliver(door, read(payload), now)
        except BadPacketError as error:
            door.counts["malformed"] += 1
            if (count := door.counts["malformed"]).bit_count() == 1:  # ever more rarely
                log.warning("%s: malformed audio packet number %d: %s", door.name, count, error)

    def _deliver(self, door: Door, packet: Packet, now: float) -> None:
        self._check_lag(door, now)
        door.audio(packet, now)

    def _check_lag(self, door: Door, now: float) -> None:
        """After a stall, the backlog is read before the next heartbeat is due."""
        if self.presence.is_lagging(now):
            door.bar("lag", now)

    def _on_home_assistant(self, payload: bytes, now: float) -> None:
        if payload == b"online":
            self._announce()

    def _announce(self) -> None:
        """Statuses first, so that `online` never vouches for ones left by an earlier run."""
        self._review(time.monotonic())
        self.outbox.retain(self._availability, b"online")
        if self._settings.daemon.home_assistant:
            for name, payload in home_assistant.discovery(self.doors, self._availability):
                self.outbox.retain(name, payload)

    async def _beat(self) -> NoReturn:
        while True:
            now = time.monotonic()
            lag = round(self.presence.lag(now), 3)
            levels = {name: door.intake.level_db(now) for name, door in self.doors.items()}
            beat = msgspec.json.encode(Heartbeat(self._id, INSTANCE, now, lag, levels))
            self.outbox.publish(daemon_topic(self._id, "heartbeat"), beat)
            self._review(now)
            if lag > LINK_TIMEOUT_SECONDS:
                raise aiomqtt.MqttError(
                    f"no heartbeat came back for {lag:.0f} s (does the ACL allow it?)"
                )
            await asyncio.sleep(BEAT_SECONDS)

    def _review(self, now: float) -> None:
        """Let time pass at every door, and publish what has changed."""
        if not self.presence.is_lagging(now):  # a rival's silence may be our own delay
            self.presence.review(now)
        if recount := now - self._counted_at > _COUNTS_SECONDS:
            self._counted_at = now
        for name, door in self.doors.items():
            reason, detail = self._obstacle(name, now)
            door.bar(reason, now)
            door.tick(now)
            state = (reason or "ready") if self.presence.settled else "starting"
            old = self.statuses.get(name, Status("", self._id))
            counts = {fault: door.counts[fault] for fault in _FAULTS} if recount else old.packets
            self.statuses[name] = Status(state, self._id, detail, door.intake.health(now), counts)
            if self.statuses[name] != old:
                self.outbox.retain(topic(name, "status"), msgspec.json.encode(self.statuses[name]))
            if state != old.state:
                log.info("%s: %s %s", name, state, detail)
            # A namesake's last will may have said offline.
            if old.state == "conflict" and state != "conflict":
                self.outbox.retain(self._availability, b"online")

    def _obstacle(self, door: str, now: float) -> tuple[Reason | None, str]:
        """What keeps a door from serving claims."""
        if not self.presence.settled:
            return "lag", ""
        if self.presence.is_lagging(now):
            return "lag", "messages wait for over a second"
        if door in self.presence.contested:
            return "conflict", f"the daemon {self.presence.contested[door]} serves this door too"
        try:
            if self._store.is_enrolling_at(door):
                return "enrolling", ""
        except StreamverError as error:
            return "fault", str(error)
        if fault := self._watcher.faults.get(door):
            return "fault", fault
        trouble = self._microphones.troubles.get(door)
        return ("source_lost", trouble) if trouble else (None, "")

    def _take_leave(self) -> None:
        for name, door in self.doors.items():
            door.bar("stopping", time.monotonic())
            self.outbox.retain(
                topic(name, "status"), msgspec.json.encode(Status("stopping", self._id))
            )
        self.outbox.retain(self._availability, b"offline")
