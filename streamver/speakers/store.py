"""The speaker store: a private folder in which the recordings are the record.

    speakers/<key>.zip    record.json and one WAV per recording
    sites/<key>.zip       the same, for the other voices that calibrate a door
    cache/<key>.npz       what the current model makes of a record; safe to delete
    heard/<key>.f32       landmarks of accepted audio, against replay
    enrolling/<key>       locked while someone enrols at that door

A key is a hash of the name, so that no name can become a path.
"""

import fcntl
import hashlib
import os
import time
import uuid
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Literal, Self

import msgspec

from ..errors import StoreError, UnknownSpeakerError
from ..io.files import PARTIAL, adopt, replacing, sync_folder

Shelf = Literal["speakers", "sites"]

Stamp = tuple[int, int]

VERSION = 1


class Record(msgspec.Struct, frozen=True):
    """What is known about one speaker or site, besides the audio."""

    name: str
    recordings: int
    speech_seconds: float
    revision: str  # changes with every write
    version: int = VERSION

    @classmethod
    def new(cls, name: str, recordings: int, speech_seconds: float) -> Self:
        """A record with a revision of its own."""
        return cls(name, recordings, round(speech_seconds, 2), uuid.uuid4().hex)


class Store:
    """Reads and writes one store. Reading never creates it."""

    def __init__(self, root: str | os.PathLike[str]) -> None:
        self.root = Path(root)

    def stamps(self) -> dict[str, Stamp]:
        """Each speaker's key, with a stamp that changes when the entry does."""
        with self._reporting("read"):
            files = os.listdir(self.root / "speakers") if self.version() else []
        keys = sorted(file.removesuffix(".zip") for file in files if file.endswith(".zip"))
        return {key: stamp for key in keys if (stamp := self.stamp(key))}

    def version(self) -> object:
        """Something that compares equal for as long as no speaker comes, goes or changes."""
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
            except FileNotFoundError:
                return None
        return status.st_ino, status.st_mtime_ns

    def records(self) -> list[Record]:
        """All speakers, by name."""
        return sorted(map(self.record, self.stamps()), key=lambda record: record.name)

    def record(self, key: str, shelf: Shelf = "speakers") -> Record:
        """One entry's record."""
        with self.open(key, shelf) as (record, _):
            return record

    @contextmanager
    def open(
        self, key: str, shelf: Shelf = "speakers"
    ) -> Iterator[tuple[Record, Iterator[IO[bytes]]]]:
        """Yield an entry's record and its WAV files, all from the same revision."""
        path = self.root / shelf / f"{key}.zip"
        try:
            with self._reporting("read"), zipfile.ZipFile(path) as entry:
                record = msgspec.json.decode(entry.read("record.json"), type=Record)
                if record.version != VERSION:
                    raise StoreError(f"{path} has format {record.version}; upgrade streamver")
                yield record, (entry.open(f"{n}.wav") for n in range(record.recordings))
        except (zipfile.BadZipFile, KeyError, msgspec.DecodeError) as error:
            raise StoreError(f"{path} is damaged ({error}); restore it or delete it") from error

    def write(self, record: Record, wavs: Iterable[bytes], shelf: Shelf = "speakers") -> None:
        """Store an entry, in place of any of that name. Call it while `locked`."""
        path = self.root / shelf / f"{key_of(record.name, shelf)}.zip"
        with replacing(path) as file, zipfile.ZipFile(file, "w") as entry:
            entry.writestr("record.json", msgspec.json.encode(record))
            for n, wav in enumerate(wavs):
                entry.writestr(f"{n}.wav", wav)

    def remove(self, name: str, shelf: Shelf = "speakers") -> None:
        """Delete an entry and everything that was made from it."""
        key = key_of(name, shelf)
        if self.stamp(key, shelf) is None:
            raise UnknownSpeakerError(f"nobody called {name!r} is enrolled in {self.root}")
        with self.locked():
            (self.root / shelf / f"{key}.zip").unlink(missing_ok=True)
            self.cache_path(key).unlink(missing_ok=True)
            self.heard_path(key).unlink(missing_ok=True)
            sync_folder(self.root / shelf)

    def cache_path(self, key: str) -> Path:
        """Where an entry's model is cached. Write it while `locked`."""
        return self.root / "cache" / f"{key}.npz"

    def heard_path(self, key: str) -> Path:
        """Where the daemon keeps what it knows of a speaker's visits. Write it while `locked`."""
        return self.root / "heard" / f"{key}.f32"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Create the store if need be, and be its only writer."""
        with self._reporting("write to"):
            self.root.mkdir(0o700, parents=True, exist_ok=True)
            if not any(self.root.iterdir()):  # made for us, by someone with a looser umask
                self.root.chmod(0o700)
            with self._flock(self.root, fcntl.LOCK_EX):
                for name in ("speakers", "sites", "cache", "heard", "enrolling"):
                    folder = self.root / name
                    folder.mkdir(0o700, exist_ok=True)
                    adopt(folder)
                    for orphan in folder.glob(f"*{PARTIAL}"):  # left by a killed writer
                        orphan.unlink()
                yield

    @contextmanager
    def enrolling_at(self, door: str) -> Iterator[None]:
        """Keep a door shut. The lock goes when this process does, however it ends."""
        path = self.root / "enrolling" / key_of(door)
        with self.locked():
            path.touch(0o600)
            adopt(path)
        with self._flock(path, fcntl.LOCK_EX):
            yield

    def is_enrolling_at(self, door: str) -> bool:
        """Whether some process is inside `enrolling_at`."""
        path = f"{self.root}/enrolling/{key_of(door)}"
        with self._reporting("read"):
            try:
                with self._flock(path, fcntl.LOCK_SH | fcntl.LOCK_NB):
                    return False
            except FileNotFoundError:
                return False
            except BlockingIOError:
                return True

    @contextmanager
    def _flock(self, path: Path | str, operation: int) -> Iterator[None]:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, operation)
            yield
        finally:
            os.close(descriptor)

    @contextmanager
    def _reporting(self, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            hint = "; run this as its owner or with sudo" * isinstance(error, PermissionError)
            message = f"cannot {verb} the store {self.root}: {error.strerror}{hint}"
            raise StoreError(message) from error


def key_of(name: str, shelf: Shelf = "speakers") -> str:
    """The file name of an entry."""
    return hashlib.sha256(f"{shelf}/{name}".encode()).hexdigest()[:32]
