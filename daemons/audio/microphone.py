"""Microphones as streams of packets, through `capture`."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from ...errors import AudioError
from ..door.packets import Packet
from .programs import NO_PORTAUDIO, StoppedError, packets_from

RETRY_SECONDS = 1.0
_SILENCE_SECONDS = 1.0
_ADVICE = (
    "check that it is plugged in, that `streamver microphones` lists it, "
    "and that this user is in the `audio` group"
)


async def record(device: str | None, block_ms: int) -> AsyncGenerator[Packet]:
    """Yield a microphone's audio; raise AudioError when it cannot be opened, or stops."""
    name = f"the microphone {device!r}" if device else "the default microphone"
    words = block_ms, *filter(None, [device])
    try:
        async with aclosing(packets_from("capture", words, block_ms, _SILENCE_SECONDS)) as packets:
            async for packet in packets:
                yield packet
    except TimeoutError as error:
        raise AudioError(f"{name} delivers no audio") from error
    except StoppedError as error:
        advice = "" if str(error) == NO_PORTAUDIO else f"; {_ADVICE}"
        raise AudioError(f"cannot record from {name}: {error}{advice}") from error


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
