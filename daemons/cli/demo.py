"""`streamver demo`: the real daemon and an embedded broker, with synthetic voices."""

import asyncio
import logging
import secrets
import socket
import tempfile
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import aiomqtt
import msgspec
import numpy as np
from rich.console import Console
from rich.text import Text

from ...dsp.arrays import Pcm
from ...errors import StreamverError
from ...io.audio import RATE, convert, read_file
from ...messages import Decision, Prompt, Score
from ...models.background import DATA
from ...settings import topic
from ...verifier import Verifier
from ..mqtt.broker import Broker
from ..mqtt.heartbeat import Status
from ..ops.systemd import until_stopped
from ..service import Service
from .sender import play
from .watch import describe, gauge
from .web import require_extra

_OWNER = "ana"
_DOORS = "[doors.front]\n[doors.lab]\nchallenge = true\n"
_VOICES = DATA / "voices"
_PAUSE_SECONDS = 6.0  # between visitors, for someone who is watching the console
_PATIENCE_SECONDS = 180  # a small board compiles the kernels slowly

_console = Console(highlight=False)


class Visit(NamedTuple):
    """Someone who comes to a door."""

    story: str
    speech: Pcm
    door: str = "front"
    name: str = _OWNER


def demo(has_console: bool = False, port: int | None = None) -> None:
    """Enrol one voice, then let it, a stranger and two recordings claim to be her."""
    if has_console:
        require_extra()
    with tempfile.TemporaryDirectory(prefix="streamver-demo-") as folder:
        visit = partial(_visit_with_console, port=port) if has_console else _visit_the_doors
        asyncio.run(until_stopped(_run(Path(folder), visit)))


async def _run(folder: Path, visit: Callable[[Verifier], Awaitable[None]]) -> None:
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
        async with asyncio.TaskGroup() as tasks:
            daemon = tasks.create_task(Service(config).run(), name="daemon")
            await visit(verifier)
            daemon.cancel()
    finally:
        await embedded.shutdown()


def _visits() -> list[Visit]:
    own, other = (read_file(_VOICES / f"{voice}-visit.ogg") for voice in ("ljspeech", "cori"))
    return [
        Visit("Ana gives her name at the front door, and speaks.", own),
        Visit("Someone plays what Ana has just said, 2% faster.", convert(own, 16_320)),
        Visit("A stranger gives her name, and speaks.", other),
        Visit("Someone plays her voice message at the lab.", own[15 * RATE : 17 * RATE], "lab"),
    ]


async def _visit_with_console(verifier: Verifier, port: int | None) -> None:
    """A colleague comes too, and the console stays up."""
    from ..web.access import set_password
    from ..web.server import serving

    own = await asyncio.to_thread(read_file, _VOICES / "john-visit.ogg")
    await asyncio.to_thread(verifier.enrol, "ben", read_file(_VOICES / "john-enrol.ogg"), RATE)
    set_password(verifier.store, password := secrets.token_hex(6))
    with serving(lambda: verifier.settings, port) as address:
        invitation = f"\nOpen {address} and sign in with {password}. Ctrl-C ends the demo."
        _console.print(invitation, style="bold", soft_wrap=True)
        bens = [Visit("Ben comes.", piece, name="ben") for piece in np.array_split(own, 5)]
        await _visit_the_doors(verifier, [bens[0], *_visits(), *bens[1:]], _PAUSE_SECONDS)
        _console.print(invitation, style="bold", soft_wrap=True)
        await asyncio.Event().wait()


async def _visit_the_doors(
    verifier: Verifier, visits: Sequence[Visit] = (), pause_seconds: float = 0
) -> None:
    settings, patience = verifier.settings, _PATIENCE_SECONDS + pause_seconds * len(visits)
    async with asyncio.timeout(patience), Broker(settings.mqtt).connect() as client:
        leaves, ready = ("status", "prompt", "score", "decision"), set()
        await client.subscribe([(topic("+", leaf), 1) for leaf in leaves])
        async for message in client.messages:
            if msgspec.json.decode(message.payload, type=Status).state == "ready":
                ready.add(message.topic.value)
            if len(ready) == len(settings.doors):
                break
        for story, speech, door, name in visits or _visits():
            _console.print(f"\n{story}", style="bold")
            async with asyncio.TaskGroup() as tasks:
                speaking = tasks.create_task(play(client, settings, door, speech, name))
                await _show_attempt(client)
                speaking.cancel()
            await asyncio.sleep(pause_seconds)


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
