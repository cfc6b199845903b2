"""Requests to end a lockout. They are files in the store, so no MQTT message can make one."""

import time
import uuid
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import msgspec

from ...errors import SettingsError, StoreError, StreamverError
from ...io.files import replacing
from ...settings import Settings
from ...speakers.history import Event
from ...speakers.people import enrolled
from ...speakers.store import Store, key_of

_SUFFIX = ".unlock"
_PATIENCE_SECONDS = 2.0


class Unlock(msgspec.Struct, frozen=True):
    """What one door is to forget."""

    key: str | None = None  # whose failures; None: everyone's
    relearn_at: float = 0.0  # if set, its usual level up to this time too


def unlock(settings: Settings, name: str | None, door: str | None, relearn: bool = False) -> bool:
    """Ask one door or all to forget failures; return whether a running daemon has done so."""
    if door is None and (name is None or relearn):
        raise StreamverError(
            "--relearn needs --door DOOR" if name else "give a NAME, or --door DOOR"
        )
    if door is not None:
        settings.door(door)
    if not (doors := [door] if door else list(settings.doors)):
        raise SettingsError("the settings have no door; give the daemon's with --config")
    store = Store(settings.store)
    name = None if name is None else enrolled(store, name)
    request = Unlock(key_of(name) if name else None, time.time() * relearn)
    paths = [store.root / "doors" / f"{key_of(own)}.{uuid.uuid4().hex}{_SUFFIX}" for own in doors]
    with store.locked():
        for path in paths:
            with replacing(path) as file:
                file.write(msgspec.json.encode(request))
    with suppress(StoreError):
        store.history.add([Event(time.time(), "unlocked", door, name)])
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while (is_waiting := any(map(Path.exists, paths))) and time.monotonic() < deadline:
        time.sleep(0.02)
    return not is_waiting


def take(store: Store, doors: Collection[str]) -> list[tuple[str, Unlock]]:
    """The requests for `doors`. Only one that could be deleted counts, so each counts once."""
    files = [file for file in store.files("doors") if file.endswith(_SUFFIX)]
    requests, by_key = [], {key_of(door): door for door in doors} if files else {}
    for file in files:
        if door := by_key.get(file.partition(".")[0]):
            with suppress(OSError, UnicodeDecodeError, msgspec.DecodeError):
                content = (path := store.root / "doors" / file).read_bytes()
                path.unlink()
                requests.append((door, msgspec.json.decode(content, type=Unlock)))
    return requests
