"""A camera's or an intercom's audio as a stream of packets, through `receive`."""

import math
import time
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing

from ...errors import AudioError
from ...settings import DoorSettings, address_of
from ..door.packets import Packet
from ..mqtt.broker import secret
from .programs import StoppedError, packets_from

MAX_LATE_SECONDS = 1.0
_SETTLING_SECONDS = 1.0
_SILENCE_SECONDS = 3.0  # without live audio, after which it connects again
_DRIFT = 0.002  # of a camera's clock against ours, at most


class Liveness:
    """Tells live audio from a backlog, by comparing the audio's own clock with ours.

    The edge is the least delay so far. Audio far behind it is late. While the edge falls quickly,
    a backlog is being sent, as many servers do first.
    """

    def __init__(self) -> None:
        self._seconds, self._edges = 0.0, deque[tuple[float, float]]()

    def is_live(self, seconds: float, now: float) -> bool:
        """Take note of `seconds` more audio."""
        self._seconds += seconds
        delay, (then, edge) = (
            now - self._seconds,
            self._edges[-1] if self._edges else (now, math.inf),
        )
        edge = min(edge + _DRIFT * (now - then), delay)
        if now > then + 0.01 or not self._edges:
            self._edges.append((now, edge))
        else:
            self._edges[-1] = then, edge
        while len(self._edges) > 1 and self._edges[1][0] <= now - _SETTLING_SECONDS:
            self._edges.popleft()
        then, earlier = self._edges[0]
        has_settled = then <= now - _SETTLING_SECONDS and earlier - edge < MAX_LATE_SECONDS / 2
        return has_settled and delay - edge <= MAX_LATE_SECONDS


async def receive(door: DoorSettings, block_ms: int) -> AsyncGenerator[Packet]:
    """Yield a stream's live audio, or raise an AudioError that does not show its password."""
    url = door.url or _read_url(door)
    name, liveness, live_at = f"the stream at {address_of(url)}", Liveness(), math.inf
    words = block_ms, door.format, door.rate or 8_000
    try:
        async with aclosing(
            packets_from("receive", words, block_ms, _SILENCE_SECONDS, url)
        ) as packets:
            async for packet in packets:
                now = time.monotonic()
                live_at = min(live_at, now + _SETTLING_SECONDS)
                if liveness.is_live(packet.seconds, now):
                    live_at = now
                    yield packet
                elif now > live_at + _SILENCE_SECONDS:
                    raise AudioError(f"{name} is not live: its audio comes late, or too fast")
    except TimeoutError as error:
        raise AudioError(f"{name} delivers no audio") from error
    except StoppedError as error:
        advice = '; for bare G.711, set `format = "mulaw"` or "alaw"' * (
            "Invalid data" in str(error)
        )
        raise AudioError(f"cannot receive {name}: {error}{advice}") from error


def _read_url(door: DoorSettings) -> str:
    assert door.url_file
    try:
        return secret(door.url_file).read_text("utf-8-sig").strip()
    except OSError as error:
        raise AudioError(f"cannot read {door.url_file}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise AudioError(f"{door.url_file} is not UTF-8 text") from error
