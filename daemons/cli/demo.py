"""`streamver demo`: the real daemon and an embedded broker, with synthetic voices."""

import asyncio
import logging
import socket
import tempfile
from pathlib import Path

import aiomqtt
import msgspec
from rich.console import Console
from rich.text import Text

from ...errors import StreamverError
from ...io.audio import RATE, read_file
from ...messages import Decision, Score
from ...models.background import DATA
from ...settings import Settings, topic
from ...verifier import Verifier
from ..mqtt.broker import Broker
from ..mqtt.heartbeat import Status
from ..service import Service
from .sender import play
from .watch import describe, gauge

_DOOR, _OWNER = "front", "ana"
_VOICES = DATA / "voices"
_PATIENCE_SECONDS = 120  # a small board compiles the kernels slowly

_console = Console(highlight=False)


def demo() -> None:
    """Enrol one voice, then let it and a stranger claim to be her."""
    with tempfile.TemporaryDirectory(prefix="streamver-demo-") as folder:
        asyncio.run(_run(Path(folder)))


async def _run(folder: Path) -> None:
    try:
        from amqtt.broker import Broker as EmbeddedBroker
    except ImportError as error:
        raise StreamverError("the demo needs the `demo` extra of streamver") from error
    for chatty in ("amqtt", "transitions", "streamver"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    config = folder / "config.toml"
    config.write_text(f'store = "voices"\n[mqtt]\nport = {port}\n[doors.{_DOOR}]\n')

    _console.print(f"Enrolling {_OWNER}, a synthetic voice. The first run compiles the kernels.")
    verifier = Verifier(config=config)
    record = verifier.enrol(_OWNER, read_file(_VOICES / "ljspeech-enrol.ogg"), RATE)
    _console.print(
        f"That was {record.speech_seconds:.0f} s of speech. Starting a broker and the daemon."
    )
    embedded = EmbeddedBroker(
        {
            "listeners": {"default": {"type": "tcp", "bind": f"127.0.0.1:{port}"}},
            "plugins": {
                "amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}
            },
        }
    )
    await embedded.start()
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS), asyncio.TaskGroup() as tasks:
            daemon = tasks.create_task(Service(config).run(), name="daemon")
            await _visit_the_door(verifier.settings)
            daemon.cancel()
    finally:
        await embedded.shutdown()


async def _visit_the_door(settings: Settings) -> None:
    async with Broker(settings.mqtt).connect() as client:
        await client.subscribe(
            [(topic(_DOOR, leaf), 1) for leaf in ("status", "score", "decision")]
        )
        async for message in client.messages:
            if msgspec.json.decode(message.payload, type=Status).state == "ready":
                break
        for who, voice in ((_OWNER.title(), "ljspeech"), ("A stranger", "cori")):
            _console.print(f"\n{who} claims to be {_OWNER}, and speaks.", style="bold")
            _console.print("speech   score  reject     evidence     accept")
            speech = read_file(_VOICES / f"{voice}-visit.ogg")
            async with asyncio.TaskGroup() as tasks:
                speaking = tasks.create_task(play(client, settings, _DOOR, speech, _OWNER))
                await _show_attempt(client)
                speaking.cancel()


async def _show_attempt(client: aiomqtt.Client) -> None:
    async for message in client.messages:
        if message.topic.matches(topic(_DOOR, "decision")):
            _console.print(describe(msgspec.json.decode(message.payload, type=Decision)))
            return
        if message.topic.matches(topic(_DOOR, "score")):
            score = msgspec.json.decode(message.payload, type=Score)
            if score.score is not None:
                _console.print(
                    Text(f"{score.speech_seconds:4.1f} s {score.score:+7.1f}     ") + gauge(score)
                )
