"""The `streamver-mic` command: sends a microphone, or a file, to a door's audio topic."""

import argparse
import asyncio
import logging
import math
import time
import uuid
from contextlib import aclosing
from pathlib import Path
from typing import NoReturn

import aiomqtt
import msgspec

from ...cli.common import run
from ...dsp.arrays import Pcm
from ...errors import AudioError, SettingsError, StreamverError
from ...io.audio import RATE, read_file
from ...names import check_topic_level
from ...settings import DoorSettings, Settings, find_config, load_settings, topic
from ..audio.microphone import RETRY_SECONDS, record
from ..audio.prompter import Prompter
from ..door.packets import Packet
from ..mqtt.broker import LINK_TIMEOUT_SECONDS, Broker
from ..ops.systemd import notify, unescaped, until_stopped

log = logging.getLogger(__name__)


def main() -> NoReturn:
    """Send audio until stopped, or until the file ends."""
    parser = argparse.ArgumentParser("streamver-mic", description="Send audio to a door over MQTT.")
    parser.add_argument("--config", type=Path, metavar="FILE", default=find_config())
    parser.add_argument("--door", required=True, type=unescaped)
    parser.add_argument("--file", type=Path, metavar="WAV", help="send this in real time, then end")
    parser.add_argument("--claim", metavar="NAME", help="with --file: claim to be NAME first")
    parser.add_argument("--loudspeaker", metavar="DEVICE", help="say a challenge's words on it")
    args = parser.parse_args()
    if args.claim is not None and not args.file:
        parser.error("--claim goes with --file")

    def send() -> None:
        check_topic_level("door name", args.door)
        settings = load_settings(args.config)
        door = settings.door(args.door) if settings.doors else DoorSettings()
        if (door.source, door.format) != ("mqtt", "msgpack"):
            raise SettingsError(f'the door {args.door!r} does not take "msgpack" audio from "mqtt"')
        if args.file:
            work = _send_file(settings, args.door, read_file(args.file), args.claim)
        else:
            work = _send_microphone(settings, args.door, door.device, args.loudspeaker)
        asyncio.run(until_stopped(work))

    run("streamver-mic", send, logging.INFO)


async def play(
    client: aiomqtt.Client, settings: Settings, door: str, pcm: Pcm, claim: str | None = None
) -> None:
    """Publish audio as a microphone would deliver it, after a claim if one is given."""
    attempt = None if claim is None else uuid.uuid4().hex
    if attempt:
        payload = msgspec.json.encode({"speaker": claim, "attempt": attempt})
        await client.publish(topic(door, "claim"), payload, qos=1)
    name = settings.audio_topic(door)
    size, started = RATE * settings.audio.block_ms // 1000, time.monotonic()
    for seq, start in enumerate(range(0, max(len(pcm), 1), size)):
        await asyncio.sleep(started + (start + size) / RATE - time.monotonic())
        block, last = pcm[start : start + size].tobytes(), start + size >= len(pcm)
        packet = Packet(seq, RATE, block, attempt, last)
        # aiomqtt's own timeout can swallow a cancellation on Python 3.11.
        async with asyncio.timeout(LINK_TIMEOUT_SECONDS):
            await client.publish(name, packet.encode(), qos=int(last or not seq), timeout=math.inf)


async def _send_file(settings: Settings, door: str, pcm: Pcm, claim: str | None) -> None:
    broker = Broker(settings.mqtt)
    try:
        async with broker.connect_strictly() as client:
            await play(client, settings, door, pcm, claim)
    except (aiomqtt.MqttError, TimeoutError) as error:
        raise StreamverError(broker.explain(error)) from error


async def _send_microphone(
    settings: Settings, door: str, device: str | None, loudspeaker: str | None
) -> None:
    """Audio that finds no connection is dropped: sent later, it could open a door."""
    broker, waiting = Broker(settings.mqtt), asyncio.Queue[tuple[float, Packet]](20)
    prompter = Prompter(door, loudspeaker)

    async def publish() -> None:
        async with broker.connect_strictly() as client, prompter.following(client):
            log.info("sending to %s", settings.audio_topic(door))
            qos = 1  # the first packet's acknowledgement says whether the ACL allows them
            while True:
                recorded, packet = await waiting.get()
                if (heard := prompter.passed(packet)) and time.monotonic() - recorded < 0.5:
                    await client.publish(settings.audio_topic(door), heard.encode(), qos=qos)
                    qos = 0

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(broker.keep_trying(publish), name="broker")
        said, notified = "", 0.0
        while True:
            try:
                async with aclosing(record(device, settings.audio.block_ms)) as packets:
                    async for packet in packets:
                        if time.monotonic() - notified > 0.2:
                            notified = time.monotonic()
                            notify("READY=1\nWATCHDOG=1\nSTATUS=recording")
                        if waiting.full():
                            waiting.get_nowait()
                        waiting.put_nowait((time.monotonic(), packet))
                        said = ""
            except AudioError as error:
                notify(f"WATCHDOG=1\nSTATUS={error}")
                if str(error) != said:
                    log.warning("%s", said := str(error))
            await asyncio.sleep(RETRY_SECONDS)


if __name__ == "__main__":
    main()
