"""An attempt as its door knows it."""

from concurrent.futures import Future
from dataclasses import dataclass, field

import numpy as np

from ...attempt import Attempt
from ...dsp.arrays import Floats, Pcm
from ...io.audio import convert
from ...messages import AttemptId, Update
from .packets import Packet


@dataclass
class Visit:
    """Its attempt starts with the first packet, which brings the rate."""

    id: AttemptId
    name: str | None
    deadline: float
    max_seconds: float
    overheard: bool  # started by speech rather than by a claim
    update: Update
    attempt: Attempt | None = None
    stamps: dict[str, tuple[int, int]] = field(default_factory=dict)
    rate: int = 0
    audio: bytearray = field(default_factory=bytearray)
    rescoring: Future[Floats] | None = None

    def takes(self, packet: Packet) -> bool:
        """Whether `packet` can be part of this visit."""
        return packet.attempt in (None, self.id) and self.rate in (0, packet.rate)

    def keep(self, packet: Packet) -> bytes:
        """Add to the audio, up to what an attempt can use; return what was added."""
        room = 2 * int((self.max_seconds + 0.1) * packet.rate) - len(self.audio)
        self.audio += (pcm := packet.pcm[:room])
        self.rate = packet.rate
        return pcm

    def recording(self) -> Pcm:
        """The audio at the store's rate."""
        return convert(np.frombuffer(bytes(self.audio), "<i2"), self.rate)
