"""Recordings: audio files and callers' samples as 16-bit mono."""

import io
import wave
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import ArrayLike

from ..dsp.arrays import Floats, Pcm
from ..dsp.pcm import Downmixer, Resampler
from ..errors import AudioError
from .decoding import Decoder, Source, decoding

RATE = 16_000  # at which recordings are kept; no front end uses more
MAX_RECORDING_SECONDS = 2 * 3600
_BLOCK = 1 << 16
_SUFFIXES = frozenset(
    [
        ".3gp",
        ".aac",
        ".aif",
        ".aifc",
        ".aiff",
        ".amr",
        ".au",
        ".avr",
        ".caf",
        ".flac",
        ".ircam",
        ".m4a",
        ".mka",
        ".mp3",
        ".mp4",
        ".nist",
        ".oga",
        ".ogg",
        ".opus",
        ".paf",
        ".pvf",
        ".rf64",
        ".sph",
        ".svx",
        ".voc",
        ".w64",
        ".wav",
        ".wavex",
        ".webm",
        ".wma",
        ".wv",
    ]
)


def read_file(source: Source, name: str = "a stored recording") -> Pcm:
    """Return a whole file's audio at RATE. In errors, bytes go by `name`."""
    with decoding(source, name) as decoder:
        return _recording(decoder, decoder.blocks(), RATE)


def read_start(source: Source, seconds: float) -> tuple[Pcm, int]:
    """Return no more than the first `seconds` of a file, and its own rate."""
    with decoding(source) as decoder:
        start = _first(decoder.blocks(), int(seconds * decoder.rate))
        return _recording(decoder, start, decoder.rate), decoder.rate


def duration(source: Source) -> float:
    """How many seconds a file lasts."""
    with decoding(source) as decoder:
        return decoder.stated_seconds or sum(map(len, decoder.blocks())) / decoder.rate


def write_wav(pcm: Pcm, file: IO[bytes]) -> None:
    """Write audio at RATE, without a copy of it."""
    with wave.open(file, "wb") as wav:
        wav.setparams((1, 2, RATE, len(pcm), "NONE", ""))
        wav.writeframes(np.ascontiguousarray(pcm).data)


def as_wav(pcm: Pcm) -> bytes:
    """The content of a WAV file for audio at RATE."""
    write_wav(pcm, file := io.BytesIO())
    return file.getvalue()


def audio_files(folder: Path) -> tuple[Path, ...]:
    """The audio at any depth under `folder`; notes and hidden files are not."""
    paths = (path for path in folder.absolute().rglob("*") if not path.name.startswith("."))
    return tuple(sorted(path for path in paths if path.suffix.lower() in _SUFFIXES))


def convert(samples: ArrayLike, source_rate: int, rate: int = RATE) -> Pcm:
    """Return a caller's samples as one recording at `rate`."""
    array = np.atleast_1d(samples)
    blocks = np.array_split(array, 1 + len(array) // _BLOCK)
    return gather(resampled(map(Downmixer().push, blocks), source_rate, rate), rate)


def resampled(blocks: Iterable[Pcm], source_rate: int, rate: int = RATE) -> Iterator[Pcm]:
    """Yield `blocks` at another rate."""
    resampler = Resampler(source_rate, rate)
    yield from map(resampler.push, blocks)
    yield resampler.push(np.empty(0, np.int16), last=True)


def gather(blocks: Iterable[Pcm], rate: int = RATE) -> Pcm:
    """Join `blocks` into one recording."""
    joined = bytearray()
    for block in blocks:
        joined += block.tobytes()
        if len(joined) > 2 * rate * MAX_RECORDING_SECONDS:
            raise AudioError(f"a recording may last {MAX_RECORDING_SECONDS // 3600} hours at most")
    return np.frombuffer(joined, np.int16)


def _recording(decoder: Decoder, blocks: Iterable[Floats], rate: int) -> Pcm:
    """A file of floats that go beyond 1 is turned down, rather than clipped."""
    downmix, scales, ends = Downmixer().push, [1.0], [0]

    def scaled(block: Floats) -> Pcm:
        peak = float(np.abs(block).max(initial=0)) if decoder.is_float else 0.0
        scales.append(max(scales[-1], peak))
        ends.append(ends[-1] + len(block))
        return downmix(block / scales[-1])

    pcm = gather(resampled(map(scaled, blocks), decoder.rate, rate), rate)
    parts = np.split(pcm, [end * rate // decoder.rate for end in ends[1:]])
    for part, scale in zip(parts, scales[1:], strict=False):
        if scale < scales[-1]:  # it came before the file's peak
            part[:] = np.rint(part * (scale / scales[-1]))
    return pcm


def _first(blocks: Iterable[Floats], n_samples: int) -> Iterator[Floats]:
    for block in blocks:
        yield block[:n_samples]
        if (n_samples := n_samples - len(block)) <= 0:
            return
