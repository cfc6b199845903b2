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

from ...dsp.arrays import Pcm
from ...errors import StreamverError
from ...io.audio import RATE, convert, read_file
from ...messages import Decision, Prompt, Score
from ...models.background import DATA
from ...settings import Settings, topic
from ...verifier import Verifier
from ..mqtt.broker import Broker
from ..mqtt.heartbeat import Status
from ..service import Service
from .sender import play
from .watch import describe, gauge

_OWNER = "ana"
_DOORS = "[doors.front]\n[doors.lab]\nchallenge = true\n"
_VOICES = DATA / "voices"
_PATIENCE_SECONDS = 120  # a small board compiles the kernels slowly

_console = Console(highlight=False)


def demo() -> None:
    """Enrol one voice, then let it, a stranger and two recordings claim to be her."""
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
    config.write_text(f'store = "voices"\n[mqtt]\nport = {port}\n{_DOORS}')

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
            await _visit_the_doors(verifier.settings)
            daemon.cancel()
    finally:
        await embedded.shutdown()


def _visits() -> list[tuple[str, str, Pcm]]:
    """Who comes, to which door, and what is heard."""
    own, other = (read_file(_VOICES / f"{voice}-visit.ogg") for voice in ("ljspeech", "cori"))
    return [
        ("Ana gives her name at the front door, and speaks.", "front", own),
        ("A stranger gives her name, and speaks.", "front", other),
        ("Someone plays what Ana has just said, 2% faster.", "front", convert(own, 16_320)),
        ("Someone plays a voice message of hers at the lab.", "lab", own[15 * RATE : 17 * RATE]),
    ]


async def _visit_the_doors(settings: Settings) -> None:
    async with Broker(settings.mqtt).connect() as client:
        leaves, ready = ("status", "prompt", "score", "decision"), set()
        await client.subscribe([(topic("+", leaf), 1) for leaf in leaves])
        async for message in client.messages:
            if msgspec.json.decode(message.payload, type=Status).state == "ready":
                ready.add(message.topic.value)
            if len(ready) == len(settings.doors):
                break
        for story, door, speech in _visits():
            _console.print(f"\n{story}", style="bold")
            async with asyncio.TaskGroup() as tasks:
                speaking = tasks.create_task(play(client, settings, door, speech, _OWNER))
                await _show_attempt(client)
                speaking.cancel()


async def _show_attempt(client: aiomqtt.Client) -> None:
    async for message in client.messages:
        match message.topic.value.rpartition("/")[2]:
            case "prompt":
                words = ", ".join(msgspec.json.decode(message.payload, type=Prompt).words)
                heading = "speech   score  reject     evidence     accept"
                _console.print(f"This door asks for: {words}." if words else heading)
            case "score":
                score = msgspec.json.decode(message.payload, type=Score)
                if score.score is not None:
                    figures = Text(f"{score.speech_seconds:4.1f} s {score.score:+7.1f}     ")
                    _console.print(figures + gauge(score))
            case "decision":
                _console.print(describe(msgspec.json.decode(message.payload, type=Decision)))
                return
