"""Looking after those who are enrolled, without loading a model."""

import zipfile
from collections.abc import Iterable, Mapping
from typing import IO

import msgspec
from msgspec.structs import replace

from ..errors import StoreError, UnknownSpeakerError
from ..names import clean_name
from ..settings import MIN_VOICES, Settings
from .history import Filter
from .store import Record, Stamp, Store, key_of

MAX_CARDS = 20
_MAX_PEERS = 20


def peer_keys(stamps: Mapping[str, Stamp]) -> list[str]:
    """The speakers who enrolled last: their audio is the most like the door's today."""
    return sorted(stamps, key=lambda key: (stamps[key][2], key))[-_MAX_PEERS:]


def lacks_voices(settings: Settings, door: str | None, peers: Iterable[Record]) -> bool:
    """Whether too few other voices are known at a door, so that its bound is stricter."""
    store, names = Store(settings.store), settings.site_names(door)
    has_site = any(store.stamp(key_of(name, "sites"), "sites") for name in names)
    return not has_site and (not door or sum(peer.door == door for peer in peers) <= MIN_VOICES)


def set_cards(store: Store, name: str, numbers: Iterable[str], known: Iterable[Record]) -> Record:
    """Give `name` these cards and no others. None may stand for anyone else who is `known`."""
    name, cards = enrolled(store, name), tuple(dict.fromkeys(map(_clean_card, numbers)))
    if len(cards) > MAX_CARDS:
        raise StoreError(f"one person may have {MAX_CARDS} cards at most")
    with store.locked():
        for other in known:
            if other.name != name and (taken := {other.name, *other.cards}.intersection(cards)):
                raise StoreError(f"{min(taken)!r} already stands for {other.name!r}")
        with store.open(key_of(name)) as entry:
            record = replace(entry.record, cards=cards)
            store.write(record, entry.wavs, former=entry.former)
    return record


def export(store: Store, name: str, file: IO[bytes]) -> None:
    """Write a zip of one person's record, recordings and history."""
    name = enrolled(store, name)
    (events,) = store.history.events(Filter(name), limit=-1)
    with store.open(key_of(name)) as entry, zipfile.ZipFile(file, "w") as archive:
        archive.writestr("record.json", msgspec.json.format(msgspec.json.encode(entry.record)))
        for number, wav in enumerate(entry.wavs, 1):
            archive.writestr(f"recording-{number}.wav", wav)
        archive.writestr("history.jsonl", b"".join(own.as_json() + b"\n" for own in events[::-1]))


def enrolled(store: Store, name: str) -> str:
    """The name as the store spells it; raise UnknownSpeakerError if it has no such entry."""
    if not store.stamp(key_of(name := clean_name(name))):
        raise UnknownSpeakerError(f"nobody called {name!r} is enrolled in {store.root}")
    return name


def _clean_card(number: str) -> str:
    try:
        return clean_name(number)
    except StoreError as error:
        raise StoreError(str(error).replace("a name", "a card's number")) from error
