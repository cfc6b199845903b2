"""`streamverd --check`: try each thing that the daemon needs, and say what to mend."""

import asyncio
import re
import stat
from collections.abc import Awaitable
from contextlib import aclosing
from pathlib import Path

import aiomqtt

from ...errors import StreamverError
from ...names import clean_name
from ...settings import Settings, load_settings
from ...speakers.history import Filter
from ...speakers.store import Store
from ..audio.loudspeaker import say
from ..audio.sources import Source
from ..door.guards import Guards
from ..loading import Setup
from ..mqtt.announcements import manifest_topic
from ..mqtt.broker import Broker
from ..mqtt.home_assistant import STATUS_TOPIC
from .rights import is_open_to_all, missing_rights

_LISTEN_SECONDS = 1.0


async def check(config: Path) -> int:
    """Print one line per check; return the exit status."""
    settings = load_settings(config)
    print(f"ok    settings: {config}")
    passed = [
        await _report("model", asyncio.to_thread(_model, config)),
        await _report("store", asyncio.to_thread(_store, settings)),
        await _report("broker", _broker(settings, config)),
    ]
    for name, door in settings.doors.items():
        if door.source != "mqtt":
            source = Source(door, settings.audio.block_ms)
            passed.append(await _report(f"door {name}", _source(source, config)))
        if door.own_loudspeaker is not None:
            passed.append(await _report(f"door {name}", _loudspeaker(door.own_loudspeaker)))
    return 0 if all(passed) else 2


async def _report(what: str, trial: Awaitable[str]) -> bool:
    try:
        print(f"ok    {what}: {await trial}")
    except StreamverError as error:
        print(f"FAIL  {what}: {error}")
        return False
    return True


def _model(config: Path) -> str:
    verifier = Setup.load(config).verifier
    stage = ", with a second stage" * bool(verifier.engine.second_stage)
    return "\n      ".join([f"calibrated for these settings{stage}", *verifier.advice()])


def _store(settings: Settings) -> str:
    store = Store(settings.store)
    records, problems = store.survey(deep=True)
    problems += store.survey("sites", deep=True)[1]
    (guards := Guards(store)).load(settings.doors, 0)
    problems += [*guards.tapes.follow(store.listing()[0]).values(), *guards.damaged.values()]
    try:
        store.history.events(Filter(), limit=1)
    except StreamverError as error:
        problems.append(str(error))
    if problems:
        raise StreamverError("\n      ".join([f"{len(records)} enrolled, but:", *problems]))
    names = {record.name for record in records}
    listed = {clean_name(name) for door in settings.doors.values() for name in door.speakers or ()}
    missing = "".join(
        f"; {name!r} is allowed at a door but not enrolled" for name in sorted(listed - names)
    )
    return f"{len(names)} enrolled in {settings.store}{missing}"


async def _broker(settings: Settings, config: Path) -> str:
    broker, login = Broker(settings.mqtt), settings.mqtt
    try:
        faults = await missing_rights(broker, settings, manifest_topic(config))
    except aiomqtt.MqttError as error:
        raise StreamverError(broker.explain(error)) from error
    notes = [f"{broker.host}:{broker.port}, {'with' if login.uses_tls else 'no'} TLS"]
    if await is_open_to_all(settings):
        # Settings with no login are complete, so they only earn a warning.
        (faults if login.username else notes).append(
            "anyone who can reach this broker can publish an accept, with no password"
        )
    if faults:
        raise StreamverError("\n      ".join(faults))
    if settings.daemon.home_assistant:
        notes.append(f"not tried: reading {STATUS_TOPIC}, which only Home Assistant writes")
    return "\n      ".join(notes)


async def _source(source: Source, config: Path) -> str:
    seconds, flat = 0.0, True
    async with aclosing(source.packets()) as packets:
        while seconds < _LISTEN_SECONDS:
            packet = await anext(packets)
            seconds, flat = seconds + packet.seconds, flat and packet.is_flat
    text = f"the {source.door.source} records at {packet.rate} Hz"
    text += ", but only silence: is it muted?" * flat
    if re.search("[@?]", source.door.url or "") and config.stat().st_mode & stat.S_IROTH:
        text += "\n      every user can read any password in its `url`; use `url_file`"
    return text


async def _loudspeaker(device: str) -> str:
    await say(device, ["yes"])
    return 'the loudspeaker has said "yes"'
