"""An attempt as its door knows it."""

from concurrent.futures import Future
from dataclasses import dataclass, field

import numpy as np

from ...attempt import Attempt
from ...dsp.arrays import Floats
from ...dsp.landmarks import landmarks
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
    _landmarks: tuple[int, Floats] | None = None  # and of how much audio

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

    def landmarks(self) -> Floats:
        """Those of the audio so far."""
        if not self._landmarks or self._landmarks[0] != len(self.audio):
            pcm = convert(np.frombuffer(bytes(self.audio), "<i2"), self.rate)
            self._landmarks = len(self.audio), landmarks(pcm)
        return self._landmarks[1]

    def run_on(self) -> None:
        """Start on what is said after the decision."""
        self.audio.clear()
        self.attempt = self.candidates = self._landmarks = None
