"""A microphone's or a door's audio for a command that is not asynchronous."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain

import aiomqtt

from ...dsp.arrays import Pcm
from ...errors import AudioError, StreamverError
from ...io.audio import resampled
from ...settings import DoorSettings, Settings
from ...speakers.store import Store
from ..door.intake import Intake
from ..door.packets import BadPacketError, Packet, audio_reader
from ..mqtt.broker import Broker
from .sources import Source

_HANDOVER_SECONDS = 0.5  # for a daemon to notice the enrolment, and let go of the microphone
_FIRST_PACKET_SECONDS = 30.0
_NEXT_PACKET_SECONDS = 3.0
_SPEAK = "Speak now, as you would at the door."


@contextmanager
def live_audio(
    settings: Settings, door: str | None, say: Callable[[str], None]
) -> Iterator[Iterator[Pcm]]:
    """Yield blocks from the default microphone, or from a door, which stays shut meanwhile."""
    rules = DoorSettings(source="microphone") if door is None else settings.door(door)
    with ExitStack() as stack:
        if door is not None:
            stack.enter_context(Store(settings.store).enrolling_at(door))
        if door is not None and rules.source == "mqtt":
            source = _from_broker(settings, door)
        else:
            time.sleep(0 if door is None else _HANDOVER_SECONDS)
            source = Source(rules, settings.audio.block_ms).packets()
        runner = stack.enter_context(asyncio.Runner())

        async def step() -> Packet | None:
            return await anext(source, None)

        async def close() -> None:
            await source.aclose()

        stack.callback(lambda: runner.run(close()))
        packets = iter(lambda: runner.run(step()), None)
        if rules.source == "mqtt":  # its sender may be waiting for this
            say(_SPEAK)
        if not (first := next(packets, None)):
            name = settings.audio_topic(door or "")
            raise AudioError(f"no audio came on {name}, or the broker's ACL withholds it")
        if rules.source != "mqtt":
            say(_SPEAK)
        same_rate = (
            packet.samples for packet in chain([first], packets) if packet.rate == first.rate
        )
        yield resampled(same_rate, first.rate)


async def _from_broker(settings: Settings, door: str) -> AsyncGenerator[Packet]:
    """A door's packets, until one ends the audio or they stop coming."""
    broker, read, intake = (
        Broker(settings.mqtt),
        audio_reader(settings.door(door)),
        Intake(Counter()),
    )
    try:
        async with broker.connect() as client:
            await client.subscribe(settings.audio_topic(door))
            patience = _FIRST_PACKET_SECONDS
            with suppress(TimeoutError):
                while True:
                    message = await asyncio.wait_for(anext(client.messages), patience)
                    with suppress(BadPacketError):
                        packet = read(message.payload)
                        if not message.retain and intake.is_new(
                            packet, time.monotonic(), may_restart=False
                        ):
                            if intake.pace.fault:
                                raise AudioError(intake.pace.fault)
                            patience = _NEXT_PACKET_SECONDS
                            yield packet
                            if packet.end:
                                return
    except aiomqtt.MqttError as error:
        raise StreamverError(broker.explain(error)) from error
