"""What the console shows: the settings, the store and the doors, each as it is now."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress

import aiomqtt
from flask import current_app

from ...errors import StoreError, StreamverError
from ...settings import Settings
from ...speakers.people import peer_keys
from ...speakers.store import Record, Stamp, Store
from ..mqtt.board import TOPICS, Board
from ..mqtt.broker import RETRY_SECONDS, Broker, until_lost
from .tasks import Tasks


class Site:
    """Any thread may use it."""

    def __init__(self, load_settings: Callable[[], Settings]) -> None:
        self._load_settings, self.settings = load_settings, load_settings()
        self.board, self.tasks = Board(), Tasks()
        self.settings_trouble = self.broker_trouble = ""
        self._records: dict[str, tuple[Stamp, Record]] = {}

    @property
    def store(self) -> Store:
        """The daemon's."""
        return Store(self.settings.store)

    def reload(self) -> None:
        """Follow the settings file. A faulty one leaves the old settings in force."""
        try:
            self.settings, self.settings_trouble = self._load_settings(), ""
        except StreamverError as error:
            self.settings_trouble = str(error)

    def records(self) -> dict[str, Record]:
        """Everyone, by key. A file is read again only when it has changed."""
        store, old, records = self.store, self._records, {}
        for key, stamp in store.listing()[0].items():
            if key in old and old[key][0] == stamp:
                records[key] = old[key]
                continue
            with suppress(StoreError), store.open(key) as entry:  # the doors report damage
                records[key] = entry.stamp, entry.record
        self._records = records
        return {key: record for key, (_, record) in records.items()}

    def peers(self) -> list[Record]:
        """Those who normalise the others' scores."""
        self.records()
        known = self._records
        return [known[key][1] for key in peer_keys({k: own[0] for k, own in known.items()})]

    def follow_doors(self) -> None:
        """Keep `board` up to date, from a thread."""
        threading.Thread(target=asyncio.run, args=[self._follow()], daemon=True).start()

    async def _follow(self) -> None:
        while True:
            try:
                broker = Broker(self.settings.mqtt)
                async with broker.connect(self.board.hear) as client:
                    await client.subscribe(TOPICS)
                    self.broker_trouble = ""
                    await until_lost(client)
            except aiomqtt.MqttError as error:
                self.broker_trouble = broker.explain(error)
            except StreamverError as error:
                self.broker_trouble = str(error)
            await asyncio.sleep(2 * RETRY_SECONDS)


def site() -> Site:
    """The one that this request is about."""
    own: Site = current_app.extensions["site"]
    return own
