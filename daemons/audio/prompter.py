"""A sender's loudspeaker: it says each prompt, and the microphone is not sent meanwhile."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

import aiomqtt
import msgspec
from msgspec.structs import replace

from ...errors import StreamverError
from ...messages import Prompt
from ...settings import topic
from ..door.packets import Packet
from .loudspeaker import say

_MAX_WORDS = 10

log = logging.getLogger(__name__)


class Prompter:
    """With no `device`, it does nothing."""

    def __init__(self, door: str, device: str | None) -> None:
        self._topic, self._device, self._n_dropped = topic(door, "prompt"), device, 0
        self._saying: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def following(self, client: aiomqtt.Client) -> AsyncIterator[None]:
        """Say the prompts that come on this connection."""
        if self._device is not None:
            await client.subscribe(self._topic, 1)
        following = asyncio.create_task(self._follow(client), name="prompts")
        try:
            yield
        finally:
            following.cancel()

    def passed(self, packet: Packet) -> Packet | None:
        """None while it speaks. The rest are numbered on, so that none counts as lost."""
        if self._saying and not self._saying.done():
            self._n_dropped += 1
            return None
        return replace(packet, seq=(packet.seq or 0) - self._n_dropped)

    async def _follow(self, client: aiomqtt.Client) -> None:
        with suppress(aiomqtt.MqttError):  # the sender notices a lost link by itself
            async for message in client.messages:
                with suppress(msgspec.DecodeError, UnicodeDecodeError):
                    words = msgspec.json.decode(message.payload, type=Prompt).words
                    if words and not message.retain:
                        if self._saying:
                            self._saying.cancel()
                        self._saying = asyncio.create_task(self._say(words[:_MAX_WORDS]))

    async def _say(self, words: Sequence[str]) -> None:
        try:
            await say(self._device or "", words)
        except StreamverError as error:
            log.warning("%s", error)
