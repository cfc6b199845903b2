"""A door's incoming audio: which packets are new, which came early, and how the source fares."""

import math
from collections import Counter, OrderedDict, deque
from collections.abc import Hashable
from typing import Literal

import numpy as np

from ...messages import AttemptId
from .pace import Pace
from .packets import MAX_PACKET_BYTES, Packet

OVERTAKE_SECONDS = 1.0
MAX_PACKETS = 2_048  # remembered, or held for a claim; 10 s in 5 ms packets
_DEAD_SECONDS = 2.0
_IDLE_SECONDS = 2.0

Health = Literal["live", "dead", "idle"]


class Recent:
    """A set that forgets its oldest members."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._members: OrderedDict[Hashable, float] = OrderedDict()

    def __contains__(self, member: Hashable) -> bool:
        return member in self._members

    def when(self, member: Hashable) -> float:
        """When `member` was added; infinitely long ago if it is not known."""
        return self._members.get(member, -math.inf)

    def add(self, member: Hashable, now: float) -> None:
        """Remember `member`."""
        self._members[member] = now
        self._members.move_to_end(member)
        if len(self._members) > self._size:
            self._members.popitem(last=False)


class Intake:
    """Counts what goes wrong with a stream, in `counts`, and lets no packet through twice."""

    def __init__(self, counts: Counter[str]) -> None:
        self._counts = counts
        self._seen = Recent(MAX_PACKETS)
        self._first_seq = self._last_seq = -1
        self._newest, self._newest_at = b"", -math.inf
        self._flat_seconds, self.pace = 0.0, Pace()
        self._early: deque[tuple[float, Packet]] = deque()
        self._early_bytes = 0

    def is_new(self, packet: Packet, now: float, may_restart: bool) -> bool:
        """Whether `packet` is not a repeat.

        Where a stream `may_restart`, its first `seq` begins it afresh, whatever it carries.
        """
        seq, flat = packet.seq, packet.is_flat
        if may_restart and seq is not None and seq <= self._first_seq < self._last_seq:
            self._seen = Recent(MAX_PACKETS)
        identity = hash((seq, packet.attempt, packet.pcm, packet.end))
        if identity in self._seen and not (flat and seq is None):
            self._counts["repeated"] += 1
            return False
        self._seen.add(identity, now)
        self._counts["packets"] += 1
        self.pace.hear(packet, 0 if seq is None else self._follow(seq), now)
        self._newest, self._newest_at = packet.pcm, now
        self._flat_seconds = self._flat_seconds + packet.seconds if flat else 0.0
        return True

    def begin_attempt(self) -> None:
        """Packets that carry no `seq` can be told from repeats only within one attempt."""
        if self._last_seq < 0:
            self._seen = Recent(MAX_PACKETS)

    def hold(self, packet: Packet, now: float) -> None:
        """Keep a tagged packet in case its claim is still on the way."""
        self._early.append((now, packet))
        self._early_bytes += len(packet.pcm)
        while self._early and (
            self._early[0][0] < now - OVERTAKE_SECONDS
            or self._early_bytes > MAX_PACKET_BYTES
            or len(self._early) > MAX_PACKETS
        ):
            self._early_bytes -= len(self._early.popleft()[1].pcm)

    def release(self, attempt: AttemptId, now: float) -> list[Packet]:
        """The held packets that overtook this claim."""
        fresh = (packet for at, packet in self._early if at >= now - OVERTAKE_SECONDS)
        return [packet for packet in fresh if packet.attempt == attempt]

    def health(self, now: float) -> Health:
        """Whether audio arrives, and whether it carries any sound."""
        if self._flat_seconds >= _DEAD_SECONDS:
            return "dead"
        return "idle" if now - self._newest_at > _IDLE_SECONDS else "live"

    def level_db(self, now: float) -> int | None:
        """The loudness of the newest audio against full scale."""
        if now - self._newest_at > _IDLE_SECONDS or not self._newest:
            return None
        samples = np.frombuffer(self._newest[-3200:], "<i2").astype(np.float32)
        return round(10 * math.log10((samples.dot(samples) / len(samples) + 1) / 2**30))

    def _follow(self, seq: int) -> int:
        """Return how many packets were lost before this one."""
        n_lost = 0
        if self._last_seq < 0 or seq <= self._last_seq:
            self._counts["restarts"] += self._last_seq >= 0
            self._first_seq = seq
        else:
            n_lost = seq - self._last_seq - 1
            self._counts["lost"] += n_lost
        self._last_seq = seq
        return n_lost
