"""Whatever arrives is a packet within the limits, or a BadPacketError."""

import io
import json
from contextlib import suppress

import msgpack
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from streamver.daemons.door.packets import BadPacketError, Packet, audio_reader, read_claim

from streamver.settings import DoorSettings

from ...voices import RATE
from ..test_neighbours import wav

DOORS = [DoorSettings(), DoorSettings(format="hermes"), DoorSettings(format="pcm", rate=RATE)]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats() | st.text(max_size=9),
    st.lists,
)
PACKETS = st.builds(
    Packet,
    st.integers(0, 2**32),
    st.integers(8000, 96_000),
    st.binary(max_size=40).map(lambda half: half * 2),
    st.none() | st.text(min_size=1, max_size=9),
    st.booleans(),
)


def check_audio(door, payload):
    with suppress(BadPacketError):
        packet = audio_reader(door)(payload)
        assert 8000 <= packet.rate <= 96_000
        assert 2 * len(packet.samples) <= len(payload)


@given(PACKETS)
def test_packets_survive_the_round_trip(packet):
    assert audio_reader(DOORS[0])(packet.encode()) == packet


@pytest.mark.parametrize("door", DOORS)
@given(at=st.integers(0, 60), junk=st.binary(max_size=6), keep=st.integers(0, 200))
def test_mangled_audio(door, at, junk, keep):
    for sound in (wav(np.arange(32, dtype="<i2")), Packet(1, RATE, bytes(64)).encode()):
        check_audio(door, (sound[:at] + junk + sound[at + len(junk) :])[:keep])


@given(
    st.dictionaries(st.sampled_from(["seq", "rate", "pcm", "attempt", "end"]), VALUES, max_size=2)
)
def test_audio_with_fields_of_any_type(changes):
    check_audio(DOORS[0], msgpack.packb({"seq": 1, "rate": RATE, "pcm": bytes(4)} | changes))


@given(
    st.binary(max_size=30)
    | st.dictionaries(st.sampled_from(["speaker", "attempt", "x"]), VALUES)
    .map(json.dumps)
    .map(str.encode)
)
def test_only_a_claim_with_no_speaker_key_is_for_anyone(payload):
    with suppress(BadPacketError):
        claim = read_claim(payload)
        assert claim.speaker or set(json.loads(payload)) <= {"attempt"}


def test_a_satellites_wav_is_read_by_the_bytes_that_are_there():
    samples = np.arange(-128, 128, dtype="<i2")
    plain, extensible = wav(samples), io.BytesIO()
    soundfile.write(extensible, samples, RATE, format="WAVEX")
    no_data_length = plain[:40] + bytes(4) + plain[44:]
    header_only_length = plain[:4] + (36).to_bytes(4, "little") + no_data_length[8:]
    for payload in (
        no_data_length,
        header_only_length,
        extensible.getvalue(),
        plain + b"LIST\0\0\0\0",
    ):
        assert audio_reader(DOORS[1])(payload) == Packet(None, RATE, samples.tobytes())
