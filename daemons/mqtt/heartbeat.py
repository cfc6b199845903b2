"""Heartbeats through the broker.

A daemon's own come back behind all that waits for it, so their age is its lag, wherever the delay
is. Other daemons' say which doors they serve.
"""

import math
import uuid
from collections.abc import Collection
from typing import Literal

import msgspec

BEAT_SECONDS = 0.25
MAX_LAG_SECONDS = 1.0
_FORGET_SECONDS = 2.0
_MAX_RIVALS = 64
INSTANCE = uuid.uuid4().hex[:12]  # names this process


class Heartbeat(msgspec.Struct, frozen=True):
    """The payload of a daemon's `heartbeat` topic."""

    daemon: str
    instance: str  # two daemons may have been given the same id
    sent: float  # by the sender's monotonic clock
    lag_seconds: float
    levels_db: dict[str, int | None]  # by door


class Status(msgspec.Struct, frozen=True):
    """The payload of a door's `status` topic."""

    state: str
    daemon: str
    detail: str = ""
    microphone: Literal["live", "dead", "idle"] = "idle"
    packets: dict[str, int] = {}


def daemon_topic(daemon: str, leaf: str) -> str:
    """The MQTT topic `leaf` of a daemon."""
    return f"streamver/_daemon/{daemon}/{leaf}"


class Presence:
    """What one connection knows of its lag and its rivals."""

    def __init__(self, doors: Collection[str]) -> None:
        self._doors = doors
        self._started, self._echoed = math.inf, -math.inf
        self._rivals: dict[str, tuple[float, str, set[str]]] = {}
        self.contested: dict[str, str] = {}  # by door, the other daemon's id
        self.yielded: set[str] = set()  # contested doors at which the other one answers claims

    def start(self, now: float) -> None:
        """Heartbeats can be heard from `now` on."""
        self._started = now

    def hear(self, payload: bytes, now: float) -> None:
        """Take in a heartbeat."""
        try:
            beat = msgspec.json.decode(payload, type=Heartbeat)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return
        if beat.instance == INSTANCE:
            self._echoed = max(self._echoed, min(beat.sent, now))
        elif shared := {door for door in beat.levels_db if door in self._doors}:
            if beat.instance in self._rivals or len(self._rivals) < _MAX_RIVALS:
                self._rivals[beat.instance] = now, beat.daemon, shared
            self.review(now)

    def review(self, now: float) -> None:
        """Forget rivals that have fallen silent."""
        self._rivals = {i: r for i, r in self._rivals.items() if now - r[0] < _FORGET_SECONDS}
        self.contested = {door: name for _, name, doors in self._rivals.values() for door in doors}
        senior = [doors for other, (_, _, doors) in self._rivals.items() if other < INSTANCE]
        self.yielded = set().union(*senior)

    def lag(self, now: float) -> float:
        """How long the oldest heartbeat that is still out has been away."""
        return max(0.0, now - max(self._echoed + BEAT_SECONDS, self._started))

    def is_lagging(self, now: float) -> bool:
        """Whether what arrives now is too old to open a door."""
        return self.lag(now) > MAX_LAG_SECONDS

    @property
    def settled(self) -> bool:
        """Whether we have listened long enough to have heard any rival."""
        return self._echoed >= self._started + BEAT_SECONDS
