"""The one decoder, FFmpeg through PyAV, for every audio file and for standard input."""

import io
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from ..dsp.arrays import Floats
from ..dsp.pcm import check_rate
from ..errors import AudioError
from . import riff

if TYPE_CHECKING:
    import av
    from av.container import InputContainer

Source = str | os.PathLike[str] | bytes  # "-" is standard input; bytes are a file's content

MAX_HELD_BYTES = 1 << 30
_BLOCK = 1 << 16
_SLACK_SECONDS = 0.1  # by which encoders' padding makes a header's duration differ
_LONGEST_PAGE = 1 << 16  # of an Ogg file

log = logging.getLogger(__name__)


class Decoder:
    """One open file. `is_float` samples may go far beyond full scale."""

    def __init__(self, container: "InputContainer", name: str, is_cut: bool) -> None:
        if not container.streams.audio or not container.streams.audio[0].codec_context:
            raise AudioError("it holds no audio")
        self._container, self._stream = container, container.streams.audio[0]
        self._name, self._is_cut = name, is_cut
        self.rate: int = self._stream.codec_context.sample_rate
        self.is_float = self._stream.codec_context.name.startswith("pcm_f")
        check_rate(self.rate)

    @property
    def stated_seconds(self) -> float | None:
        """The duration in the header. Bare MP3 and AAC have none; FFmpeg would guess."""
        container, stream = self._container, self._stream
        if container.format.name in ("mp3", "aac") and not stream.start_time:
            return None
        if stream.duration and stream.time_base:
            return float(stream.duration * stream.time_base)
        return (
            container.duration / 1e6 if container.duration and len(container.streams) == 1 else None
        )

    def blocks(self) -> Iterator[Floats]:
        """Yield (n_samples, n_channels). If the audio ends early, log a warning."""
        import av

        to_floats, n_samples = av.AudioResampler("flt", frame_size=_BLOCK), 0
        for frame in self._frames():
            for block in to_floats.resample(frame):
                n_samples += block.samples
                yield np.asarray(block.to_ndarray(), np.float32).reshape(block.samples, -1)
        seconds = n_samples / self.rate
        if self._is_cut or seconds < (self.stated_seconds or 0) - _SLACK_SECONDS:
            log.warning("%s ends early; only its first %.1f s can be read", self._name, seconds)

    def _frames(self) -> Iterator["av.AudioFrame | None"]:
        import av

        codec = self._stream.codec_context
        if codec.name == "opus":  # FFmpeg's own decoder turns parts of some sound files into noise
            own, codec = codec, av.CodecContext.create("libopus", "r")
            codec.extradata, codec.layout, codec.sample_rate = own.extradata, own.layout, self.rate
        try:
            for packet in self._container.demux(self._stream):
                yield from codec.decode(packet)
        except av.InvalidDataError:
            self._is_cut = True
        yield None  # flushes


@contextmanager
def decoding(source: Source, name: str = "the audio") -> Iterator[Decoder]:
    """Open `source`. Whatever goes wrong with it becomes an AudioError that names it.

    Bytes go by `name`.
    """
    import av

    name = name if isinstance(source, bytes) else os.fspath(source)
    name = "standard input" if source == "-" else name
    try:
        with ExitStack() as stack:
            file = _prepared(stack.enter_context(_opened(source)))
            is_cut = _is_cut(file)
            # With no protocol allowed, a playlist cannot make FFmpeg open anything else.
            # Searching further packets for a hidden codec would take longer than decoding.
            options = {"protocol_whitelist": "none", "max_probe_packets": "1"}
            # PyAV 19 takes tags in any encoding, and no longer has this option.
            is_old = int(av.__version__.partition(".")[0]) < 19
            lenient: dict[str, Any] = {"metadata_errors": "replace"} if is_old else {}
            container = av.open(file, "r", container_options=options, **lenient)
            yield Decoder(stack.enter_context(container), name, is_cut)
    except av.FFmpegError as error:
        raise AudioError(f"cannot read {name} as audio: {error.strerror}") from error
    except OSError as error:
        raise AudioError(f"cannot read {name}: {error.strerror}") from error
    except ValueError as error:
        raise AudioError(f"cannot use {name}: {error}") from error


def _opened(source: Source) -> io.BufferedReader:
    if isinstance(source, bytes):
        return io.BufferedReader(io.BytesIO(source))
    return open(sys.stdin.fileno(), "rb", closefd=False) if source == "-" else open(source, "rb")


def _prepared(file: io.BufferedReader) -> IO[bytes]:
    """An MP4 has its index at the end, so from a pipe it must be held whole."""
    head = file.peek(8)
    if not head:
        raise AudioError("it is empty")
    if head[:4] != b"RIFX" and (head[4:8] != b"ftyp" or file.seekable()):
        return file
    if len(data := file.read(MAX_HELD_BYTES + 1)) > MAX_HELD_BYTES:
        raise AudioError(f"in this form it may have {MAX_HELD_BYTES >> 20} MB at most")
    return io.BytesIO(riff.big_endian_as_au(data) if head[:4] == b"RIFX" else data)


def _is_cut(file: IO[bytes]) -> bool:
    """FFmpeg takes the duration of a WAV or Ogg file from what is left of it, so ask the file."""
    if not file.seekable():
        return False
    head, size = file.read(_LONGEST_PAGE), file.seek(0, os.SEEK_END)
    file.seek(max(size - _LONGEST_PAGE, 0))
    last_page = file.read().rpartition(b"OggS\0")[2]
    file.seek(0)
    if head.startswith(b"OggS"):
        return not int.from_bytes(last_page[:1]) & 4  # the flag that ends a stream
    with suppress(AudioError):
        return (riff.read_header(head).end or 0) > size
    return False
