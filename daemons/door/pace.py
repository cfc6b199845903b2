"""Comparing a live stream's samples with the clock, to notice a wrongly declared rate."""

from collections import deque
from itertools import pairwise

from .packets import Packet

_INTERVAL_SECONDS, _N_INTERVALS = 0.5, 6
_STEADY = 0.15  # a sound card keeps its pace in every interval; bursts and backlogs do not
_LONGEST_GAP_SECONDS = 0.3  # or bursts at regular times would pass for a steady stream
_RIGHT_PACES = 0.75, 1.3
_FASTEST = 6.5  # 96 kHz declared as 16; beyond, it is a recording sent as fast as it will go


class Pace:
    """Three steady seconds at a wrong pace set `fault`, and three at the right one clear it."""

    def __init__(self) -> None:
        self._marks: deque[tuple[float, float]] = deque(maxlen=_N_INTERVALS + 1)
        self._rate, self._seconds, self._heard_at = 0, 0.0, 0.0
        self.fault = ""

    def hear(self, packet: Packet, n_lost: int, now: float) -> None:
        """Take in a packet, before which `n_lost` went missing."""
        if packet.rate != self._rate:
            self._rate, self.fault = packet.rate, ""
            self._marks.clear()
        if now - self._heard_at > _LONGEST_GAP_SECONDS:
            self._marks.clear()
        self._heard_at = now
        self._seconds += packet.seconds * (1 + n_lost)
        if not self._marks or now - self._marks[-1][0] >= _INTERVAL_SECONDS:
            self._marks.append((now, self._seconds))
            if len(self._marks) > _N_INTERVALS:
                self._judge()

    def _judge(self) -> None:
        paces = [(b[1] - a[1]) / (b[0] - a[0]) for a, b in pairwise(self._marks)]
        pace = sum(paces) / len(paces)
        if not 1 / _FASTEST < pace < _FASTEST or any(abs(p / pace - 1) > _STEADY for p in paces):
            return
        if _RIGHT_PACES[0] < pace < _RIGHT_PACES[1]:
            self.fault = ""
        elif not self.fault:
            self.fault = (
                f"the sender declares {self._rate} Hz, but about {self._rate * pace / 1000:.0f}000 "
                "samples arrive each second; check its rate, channel count and sample size"
            )
