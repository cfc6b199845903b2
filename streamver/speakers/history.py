"""The history: decisions and changes to the store, in SQLite. It holds no audio.

A name stands once, in `people`, so deleting that row takes it out of every event.
"""

import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import msgspec

from ..errors import StoreError
from ..io.files import adopt
from ..messages import AttemptId, Reason, Verdict

Change = Literal["enrolled", "removed", "unlocked"]

VERSION = 1
CHANGES: tuple[Change, ...] = get_args(Change)
REFUSALS: tuple[Reason, ...] = tuple(own for own in get_args(Reason) if own != "match")
_PRUNED_AT_ONCE = 5_000
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS people (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE NOT NULL, revision TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS events (
    id INTEGER PRIMARY KEY, time REAL NOT NULL, what TEXT NOT NULL, door TEXT, person INTEGER,
    details BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS by_time ON events (time);
CREATE INDEX IF NOT EXISTS by_what ON events (what, time);
CREATE INDEX IF NOT EXISTS by_door ON events (door, what, time);
CREATE INDEX IF NOT EXISTS by_person ON events (person, what, time);
PRAGMA user_version = {VERSION};
COMMIT;
"""


class Details(msgspec.Struct, frozen=True, omit_defaults=True):
    """What is kept of an attempt. Levels are in dB against full scale."""

    attempt: AttemptId | None = None
    decision: Verdict | None = None
    score: float | None = None
    evidence: float | None = None
    speech_seconds: float | None = None
    accept_above: float | None = None
    level_db: float | None = None
    noise_db: float | None = None
    trace: tuple[tuple[float, float], ...] = ()  # speech seconds, evidence


class Event(NamedTuple):
    """A decision, by its reason, or a change."""

    time: float
    what: Reason | Change
    door: str | None = None
    speaker: str | None = None
    details: Details = Details()
    is_removed: bool = False  # it was about someone who is no longer enrolled
    id: int = 0

    def as_json(self) -> bytes:
        """One line, with a decision's fields named as on MQTT."""
        kind = (
            {"event": self.what}
            if self.what in CHANGES
            else {"event": "decision", "reason": self.what}
        )
        fields = {"time": self.time, **kind, "door": self.door, "speaker": self.speaker}
        return msgspec.json.encode(fields | msgspec.to_builtins(self.details))


class Person(NamedTuple):
    """What the history follows of a store's entry."""

    revision: str
    time: float
    door: str | None


class Filter(NamedTuple):
    """Which events to show. Whatever is left out matches all."""

    speaker: str | None = None
    door: str | None = None
    what: tuple[str, ...] = ()
    before: float = float("inf")
    before_id: int = 0  # of events at that very time


class History:
    """Every method opens the file, waits for the disk, and raises StoreError if that fails."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "history.db"

    def create(self) -> None:
        """Only a daemon does this. Without the file, the other methods do nothing."""
        with self._reporting():
            os.close(os.open(self.path, os.O_CREAT | os.O_RDONLY, 0o600))
            adopt(self.path)

    def add(self, events: Iterable[Event]) -> None:
        """Keep events. A name that is not enrolled is not kept."""
        with self._open() as database:
            _insert(database, events)

    def follow(self, people: Mapping[str, Person], is_enrolled: Callable[[str], bool]) -> None:
        """Note which of `people` are new or changed, and which known names are gone."""
        with self._open() as database:
            database.execute("BEGIN IMMEDIATE")
            known = dict(database.execute("SELECT name, revision FROM people"))
            for name, person in people.items():
                if person.revision != known.get(name) and is_enrolled(name):
                    database.execute(
                        "INSERT INTO people (name, revision) VALUES (?1, ?2) "
                        "ON CONFLICT (name) DO UPDATE SET revision = ?2",
                        (name, person.revision),
                    )
                    _insert(database, [Event(person.time, "enrolled", person.door, name)])
            if gone := [name for name in known if not is_enrolled(name)]:
                _insert(database, (Event(time.time(), "removed", None, name) for name in gone))
                database.executemany("DELETE FROM people WHERE name = ?", zip(gone))
                database.commit()
                database.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # its old pages hold the name

    def prune(self, days: float) -> bool:
        """Delete some of what is older than `days`; return whether there is more."""
        with self._open() as database:
            old = "SELECT id FROM events WHERE time < ? LIMIT ?"
            values = time.time() - days * 86_400, _PRUNED_AT_ONCE
            deleted = database.execute(f"DELETE FROM events WHERE id IN ({old})", values)
            return deleted.rowcount == _PRUNED_AT_ONCE

    def events(self, *filters: Filter, limit: int) -> list[list[Event]]:
        """The latest events for each filter, newest first."""
        with self._open() as database:
            return [_select(database, own, limit) for own in filters]

    def event(self, number: int) -> Event | None:
        """The event with this id."""
        with self._open() as database:
            return next(iter(_events(database, "?", [min(number, 2**62)])), None)

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        with self._reporting():
            name = self.path if self.path.exists() else ":memory:"
            with closing(sqlite3.connect(name)) as database, database:
                version = database.execute("PRAGMA user_version").fetchone()[0]
                if version > VERSION:
                    raise StoreError(f"{self.path} has format {version}; upgrade streamver")
                if not version:
                    database.executescript(f"PRAGMA journal_mode = WAL; {_SCHEMA}")
                database.executescript("PRAGMA secure_delete = ON; PRAGMA synchronous = NORMAL")
                yield database

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            raise StoreError(f"cannot use the history {self.path}: {error}") from error
        except (sqlite3.Error, msgspec.DecodeError) as error:
            raise StoreError(
                f"{self.path} is damaged ({error}); restore it or delete it"
            ) from error


def _insert(database: sqlite3.Connection, events: Iterable[Event]) -> None:
    database.executemany(
        "INSERT INTO events (time, what, door, person, details) "
        "VALUES (?, ?, ?, (SELECT id FROM people WHERE name = ?), ?)",
        ((*event[:4], msgspec.msgpack.encode(event.details)) for event in events),
    )


def _select(database: sqlite3.Connection, wanted: Filter, limit: int) -> list[Event]:
    """Each index has `what` before the time, so no filter reads more than `limit` of each kind."""
    kinds = wanted.what or ("match", *REFUSALS, *CHANGES)
    index = "by_person" if wanted.speaker else "by_door" if wanted.door else "by_what"
    conditions = [f"what IN ({', '.join('?' * len(kinds))})", "(time, id) < (?, ?)"]
    values: list[object] = [*kinds, wanted.before, wanted.before_id]
    if wanted.speaker:
        conditions.append("person = (SELECT id FROM people WHERE name = ?)")
        values.append(wanted.speaker)
    if wanted.door:
        conditions.append("door = ?")
        values.append(wanted.door)
    ids = (
        f"SELECT id FROM events INDEXED BY {index} WHERE {' AND '.join(conditions)} "
        "ORDER BY time DESC, id DESC LIMIT ?"
    )
    return _events(database, ids, [*values, limit])


def _events(database: sqlite3.Connection, ids: str, values: list[object]) -> list[Event]:
    rows = database.execute(
        "SELECT time, what, door, name, details, person IS NOT NULL AND name IS NULL, events.id "
        f"FROM events LEFT JOIN people ON people.id = person WHERE events.id IN ({ids}) "
        "ORDER BY time DESC, events.id DESC",
        values,
    )
    decode = msgspec.msgpack.Decoder(Details).decode
    return [Event._make((*row[:4], decode(row[4]), bool(row[5]), row[6])) for row in rows]
