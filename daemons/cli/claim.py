"""`streamver claim`: start an attempt as a card reader would, and follow it to its decision."""

import asyncio
import uuid
from contextlib import suppress

import aiomqtt
import msgspec
import rich

from ...errors import StreamverError
from ...messages import Decision, Prompt
from ...names import check_topic_level, clean_name
from ...settings import Settings, topic
from ..mqtt.broker import Broker
from .watch import describe

_EXTRA_SECONDS = 15.0  # beyond `max_seconds`, for a spoken prompt and the daemon's own grace


def claim(settings: Settings, door: str, name: str) -> int:
    """Print the words to say, and the decision. Return 0 for an accept, else 1."""
    check_topic_level("door name", door)
    if settings.doors:
        settings.door(door)
    broker, seconds = Broker(settings.mqtt), settings.decision.max_seconds + _EXTRA_SECONDS
    try:
        decision = asyncio.run(asyncio.wait_for(_follow(broker, door, clean_name(name)), seconds))
    except aiomqtt.MqttError as error:
        raise StreamverError(broker.explain(error)) from error
    except TimeoutError as error:
        raise StreamverError(
            f"no decision came: no daemon serves {door!r}, or the broker's ACL must let "
            f"{broker.user} read {topic(door, 'decision')}"
        ) from error
    rich.print(describe(decision))
    return int(decision.decision != "accept")


async def _follow(broker: Broker, door: str, name: str) -> Decision:
    attempt = uuid.uuid4().hex
    async with broker.connect_strictly() as client:
        await client.subscribe([(topic(door, leaf), 1) for leaf in ("prompt", "decision")])
        payload = msgspec.json.encode({"speaker": name, "attempt": attempt})
        await client.publish(topic(door, "claim"), payload, qos=1)
        while True:
            message = await anext(client.messages)
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                if message.topic.value == topic(door, "decision"):
                    decision = msgspec.json.decode(message.payload, type=Decision)
                    if decision.attempt == attempt:
                        return decision
                    continue
                prompt = msgspec.json.decode(message.payload, type=Prompt)
                if prompt.attempt == attempt:
                    words = " ".join(prompt.words)
                    print(f"Say: {words}" if words else "Speak now.", flush=True)
