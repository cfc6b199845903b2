"""Proving the daemon's rights on the broker by using them.

An ACL withholds messages without a word, so only a message that comes back proves a right to read.
What is sent is never retained and opens nothing: it is empty, or a decision that says `undecided`.
"""

import asyncio
import uuid
from contextlib import suppress
from typing import NamedTuple

import aiomqtt
import msgspec
from msgspec.structs import replace

from ...messages import Decision, Update
from ...settings import Settings, topic
from ..mqtt import home_assistant
from ..mqtt.broker import Broker, MissingRightError
from ..mqtt.heartbeat import daemon_topic

_ECHO_SECONDS = 1.0


class _Probe(NamedTuple):
    topic: str
    must_read: bool
    payload: bytes = b""


async def missing_rights(broker: Broker, settings: Settings, manifest_topic: str) -> list[str]:
    """One line for each right that the daemon lacks, or that cannot be shown."""
    probes = [
        _Probe(daemon_topic(settings.daemon_id, "heartbeat"), True),
        _Probe(daemon_topic(settings.daemon_id, "availability"), False),
        _Probe(manifest_topic, True),
    ]
    for name, door in settings.doors.items():
        probes += [_Probe(topic(name, "claim"), True), _decision_probe(name)]
        probes += [_Probe(topic(name, leaf), False) for leaf in ("prompt", "score", "status")]
        if door.source == "mqtt":
            probes.append(_Probe(settings.audio_topic(name), True))
    if settings.daemon.home_assistant:
        # An empty message would remove a real door's entities. No door can have this name.
        probes += [_Probe(name, False) for name, _ in home_assistant.discovery(["_check"], "")]
    return [
        f"its ACL must let {broker.user} {right}" for right in (await _try(broker, probes)).values()
    ]


async def is_open_to_all(settings: Settings) -> bool:
    """Whether a client with no login may publish a decision."""
    nobody = replace(
        settings.mqtt,
        tls=settings.mqtt.uses_tls,
        username=None,
        password_file=None,
        cert_file=None,
        key_file=None,
    )
    probes = [_decision_probe(door) for door in settings.doors]
    try:
        return len(await _try(Broker(nobody), probes)) < len(probes)
    except aiomqtt.MqttError:
        return False


def _decision_probe(door: str) -> _Probe:
    refusal = Update(decision="undecided", reason="bad_claim")
    decision = Decision.of(refusal, f"check-{uuid.uuid4().hex}", door)
    return _Probe(topic(door, "decision"), False, msgspec.json.encode(decision))


async def _try(broker: Broker, probes: list[_Probe]) -> dict[str, str]:
    """By topic, the right that was not proven."""
    missing: dict[str, str] = {}
    awaited: dict[str, bytes] = {}
    async with broker.connect_strictly() as client:
        for name, must_read, payload in probes:
            await client.subscribe(name)
            try:
                await client.publish(name, payload, qos=1)
            except MissingRightError:
                why = f"read and write {name} (reading is tried by writing)"
                missing[name] = why if must_read else f"write {name}"
                continue
            if must_read or not client.hears_refusals:
                awaited[name] = payload
        with suppress(TimeoutError):
            async with asyncio.timeout(_ECHO_SECONDS):
                while awaited:
                    message = await anext(client.messages)
                    if awaited.get(message.topic.value) == message.payload:
                        del awaited[message.topic.value]
        right = "read" if client.hears_refusals else "read and write"
    return missing | {name: f"{right} {name}" for name in awaited}
