"""An attempt as its door knows it."""

from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field

import numpy as np

from ...attempt import Attempt
from ...dsp.arrays import Floats, Pcm
from ...messages import AttemptId, Update
from ...speakers.snapshot import Candidates
from .packets import Packet
from .tapes import Tape, TapeId


@dataclass
class Visit:
    """It keeps the audio, which may come before there is an `attempt` to score it."""

    id: AttemptId
    name: str | None
    started: float
    deadline: float
    max_seconds: float
    update: Update
    words: tuple[str, ...] = ()  # of a challenge
    ends_at_pause: bool = False
    heard_before: Mapping[TapeId, Tape] = field(default_factory=dict)
    attempt: Attempt | None = None
    candidates: Candidates | None = None
    rate: int = 0
    audio: bytearray = field(default_factory=bytearray)
    has_ended: bool = False
    rescoring: Future[Floats] | None = None
    trace: list[tuple[float, float]] = field(default_factory=list)  # speech seconds, evidence
    _n_read: int = 0

    def takes(self, packet: Packet) -> bool:
        """Whether `packet` can be part of this visit."""
        return packet.attempt in (None, self.id) and self.rate in (0, packet.rate)

    def keep(self, packet: Packet) -> None:
        """Add to the audio, up to what an attempt can use."""
        room = 2 * int((self.max_seconds + 0.1) * packet.rate) - len(self.audio)
        self.audio += packet.pcm[:room]
        self.rate = packet.rate
        self.has_ended |= packet.end or len(packet.pcm) > room

    @property
    def has_unread(self) -> bool:
        """Whether `unread` would return anything."""
        return len(self.audio) > self._n_read

    def unread(self) -> Pcm:
        """The audio that has come since the last call."""
        start, self._n_read = self._n_read, len(self.audio)
        return np.frombuffer(self.audio[start:], "<i2")

    def run_on(self) -> None:
        """Read the audio again from its start, and make room for as much after the decision."""
        self.attempt = self.candidates = None
        self.heard_before, self._n_read, self.max_seconds = {}, 0, 2 * self.max_seconds
