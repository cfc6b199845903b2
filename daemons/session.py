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

from ..messages import Reason
from ..settings import Settings, topic
from ..verifier import Verifier
from .audio.loudspeaker import say
from .door.outlet import Outcome
from .door.packets import BadPacketError, Packet, audio_reader
from .door.rules import Door, Memory
from .mqtt import home_assistant
from .mqtt.announcements import Announcements
from .mqtt.broker import LINK_TIMEOUT_SECONDS, Broker, until_lost
from .mqtt.heartbeat import (
    BEAT_SECONDS,
    INSTANCE,
    Heartbeat,
    Lockout,
    Presence,
    Status,
    daemon_topic,
)
from .mqtt.outbox import Outbox
from .watcher import StoreWatcher

Route = Callable[[bytes, float], None]  # takes a payload and the time

_FAULTS = ("lost", "repeated", "restarts", "malformed", "too_fast", "repeated_claims")
_COUNTS_SECONDS = 1.0  # between updates of a status' counts

log = logging.getLogger(__name__)


class Session:
    """Serves the doors until the broker is lost. Attempts under way end with it.

    Call `configure` before `run`, and again after each reload.
    """

    _settings: Settings
    _watcher: StoreWatcher

    def __init__(
        self,
        daemon_id: str,
        manifest_topic: str,
        broker: Broker,
        memories: Mapping[str, Memory],
        troubles: Mapping[str, str],
        executor: Executor,
    ) -> None:
        self._id, self._memories, self._troubles = daemon_id, memories, troubles
        self._availability = daemon_topic(daemon_id, "availability")
        will = aiomqtt.Will(self._availability, "offline", 1, True)
        self._client = broker.link(self._receive, will)
        self.doors: dict[str, Door] = {}
        self.statuses: dict[str, Status] = {}
        self.presence = Presence(self.doors)
        self.outbox = Outbox(self._client, self.presence, executor, self._want, self._note, say)
        self._announcements = Announcements(manifest_topic)
        self._routes: dict[str, Route] = {}
        self._rerouted = asyncio.Event()
        self._unsubscribed: set[str] = set()  # doors whose topics are not subscribed to yet
        self._is_announced, self._counted_at = False, 0.0

    def configure(self, verifier: Verifier, watcher: StoreWatcher) -> None:
        """Take on new settings. A door that they do not change carries on, mid-attempt too."""
        self._settings, self._watcher, now = verifier.settings, watcher, time.monotonic()
        for name, door in list(self.doors.items()):
            if not door.is_unchanged_in(verifier):
                self.doors.pop(name).bar("stopping", now)
        for name in self.statuses.keys() - verifier.settings.doors.keys():
            del self.statuses[name]
        for name in verifier.settings.doors:
            if name not in self.doors:
                self.doors[name] = Door(
                    name, verifier, watcher.guards, self.outbox, self._memories[name]
                )
                self.doors[name].bar("lag", now)  # until it has been reviewed
            self.doors[name].verifier = verifier
        old, self._routes = self._routes, self._route()
        for name, door in self.doors.items():
            if not old.keys() >= self._topics(door).keys():
                self._unsubscribed.add(name)
        self._announcements.note(self._manifest)
        self._rerouted.set()
        if self._is_announced:
            self._announce()

    async def run(self) -> None:
        """Raise MqttError when the broker is lost. Cancel it to take leave properly."""
        try:
            async with self._client:
                try:
                    await self._serve()
                except asyncio.CancelledError:
                    self._take_leave()
                    await self.outbox.flush()
                    raise
                finally:
                    self.outbox.close()
        finally:
            self.outbox.close()
            for door in self.doors.values():
                door.bar("source_lost", time.monotonic())

    def hear(self, door: str, packet: Packet) -> None:
        """Take audio from a door's own source."""
        if door in self.statuses and self.outbox.is_open:
            self._deliver(self.doors[door], packet, time.monotonic())

    def review(self) -> None:
        """Let time pass at every door, and publish what has changed."""
        if not (self._is_announced and self.outbox.is_open):
            return
        if not self.presence.is_lagging(
            now := time.monotonic()
        ):  # a rival's silence may be our lag
            self.presence.review(now)
        if recount := now - self._counted_at > _COUNTS_SECONDS:
            self._counted_at = now
        for name, door in self.doors.items():
            door.view = self._watcher.views[name]
            reason, detail = self._obstacle(door, now)
            door.bar(reason, now)
            door.tick(now)
            state = (
                (reason or "ready")
                if self.presence.settled and name not in self._unsubscribed
                else "starting"
            )
            old = self.statuses.get(name, Status("", self._id))
            counts = {fault: door.counts[fault] for fault in _FAULTS} if recount else old.packets
            lockouts = self._lockouts(door, now) if door.ledger.streaks else ()
            health, problems = door.intake.health(now), door.view.problems
            status = Status(state, self._id, detail, health, counts, problems, lockouts)
            if status != old:
                self.statuses[name] = status
                self.outbox.retain(topic(name, "status"), msgspec.json.encode(status))
            if state != old.state:
                log.info("%s: %s %s", name, state, detail)
            # A namesake's last will may have said offline.
            if old.state == "conflict" and state != "conflict":
                self.outbox.retain(self._availability, b"online")
        if self.presence.settled:
            for message in self._announcements.corrections(self._manifest, self.presence.elsewhere):
                self.outbox.retain(*message)

    @property
    def _manifest(self) -> dict[str, bool]:
        return dict.fromkeys(self.doors, self._settings.daemon.home_assistant)

    async def _serve(self) -> None:
        await self._client.subscribe(
            [(daemon_topic("+", "heartbeat"), 0), (self._announcements.topic, 0)]
        )
        self.presence.start(time.monotonic())
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(until_lost(self._client), name="link")
            tasks.create_task(self._subscribe(), name="subscriptions")
            self._announce()
            tasks.create_task(self._beat(), name="heartbeat")

    async def _subscribe(self) -> NoReturn:
        subscribed: set[str] = set()
        while True:
            await self._rerouted.wait()
            self._rerouted.clear()
            wanted, unsubscribed = set(self._routes), set(self._unsubscribed)
            if new := wanted - subscribed:
                # Audio is of use only at once, but a claim must not be lost.
                await self._client.subscribe([(name, int(name.endswith("/claim"))) for name in new])
            if gone := subscribed - wanted:
                await self._client.unsubscribe(list(gone))
            subscribed = wanted
            self._unsubscribed -= unsubscribed
            self.review()

    def _route(self) -> dict[str, Route]:
        routes = {
            name: own for door in self.doors.values() for name, own in self._topics(door).items()
        }
        if self._settings.daemon.home_assistant:
            routes[home_assistant.STATUS_TOPIC] = self._on_home_assistant
        return routes

    def _topics(self, door: Door) -> dict[str, Route]:
        routes: dict[str, Route] = {topic(door.name, "claim"): partial(self._on_claim, door)}
        if door.settings.source == "mqtt":
            on_audio = partial(self._on_audio, door, audio_reader(door.settings))
            routes[self._settings.audio_topic(door.name)] = on_audio
        return routes

    def _receive(self, name: str, payload: bytes, is_retained: bool) -> None:
        now = time.monotonic()
        if is_retained:  # a claim or a packet may have waited on the broker for hours
            if name == self._announcements.topic:
                self._announcements.hear(payload)
        elif route := self._routes.get(name):
            route(payload, now)
        elif name.endswith("/heartbeat"):
            presence = self.presence
            was_lagging, before = presence.is_lagging(now), (presence.settled, presence.contested)
            presence.hear(payload, now)
            if was_lagging or before != (presence.settled, presence.contested):
                self.review()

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

    def _want(self, key: str | None) -> None:
        self._watcher.want(key)

    def _note(self, door: str, outcome: Outcome) -> None:
        self._watcher.chronicle.note(door, outcome)

    def _on_home_assistant(self, payload: bytes, now: float) -> None:
        if payload == b"online":
            self._announce()

    def _announce(self) -> None:
        """Statuses first, so that `online` never vouches for ones left by an earlier run."""
        was_announced, self._is_announced = self._is_announced, True
        self.review()
        if not was_announced or self._settings.daemon.home_assistant:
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
            self.review()
            if lag > LINK_TIMEOUT_SECONDS:
                await self.outbox.flush()  # attempts that the lag has ended still get their answer
                raise aiomqtt.MqttError(
                    f"no heartbeat came back for {lag:.0f} s (does the ACL allow it?)"
                )
            await asyncio.sleep(BEAT_SECONDS)

    def _lockouts(self, door: Door, now: float) -> tuple[Lockout, ...]:
        speakers, epoch = door.view.snapshot.speakers, round(time.time() - time.monotonic(), 1)
        return tuple(
            Lockout(
                speakers[key].name if key in speakers else None,
                round(epoch + streak.at + streak.locked_seconds),
            )
            for key, streak in door.ledger.streaks.items()
            if streak.seconds_left(now)
        )

    def _obstacle(self, door: Door, now: float) -> tuple[Reason | None, str]:
        """What keeps a door from serving claims."""
        if not self.presence.settled:
            return "lag", ""
        if self.presence.is_lagging(now):
            return "lag", "messages wait for over a second"
        if rival := self.presence.contested.get(door.name):
            return "conflict", f"the daemon {rival} serves this door too"
        if fault := door.view.fault or door.intake.pace.fault:
            return "fault", fault
        if door.name in self._watcher.enrolling:
            return "enrolling", ""
        if door.settings.source != "mqtt" and (trouble := self._troubles.get(door.name, "opening")):
            return "source_lost", trouble
        return None, ""

    def _take_leave(self) -> None:
        stopping = msgspec.json.encode(Status("stopping", self._id))
        for name, door in self.doors.items():
            door.bar("stopping", time.monotonic())
            self.outbox.retain(topic(name, "status"), stopping)
        self.outbox.retain(self._availability, b"offline")
        self._is_announced = False
