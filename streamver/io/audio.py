"""Audio files in, as 16-bit mono."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
import soundfile
from numpy.typing import ArrayLike

from ..dsp.arrays import Floats, Pcm
from ..dsp.pcm import Resampler, as_pcm, check_rate
from ..errors import AudioError

RATE = 16_000  # at which recordings are kept; no front end uses more
MAX_RECORDING_SECONDS = 2 * 3600
_BLOCK = 1 << 16
_FLOATS = ("FLOAT", "DOUBLE")
_SUFFIXES = {".opus", ".oga", ".sph", ".aif"} | {
    f".{name.lower()}" for name in soundfile.available_formats() if name != "RAW"
}

Source = str | os.PathLike[str] | IO[bytes]


def read_file(source: Source) -> Pcm:
    """Return a whole file's audio at RATE."""
    with _opened(source) as file:
        return gather(resampled(_blocks(file), file.samplerate, RATE))


def read_start(source: Source, seconds: float) -> tuple[Pcm, int]:
    """Return no more than the first `seconds` of a file, and its own rate."""
    with _opened(source) as file:
        start = file.read(int(seconds * file.samplerate), "float32")
        return as_pcm(start / _full_scale(file, [start])), file.samplerate


def audio_files(folder: Path) -> tuple[Path, ...]:
    """The audio at any depth under `folder`; notes and hidden files are not."""
    paths = (path for path in folder.absolute().rglob("*") if not path.name.startswith("."))
    return tuple(sorted(path for path in paths if path.suffix.lower() in _SUFFIXES))


def convert(samples: ArrayLike, source_rate: int, rate: int = RATE) -> Pcm:
    """Return a caller's samples as one recording at `rate`."""
    array = np.atleast_1d(samples)
    blocks = np.array_split(array, 1 + len(array) // _BLOCK)
    return gather(resampled(map(as_pcm, blocks), source_rate, rate))


def resampled(blocks: Iterable[Pcm], source_rate: int, rate: int = RATE) -> Iterator[Pcm]:
    """Yield `blocks` at another rate."""
    resampler = Resampler(source_rate, rate)
    yield from map(resampler.push, blocks)
    yield resampler.push(np.empty(0, np.int16), last=True)


def gather(blocks: Iterable[Pcm]) -> Pcm:
    """Join `blocks` into one recording."""
    joined = bytearray()
    for block in blocks:
        joined += block.tobytes()
        if len(joined) > 2 * RATE * MAX_RECORDING_SECONDS:
            raise AudioError(f"a recording may last {MAX_RECORDING_SECONDS // 3600} hours at most")
    return np.frombuffer(joined, np.int16)


@contextmanager
def _opened(source: Source) -> Iterator[soundfile.SoundFile]:
    try:
        if isinstance(source, str | os.PathLike):
            os.close(os.open(source, os.O_RDONLY))  # libsndfile would only say "System error"
        with soundfile.SoundFile(source) as file:
            check_rate(file.samplerate)
            yield file
    except OSError as error:
        raise AudioError(f"cannot read {source}: {error.strerror}") from error
    except soundfile.LibsndfileError as error:
        raise AudioError(
            f"cannot read {source} as audio: {error.error_string} "
            "(WAV, FLAC, Ogg and MP3 work; AAC does not)"
        ) from error
    except (AudioError, TypeError) as error:  # TypeError: a .raw file, which states no rate
        raise AudioError(f"cannot use {source}: {error}") from error


def _blocks(file: soundfile.SoundFile) -> Iterator[Pcm]:
    def floats() -> Iterator[Floats]:
        # Until a read comes back empty, because a cut-off file's header overstates its length.
        while len(block := file.read(_BLOCK, "float32")):
            yield block

    full_scale = _full_scale(file, floats())
    if file.subtype in _FLOATS:
        file.seek(0)
    return (as_pcm(block / full_scale) for block in floats())


def _full_scale(file: soundfile.SoundFile, blocks: Iterable[Floats]) -> float:
    """A file of floats may go far beyond 1, and must be turned down rather than clipped."""
    if file.subtype not in _FLOATS:
        return 1.0
    return max([1.0, *(float(np.abs(block).max(initial=0)) for block in blocks)])
