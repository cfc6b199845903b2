"""Reading what arrives on a door's topics. Nothing here trusts a length or a type."""

from collections.abc import Callable
from functools import partial
from typing import Annotated

import msgspec
import numpy as np
from msgspec import UNSET, Meta, UnsetType

from ...dsp.arrays import Pcm
from ...dsp.pcm import as_pcm
from ...errors import StreamverError
from ...io import riff
from ...messages import AttemptId
from ...names import clean_name
from ...settings import DoorSettings

MAX_PACKET_BYTES = 2 << 20  # a whole attempt at the highest rate
MAX_CLAIM_BYTES = 1 << 10

WireId = Annotated[str, Meta(min_length=1, max_length=128)] | Annotated[int, Meta(ge=0, lt=2**53)]


class BadPacketError(StreamverError):
    """A payload that is not what its topic carries. The message never quotes the payload."""

    def __init__(self, cause: object, attempt: AttemptId | None = None) -> None:
        super().__init__(cause)
        self.attempt = attempt


class Packet(msgspec.Struct, frozen=True, omit_defaults=True):
    """Mono 16-bit little-endian audio."""

    seq: int | None  # None in formats that do not count
    rate: Annotated[int, Meta(ge=8_000, le=96_000)]
    pcm: bytes
    attempt: WireId | None = None
    end: bool = False

    def __post_init__(self) -> None:
        if len(self.pcm) % 2:
            raise ValueError("`pcm` ends in half a sample")

    @property
    def samples(self) -> Pcm:
        """The audio as an array."""
        return np.frombuffer(self.pcm, "<i2")

    @property
    def seconds(self) -> float:
        """How long the audio lasts."""
        return len(self.pcm) / 2 / self.rate

    @property
    def is_flat(self) -> bool:
        """Whether every sample is the same, as from a dead microphone."""
        return self.pcm.startswith(memoryview(self.pcm)[2:])

    def encode(self) -> bytes:
        """The payload in the msgpack format."""
        return msgspec.msgpack.encode(self)


class Claim(msgspec.Struct, frozen=True):
    """A request to start an attempt."""

    speaker: str | None = None  # None: anyone enrolled
    attempt: AttemptId | None = None


class _Tagged(msgspec.Struct):
    attempt: WireId | None = None


# A misspelt key or a null name must not turn into a claim for anyone.
class _WireClaim(_Tagged, forbid_unknown_fields=True):
    speaker: str | UnsetType = UNSET


def read_claim(payload: bytes) -> Claim:
    """Read a JSON claim or a bare name."""
    if len(payload) > MAX_CLAIM_BYTES:
        raise BadPacketError(f"a claim may have {MAX_CLAIM_BYTES} bytes at most")
    attempt = None
    try:
        text = payload.decode("utf-8-sig").strip()
        if not text.startswith(("{", "[", '"')):
            return Claim(clean_name(text))
        attempt = msgspec.json.decode(text, type=_Tagged).attempt
        speaker = msgspec.json.decode(text, type=_WireClaim).speaker
        return Claim(None if speaker is UNSET else clean_name(speaker), attempt)
    except (ValueError, RecursionError, msgspec.DecodeError, StreamverError) as error:
        raise BadPacketError("not a name, nor JSON with a `speaker`", attempt) from error


def audio_reader(door: DoorSettings) -> Callable[[bytes], Packet]:
    """The function that reads this door's audio payloads."""
    readers: dict[str, Callable[[bytes], Packet]] = {
        "pcm": partial(_raw, door.rate),
        "hermes": _wav,
    }
    return partial(_read_audio, readers.get(door.format, msgspec.msgpack.Decoder(Packet).decode))


def _read_audio(read: Callable[[bytes], Packet], payload: bytes) -> Packet:
    if len(payload) > MAX_PACKET_BYTES:
        raise BadPacketError(f"a packet may have {MAX_PACKET_BYTES} bytes at most")
    try:
        return read(payload)
    except msgspec.ValidationError as error:
        raise BadPacketError(error) from error
    except (ValueError, TypeError, RuntimeError, msgspec.DecodeError) as error:
        raise BadPacketError("not in the door's `format`") from error


def _raw(rate: int | None, payload: bytes) -> Packet:
    fields = {"seq": None, "rate": rate, "pcm": payload}
    return msgspec.convert(fields, Packet, builtin_types=(bytes,))


def _wav(payload: bytes) -> Packet:
    """Satellites misstate their lengths, so a length that cannot be right is ignored."""
    wav = riff.read_header(payload)
    if (wav.encoding, wav.bits) != (riff.PCM, 16) or not wav.channels or payload[:4] != b"RIFF":
        raise ValueError
    data = payload[wav.start : wav.end]
    samples = np.frombuffer(data, "<i2", len(data) // (2 * wav.channels) * wav.channels)
    pcm = samples if wav.channels == 1 else as_pcm(samples.reshape(-1, wav.channels))
    return _raw(wav.rate, pcm.tobytes())
