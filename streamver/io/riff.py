"""WAV headers, for satellites' packets and for what FFmpeg does not tell or gets wrong."""

import struct
from typing import NamedTuple

from ..errors import AudioError

PCM, FLOAT, EXTENSIBLE = 1, 3, 0xFFFE
_AU_ENCODINGS = {(PCM, 16): 3, (PCM, 24): 4, (PCM, 32): 5, (FLOAT, 32): 6, (FLOAT, 64): 7}
_UNKNOWN_LENGTH = 0x7FFF_0000  # programs that write to a pipe put this or more, or zero


class Wav(NamedTuple):
    """What a header says."""

    encoding: int
    bits: int
    channels: int
    rate: int
    start: int  # of the samples, in bytes
    end: int | None  # None: the header does not know


def read_header(data: bytes) -> Wav:
    """Read the chunks up to the samples. The RIFF length is ignored, as it is so often wrong."""
    order, at, form = ">" if data.startswith(b"RIFX") else "<", 12, None
    try:
        while data[:4] in (b"RIFF", b"RIFX") and data[8:12] == b"WAVE":
            name, size = struct.unpack_from(f"{order}4sI", data, at)
            at += 8
            if name == b"fmt ":
                encoding, channels, rate, bits = struct.unpack_from(f"{order}HHI6xH", data, at)
                if encoding == EXTENSIBLE:
                    (encoding,) = struct.unpack_from(f"{order}I", data, at + 24)
                form = encoding, bits, channels, rate
            elif name == b"data" and form:
                return Wav(*form, at, at + size if 0 < size < _UNKNOWN_LENGTH else None)
            at += size + size % 2
    except struct.error:
        pass
    raise AudioError("it has no whole WAV header")


def big_endian_as_au(data: bytes) -> bytes:
    """Give a RIFX file's samples a Sun AU header. FFmpeg would read them as little-endian."""
    wav = read_header(data)
    if not (encoding := _AU_ENCODINGS.get((wav.encoding, wav.bits))):
        return data
    samples = data[wav.start : wav.end]
    return (
        struct.pack(">4s5I", b".snd", 24, len(samples), encoding, wav.rate, wav.channels) + samples
    )
