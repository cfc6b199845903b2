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
_MAX_OTHERS = 256
INSTANCE = uuid.uuid4().hex[:12]  # names this process


class Heartbeat(msgspec.Struct, frozen=True):
    """The payload of a daemon's `heartbeat` topic."""

    daemon: str
    instance: str  # two daemons may have been given the same id
    sent: float  # by the sender's monotonic clock
    lag_seconds: float
    levels_db: dict[str, int | None]  # by door


class Lockout(msgspec.Struct, frozen=True):
    """A name, or with None all attempts without one, that a door refuses until a Unix time."""

    speaker: str | None
    until: int


class Status(msgspec.Struct, frozen=True):
    """The payload of a door's `status` topic."""

    state: str
    daemon: str
    detail: str = ""
    microphone: Literal["live", "dead", "idle"] = "idle"
    packets: dict[str, int] = {}
    problems: tuple[str, ...] = ()  # in the store; they do not stop the door
    lockouts: tuple[Lockout, ...] = ()


def daemon_topic(daemon: str, leaf: str) -> str:
    """The MQTT topic `leaf` of a daemon."""
    return f"streamver/_daemon/{daemon}/{leaf}"


class Presence:
    """What one connection knows of its lag and its rivals."""

    def __init__(self, doors: Collection[str]) -> None:
        self._doors = doors
        self._started, self._echoed = math.inf, -math.inf
        self._others: dict[str, tuple[float, str, set[str]]] = {}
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
        else:
            is_rival = any(door in self._doors for door in beat.levels_db)
            if is_rival or beat.instance in self._others or len(self._others) < _MAX_OTHERS:
                self._others[beat.instance] = now, beat.daemon, set(beat.levels_db)
            if is_rival:
                self.review(now)

    def review(self, now: float) -> None:
        """Forget daemons that have fallen silent."""
        self._others = {i: o for i, o in self._others.items() if now - o[0] < _FORGET_SECONDS}
        self.contested, self.yielded = {}, set()
        for instance, (_, name, doors) in self._others.items():
            shared = doors.intersection(self._doors)
            self.contested |= dict.fromkeys(shared, name)
            self.yielded |= shared if instance < INSTANCE else set()

    @property
    def elsewhere(self) -> set[str]:
        """The doors that other daemons serve."""
        return {door for _, _, doors in self._others.values() for door in doors}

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
