"""The speaker store: a private folder in which the recordings are the record.

    speakers/<key>.zip    record.json and one WAV per recording
    sites/<key>.zip       the same, for the other voices that calibrate a door
    cache/<key>.npz       what the current model makes of a record; safe to delete
    heard/<key>.*         fingerprints of what was said at the doors, against replay
    doors/<key>.json      a door's lockouts and usual level
    history.db            decisions and changes
    enrolling/<key>       locked while someone enrols at that door

A key is a hash of the name, so that no name can become a path. A file is an entry only under the
key of the name inside it.
"""

import errno
import fcntl
import hashlib
import math
import os
import re
import stat
import time
import uuid
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Annotated, Literal, NamedTuple, Self

import msgspec
from msgspec.structs import replace

from ..errors import StoreError, StreamverError, UnknownSpeakerError
from ..io.files import PARTIAL, adopt, replacing, sync_folder
from .history import History, Person

Shelf = Literal["speakers", "sites"]
Wav = bytes | Callable[[IO[bytes]], None]  # a file's content, or what writes it
Stamp = tuple[int, int, int, int]  # changes whenever a file does, even in place

VERSION = 1
SHELVES: tuple[Shelf, ...] = ("speakers", "sites")
_DERIVED = ("cache", "heard")
_FORMER_FILES = ("former.bits", "former.f32")
_KEYED = re.compile(r"([0-9a-f]{32})(\..+)")
_MAX_MEMBER_BYTES = 1 << 28  # a little over two hours


class Record(msgspec.Struct, frozen=True):
    """What is known about one speaker or site, besides the audio."""

    name: str
    recordings: Annotated[int, msgspec.Meta(ge=1)]
    speech_seconds: float
    revision: str  # changes with the recordings
    version: int = VERSION
    door: str | None = None  # through which all of it was recorded, if that is known
    time: float = 0.0  # of the enrolment; 0 in a record from before 0.4.0
    cards: tuple[str, ...] = ()  # numbers that stand for the name in a claim

    @classmethod
    def new(
        cls,
        name: str,
        recordings: int,
        speech_seconds: float,
        door: str | None = None,
        cards: tuple[str, ...] = (),
    ) -> Self:
        """A record with a revision of its own."""
        seconds, revision = round(speech_seconds, 2), uuid.uuid4().hex
        return cls(name, recordings, seconds, revision, VERSION, door, time.time(), cards)


class Former(NamedTuple):
    """What is left of the recordings that an entry's replaced, against replay."""

    fingerprint: bytes = b""
    landmarks: bytes = b""


class Entry(NamedTuple):
    """A record, its WAV files and the stamp of the very file that they are read from."""

    record: Record
    wavs: Iterator[bytes]
    stamp: Stamp
    former: Former


