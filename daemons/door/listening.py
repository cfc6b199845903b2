"""Listen mode: noticing where a remark begins and ends."""

import math
from collections import deque

from ...dsp.pcm import Resampler
from ...io.audio import RATE
from ...settings import FrontEndSettings
from ...speakers.recording import SpeechMeter
from .packets import Packet

PAUSE_SECONDS = 1.0
LEAD_SECONDS = 0.5  # of audio before speech is noticed, that the attempt gets as well
MAX_AHEAD_SECONDS = 60.0
_SLICE_SECONDS = 0.1


class Listener:
    """Follows a door's audio. It is armed until speech begins, and again after a pause."""

    def __init__(self, settings: FrontEndSettings) -> None:
        self._settings = settings
        self._rate = 0
        self._lead: deque[Packet] = deque()
        self._armed = True
        self._quiet_seconds = 0.0
        self._last_heard_at = self._audio_clock = -math.inf

    def slices(self, packet: Packet, now: float) -> list[Packet]:
        """Cut `packet` small enough to `hear`; none if the sender runs too far ahead of time."""
        self._audio_clock = max(self._audio_clock, now)
        if self._audio_clock + packet.seconds > now + MAX_AHEAD_SECONDS:
            return []
        self._audio_clock += packet.seconds
        size = 2 * int(_SLICE_SECONDS * packet.rate)
        starts = range(0, max(len(packet.pcm), 1), size)
        return [
            Packet(
                None, packet.rate, packet.pcm[at : at + size], end=packet.end and at == starts[-1]
            )
            for at in starts
        ]

    def hear(self, packet: Packet, now: float) -> list[Packet]:
        """If a remark begins here, return its audio so far."""
        if self.in_pause(now):
            self._armed = True
        if packet.rate != self._rate or now - self._last_heard_at > PAUSE_SECONDS:
            self._restart(packet.rate)
        self._last_heard_at = now
        spoken = self._meter.push(self._resampler.push(packet.samples))
        self._quiet_seconds = 0.0 if spoken else self._quiet_seconds + packet.seconds
        if not self._armed:
            return []
        self._lead.append(packet)
        while len(self._lead) > 200 or sum(p.seconds for p in self._lead) > LEAD_SECONDS + 1e-6:
            self._lead.popleft()
        lead = list(self._lead) if spoken else []
        if spoken:
            self.disarm(now)
        return lead

    def in_pause(self, now: float) -> bool:
        """Whether the last second had no speech, or no audio."""
        return max(self._quiet_seconds, now - self._last_heard_at) >= PAUSE_SECONDS - 1e-6

    def disarm(self, now: float) -> None:
        """Let no speech that is under way start an attempt."""
        self._armed, self._quiet_seconds, self._last_heard_at = False, 0.0, now
        self._lead.clear()

    def _restart(self, rate: int) -> None:
        self._rate, self._resampler = rate, Resampler(rate, RATE)
        self._meter = SpeechMeter(self._settings)
        self._lead.clear()
