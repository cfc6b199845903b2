"""Clearing the retained messages of doors that have left the settings.

The broker itself keeps the list of what a daemon has announced, so that this also works for a door
that left while the daemon was down.
"""

import socket
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from ...errors import SettingsError
from ...names import check_topic_level
from ...settings import topic
from . import home_assistant
from .heartbeat import daemon_topic

Manifest = Mapping[str, bool]  # by door, whether Home Assistant was told of it


def manifest_topic(config: Path) -> str:
    """Named for the host and the settings file, since a daemon's id may change with its doors."""
    place = f"{socket.gethostname()}:{config.absolute()}".encode(errors="replace")
    return daemon_topic(f"{zlib.crc32(place):08x}", "doors")


class Announcements:
    """One connection's knowledge of what stands on the broker."""

    def __init__(self, manifest_topic: str) -> None:
        self.topic = manifest_topic
        self._standing: dict[str, bool] = {}
        self._published: Manifest | None = None

    def hear(self, payload: bytes) -> None:
        """Take in the manifest that an earlier connection left."""
        with suppress(msgspec.DecodeError, UnicodeDecodeError, SettingsError):
            manifest = msgspec.json.decode(payload, type=dict[str, bool])
            for door in manifest:
                check_topic_level("door name", door)
            self.note(manifest)

    def note(self, manifest: Manifest) -> None:
        """These doors are being announced, or have been."""
        for door, discovered in manifest.items():
            self._standing[door] = discovered or self._standing.get(door, False)

    def corrections(
        self, manifest: Manifest, elsewhere: Collection[str]
    ) -> Iterator[tuple[str, bytes]]:
        """Yield the messages to retain, so that `manifest` is all that stands.

        Doors that have moved `elsewhere` are now another daemon's to announce.
        """
        if self._standing == self._published == manifest:
            return
        for door, discovered in self._standing.items():
            if door not in elsewhere:
                if door not in manifest:
                    yield topic(door, "status"), b""
                if discovered and not manifest.get(door):
                    yield from ((name, b"") for name, _ in home_assistant.discovery([door], ""))
        self._standing, self._published = dict(manifest), manifest
        yield self.topic, msgspec.json.encode(manifest)