class Store:
    """Reads and writes one store. Reading never creates it."""

    def __init__(self, root: str | os.PathLike[str]) -> None:
        self.root = Path(root)
        self.history = History(self.root)

    def listing(self, shelf: Shelf = "speakers") -> tuple[dict[str, Stamp], list[str]]:
        """Each entry's stamp by key, and a complaint for each file that is no entry."""
        stamps, strays = {}, []
        for file in self.files(shelf):
            named = _KEYED.fullmatch(file)
            if named and named[2] == ".zip" and (stamp := self.stamp(named[1], shelf)):
                stamps[named[1]] = stamp
            elif not file.endswith(PARTIAL):
                strays.append(f"{shelf}/{ascii(file)[1:-1]} is no entry, and is ignored; delete it")
        return stamps, strays

    def version(self) -> object:
        """Something that compares equal until a speaker comes, goes or is replaced."""
        with self._reporting("read"):
            try:
                changed = os.stat(f"{self.root}/speakers").st_mtime_ns
            except FileNotFoundError:
                return None
        # File times are coarse: a second change could still get the same one.
        return changed if abs(time.time_ns() - changed) > 50_000_000 else object()

    def stamp(self, key: str, shelf: Shelf = "speakers") -> Stamp | None:
        """One entry's stamp, or None if it does not exist."""
        with self._reporting("read"):
            try:
                status = os.stat(f"{self.root}/{shelf}/{key}.zip")
            except OSError as error:
                if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                    return None
                raise
        return _stamp(status) if stat.S_ISREG(status.st_mode) else None

    def survey(
        self, shelf: Shelf = "speakers", deep: bool = False
    ) -> tuple[list[Record], list[str]]:
        """The sound records by name, and what is wrong with all other files.

        A `deep` survey checks the recordings too.
        """
        (stamps, problems), records = self.listing(shelf), []
        for key in stamps:
            try:
                with self.open(key, shelf) as entry:
                    for _ in entry.wavs if deep else ():
                        pass
                records.append(entry.record)
            except StoreError as error:
                problems.append(str(error))
        return sorted(records, key=lambda record: record.name), problems

    @contextmanager
    def open(self, key: str, shelf: Shelf = "speakers") -> Iterator[Entry]:
        """Yield an entry. If it is damaged or changes meanwhile, raise StoreError."""
        path = f"{self.root}/{shelf}/{key}.zip"

        def read(member: str) -> bytes:
            with _blaming(path):
                if content.getinfo(member).file_size > _MAX_MEMBER_BYTES:
                    raise ValueError(f"{member} is too large")
                return content.read(member)

        with _blaming(path):
            file = open(path, "rb")  # noqa: SIM115
        with file:
            stamp = _stamp(os.fstat(file.fileno()))
            with _blaming(path):
                content = zipfile.ZipFile(file)
                record = msgspec.json.decode(read("record.json"), type=Record)
            if record.version != VERSION:
                raise StoreError(f"{path} has format {record.version}; upgrade streamver")
            if key_of(record.name, shelf) != key:
                raise StoreError(f"{path} is a misplaced copy of {record.name!r}; delete it")
            record = replace(record, time=record.time or stamp[2] / 1e9)
            former = Former(*(read(n) if n in content.namelist() else b"" for n in _FORMER_FILES))
            yield Entry(record, (read(f"{n}.wav") for n in range(record.recordings)), stamp, former)
            if _stamp(os.fstat(file.fileno()))[:3] != stamp[:3]:
                raise StoreError(f"{path} is still being written")

    def write(
        self,
        record: Record,
        wavs: Iterable[Wav],
        shelf: Shelf = "speakers",
        former: Iterable[bytes] = (),
    ) -> None:
        """Store an entry, in place of any of that name. Call it while `locked`."""
        path = self.root / shelf / f"{key_of(record.name, shelf)}.zip"
        with replacing(path) as file, zipfile.ZipFile(file, "w") as entry:
            entry.writestr("record.json", msgspec.json.encode(record))
            for n, wav in enumerate(wavs):
                with entry.open(f"{n}.wav", "w") as member:
                    wav(member) if callable(wav) else member.write(wav)
            for name, content in zip(_FORMER_FILES, former, strict=False):
                if content:
                    entry.writestr(name, content)

    def remove(self, name: str, shelf: Shelf = "speakers") -> None:
        """Delete an entry and everything that was made from it."""
        key = key_of(name, shelf)
        if self.stamp(key, shelf) is None:
            self.tidy()  # after a removal that was killed half way
            self._strike_from_history(name)
            raise UnknownSpeakerError(f"nobody called {name!r} is enrolled in {self.root}")
        with self.locked():
            (self.root / shelf / f"{key}.zip").unlink(missing_ok=True)
            sync_folder(self.root / shelf)
            self.delete_leftovers()
        self._strike_from_history(name)

    def tidy(self, keys: Collection[str] | None = None) -> None:
        """Delete the leftovers of `keys`, or all, unless the store is read-only or in use."""
        with suppress(StoreError):
            if self._leftovers(keys):
                with self.locked(0):
                    self.delete_leftovers(keys)

    def delete_leftovers(self, keys: Collection[str] | None = None) -> None:
        """Delete what a killed writer left, and all that has no entry. Call it while `locked`."""
        for path in self._leftovers(keys):
            path.unlink(missing_ok=True)

    def update_history(self, records: Iterable[Record] = ()) -> None:
        """Note those of `records` that are new, and take out the names of all who are gone."""
        people = {own.name: Person(own.revision, own.time, own.door) for own in records}
        files = set(self.files("speakers"))
        self.history.follow(
            people, lambda name: f"{key_of(name)}.zip" in files or bool(self.stamp(key_of(name)))
        )

    def cache_path(self, key: str) -> Path:
        """Where an entry's profile is cached. Write it while `locked`."""
        return self.root / "cache" / f"{key}.npz"

    def files(self, folder: str) -> list[str]:
        """The names in one of the store's folders."""
        with self._reporting("read"):
            try:
                return sorted(os.listdir(f"{self.root}/{folder}"))
            except FileNotFoundError:
                return []

    @contextmanager
    def locked(self, seconds: float = math.inf) -> Iterator[None]:
        """Create the store if need be, and be its only writer. Wait `seconds` for any other."""
        with self._reporting("write to"):
            self.root.mkdir(0o700, parents=True, exist_ok=True)
            if not any(self.root.iterdir()):  # made for us, by someone with a looser umask
                self.root.chmod(0o700)
            with _flock(self.root, fcntl.LOCK_EX, seconds):
                for name in (*SHELVES, *_DERIVED, "doors", "enrolling"):
                    (self.root / name).mkdir(0o700, exist_ok=True)
                    adopt(self.root / name)
                yield

    @contextmanager
    def enrolling_at(self, door: str) -> Iterator[None]:
        """Keep a door shut. The lock goes when this process does, however it ends."""
        path = self.root / "enrolling" / key_of(door)
        with self.locked():
            path.touch(0o600)
            adopt(path)
        with _flock(path, fcntl.LOCK_EX):
            yield

    def enrolling(self, doors: Collection[str]) -> frozenset[str]:
        """Those of `doors` at which some process is inside `enrolling_at`."""
        keys, busy = set(self.files("enrolling")), set()
        for door in (door for door in doors if keys and key_of(door) in keys):
            with self._reporting("read"):
                try:
                    with _flock(self.root / "enrolling" / key_of(door), fcntl.LOCK_SH, 0):
                        pass
                except BlockingIOError:
                    busy.add(door)
        return frozenset(busy)

    def _strike_from_history(self, name: str) -> None:
        try:
            self.update_history()
        except StoreError as error:
            raise StoreError(
                f"{name!r} is removed, but may still be in the history: {error}"
            ) from error

    def _leftovers(self, keys: Collection[str] | None) -> list[Path]:
        files = {folder: self.files(folder) for folder in (*_DERIVED, *SHELVES)}
        entries = {file for shelf in SHELVES for file in files[shelf]}
        return [
            self.root / folder / file
            for folder, own in files.items()
            for file in own
            if (named := _KEYED.fullmatch(file))
            and (keys is None or named[1] in keys)
            and (
                file.endswith(PARTIAL) or (folder in _DERIVED and f"{named[1]}.zip" not in entries)
            )
        ]

    @contextmanager
    def _reporting(self, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = "another program is writing to it" * isinstance(error, BlockingIOError)
            hint = "; run this as its owner or with sudo" * isinstance(error, PermissionError)
            message = f"cannot {verb} the store {self.root}: {cause or error.strerror}{hint}"
            raise StoreError(message) from error


def key_of(name: str, shelf: Shelf = "speakers") -> str:
    """The file name of an entry."""
    return hashlib.sha256(f"{shelf}/{name}".encode()).hexdigest()[:32]


def _stamp(status: os.stat_result) -> Stamp:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@contextmanager
def _flock(path: Path, operation: int, seconds: float = math.inf) -> Iterator[None]:
    descriptor, deadline = os.open(path, os.O_RDONLY), time.monotonic() + seconds
    try:
        while True:
            try:
                fcntl.flock(descriptor, operation | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise
                time.sleep(0.01)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def _blaming(path: str) -> Iterator[None]:
    try:
        yield
    except StreamverError:
        raise
    except PermissionError as error:
        raise StoreError(f"cannot read {path}; give it the store's owner") from error
    except Exception as error:  # zipfile raises a dozen kinds for a damaged file
        raise StoreError(f"{path} is damaged ({error}); restore it or delete it") from error
