"""Microphones as streams of packets, through `capture`."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import NoReturn

import numpy as np

from ...dsp.pcm import Downmixer
from ...errors import AudioError, StreamverError
from ..door.packets import Packet
from .programs import NO_PORTAUDIO, PATIENCE_SECONDS, complaint, running

RETRY_SECONDS = 1.0
_SILENCE_SECONDS = 1.0
_OPENING = "opening the microphone"
_ADVICE = (
    "check that it is plugged in, that `streamver microphones` lists it, "
    "and that this user is in the `audio` group"
)


async def record(device: str | None, block_ms: int) -> AsyncGenerator[Packet]:
    """Yield a microphone's audio; raise AudioError when it cannot be opened, or stops."""
    name = f"the microphone {device!r}" if device else "the default microphone"
    async with running("capture", block_ms, *filter(None, [device])) as process:
        assert process.stdout
        assert process.stderr
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                rate, channels = map(int, (await process.stdout.readuntil()).split())
            seq, downmix, size = 0, Downmixer().push, rate * block_ms // 1000 * channels * 2
            while True:
                async with asyncio.timeout(_SILENCE_SECONDS if seq else PATIENCE_SECONDS):
                    block = await process.stdout.readexactly(1 + size)
                seq, pcm = seq + 1 + block[0], block[1:]  # an overflow counts as a lost packet
                if channels > 1:
                    pcm = downmix(np.frombuffer(pcm, np.int16).reshape(-1, channels)).tobytes()
                yield Packet(seq, rate, pcm)
        except TimeoutError as error:
            raise AudioError(f"{name} delivers no audio") from error
        except asyncio.IncompleteReadError as error:
            cause = complaint(await process.stderr.read())
            advice = "" if cause == NO_PORTAUDIO else f"; {_ADVICE}"
            raise AudioError(f"cannot record from {name}: {cause}{advice}") from error


def list_microphones() -> list[str]:
    """One line for each device that can record."""
    try:
        import sounddevice
    except OSError as error:
        raise AudioError(NO_PORTAUDIO) from error
    return [
        device["name"] + "  (default)" * (device["index"] == sounddevice.default.device[0])
        for device in sounddevice.query_devices()
        if device["max_input_channels"]
    ]


class Microphones:
    """Hands doors' packets to `deliver`. `troubles` says why there are none, or is empty."""

    def __init__(
        self, deliver: Callable[[str, Packet], None], is_enrolling: Callable[[str], bool]
    ) -> None:
        self._deliver, self._is_enrolling = deliver, is_enrolling
        self.troubles: dict[str, str] = {}

    async def keep_open(self, door: str, device: str | None, block_ms: int) -> NoReturn:
        """Record for one door until cancelled."""
        self.troubles[door] = _OPENING
        while True:
            try:
                # A sound card serves one process, so an enrolment at this door has to borrow it.
                if not self._is_enrolling(door):
                    async with aclosing(record(device, block_ms)) as packets:
                        async for packet in packets:
                            self.troubles[door] = ""
                            self._deliver(door, packet)
                            if self._is_enrolling(door):
                                break
                self.troubles[door] = _OPENING
            except StreamverError as error:
                self.troubles[door] = str(error)
            await asyncio.sleep(RETRY_SECONDS)
