"""Whatever arrives is a packet within the limits, or a BadPacketError."""

import json
from contextlib import suppress

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from streamver.daemons.door.packets import BadPacketError, Packet, audio_reader, read_claim
from streamver.daemons.door.replay import _peaks, _shares_run, landmarks

from streamver.io.audio import audio_files, convert, read_file
from streamver.settings import DoorSettings

from ...voices import OWNER, RATE, visit, voice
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


def test_landmarks_are_the_locally_loudest_samples():
    pcm = visit(OWNER)
    heights = np.abs(pcm.astype(float))
    peaks = [n for n in range(320, len(pcm) - 320) if heights[n - 320 : n + 321].argmax() == 320]
    np.testing.assert_allclose(
        _peaks(pcm), np.c_[np.diff(peaks), np.diff(np.log(heights[peaks]))], atol=1e-5
    )


def test_fresh_speech_is_never_taken_for_a_copy(trials):
    clips = [landmarks(read_file(path)) for path in audio_files(trials / "booth" / "test")]
    known = np.concatenate(
        [landmarks(read_file(path)) for path in audio_files(trials / "booth" / "enrol")]
    )
    assert not any(_shares_run(clip, known) for clip in clips)
    assert all(_shares_run(clip[3:], clip) for clip in clips)


@pytest.mark.parametrize("rate", [8_000, 11_025, 44_100])
def test_any_two_seconds_of_a_resampled_copy_are_recognised(rate):
    known = landmarks(voice(OWNER))
    for start in range(1_001, 18 * RATE, 20_011):
        copy = convert(convert(voice(OWNER)[start : start + 2 * RATE] // 5, RATE, rate), rate)
        assert _shares_run(landmarks(copy), known)
