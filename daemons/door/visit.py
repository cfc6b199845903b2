"""An attempt as its door knows it."""

from concurrent.futures import Future
from dataclasses import dataclass, field

import numpy as np

from ...attempt import Attempt
from ...dsp.arrays import Floats, Pcm
from ...io.audio import convert
from ...messages import AttemptId, Update
from ...speakers.snapshot import Candidates
from .packets import Packet


@dataclass
class Visit:
    """It keeps the audio, which may come before there is an `attempt` to score it."""

    id: AttemptId
    name: str | None
    started: float
    deadline: float
    max_seconds: float
    overheard: bool  # started by speech rather than by a claim
    update: Update
    attempt: Attempt | None = None
    candidates: Candidates | None = None
    rate: int = 0
    audio: bytearray = field(default_factory=bytearray)
    has_ended: bool = False
    rescoring: Future[Floats] | None = None
    _n_scored: int = 0

    def takes(self, packet: Packet) -> bool:
        """Whether `packet` can be part of this visit."""
        return packet.attempt in (None, self.id) and self.rate in (0, packet.rate)

    def keep(self, packet: Packet) -> None:
        """Add to the audio, up to what an attempt can use."""
        room = 2 * int((self.max_seconds + 0.1) * packet.rate) - len(self.audio)
        self.audio += packet.pcm[:room]
        self.rate = packet.rate
        self.has_ended |= packet.end or len(packet.pcm) > room

    def unscored(self) -> bytearray:
        """The audio that has come since the last call."""
        start, self._n_scored = self._n_scored, len(self.audio)
        return self.audio[start:]

    def recording(self) -> Pcm:
        """The audio at the store's rate."""
        return convert(np.frombuffer(bytes(self.audio), "<i2"), self.rate)
