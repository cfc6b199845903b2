"""Settings, models and audio files: a clear error or the right result, never anything else."""

from contextlib import suppress

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from streamver import AudioError, ModelError, Settings, SettingsError, archive
from streamver.audio import read_file
from streamver.background import BUNDLED, Background
from streamver.settings import MqttSettings, load_settings

from .voices import OWNER, RATE, ROOT, decide, visit

DEFAULT = (ROOT / "configs" / "default.toml").read_bytes()


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("scratch") / "file"


def load(path, text):
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_settings(path)


def test_the_default_file_shows_the_defaults(scratch):
    loaded = load(scratch, DEFAULT)
    assert replace(loaded, doors={}) == Settings(store=loaded.store)
    assert load(scratch, b"\xef\xbb\xbf" + DEFAULT.replace(b"\n", b"\r\n")) == loaded


def test_relative_paths_start_at_the_file(scratch):
    assert load(scratch, 'store = "voices"').store == scratch.parent / "voices"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[decision]\nfalse_acept_rate = 0.01", "false_acept_rate"),
        ("[decision]\nfalse_accept_rate = 0.2", "false_accept_rate"),
        ("[decision]\nfalse_accept_rate = nan", "false_accept_rate"),
        ("[decision]\nmax_seconds = 60", "max_seconds"),
        ("[decision]\nmin_speech_seconds = 0.1", "min_speech_seconds"),
        ('[doors.a]\nmode = "listen"', "its own `false_accept_rate`"),
        ('[doors.a]\nformat = "pcm"', "`rate`"),
        ('[doors.a]\naudio_topic = "x/#"', "wildcards"),
        ('[doors."a/+"]', "door name"),
        ("[doors._daemon]", "door name"),
        ('[doors.a]\n[doors.b]\naudio_topic = "streamver/a/audio"', "share"),
        (
            '[doors.a]\nsource = "microphone"\n[doors.b]\nsource = "microphone"',
            "share a microphone",
        ),
        ("store = ", "line 1|end of document"),
        ("store = 3", "store"),
    ],
)
def test_a_bad_setting_is_named(scratch, text, cause):
    with pytest.raises(SettingsError, match=cause):
        load(scratch, text)


@pytest.mark.parametrize(
    ("mqtt", "tls"),
    [
        (MqttSettings(), False),
        (MqttSettings(host="localhost"), False),
        (MqttSettings(host="broker.example"), True),
        (MqttSettings(host="127.0.0.1.example"), True),
        (MqttSettings(host="broker.example", tls=False), False),
    ],
)
def test_tls_is_on_unless_the_broker_is_on_loopback(mqtt, tls):
    assert (mqtt.uses_tls, mqtt.address[1]) == (tls, 8883 if tls else 1883)


@given(at=st.integers(0, len(DEFAULT)), junk=st.binary(max_size=4), cut=st.integers(0, 9))
def test_mangled_settings_load_within_range_or_are_refused(scratch, at, junk, cut):
    with suppress(SettingsError):
        settings = load(scratch, DEFAULT[:at] + junk + DEFAULT[at + cut :])
        assert 0.001 <= settings.decision.false_accept_rate <= 0.05


@given(place=st.floats(0, 1, exclude_max=True), near_end=st.booleans(), truncate=st.booleans())
def test_a_damaged_model_is_refused_or_unchanged(scratch, background, place, near_end, truncate):
    data = bytearray(BUNDLED.read_bytes())
    at = len(data) - 1 - int(place * (2000 if near_end else len(data)))
    data[at] ^= 0x55
    scratch.write_bytes(data[:at] if truncate else data)
    with suppress(ModelError):
        assert Background.load(scratch).fingerprint == background.fingerprint


def test_models_that_would_mislead_are_refused(scratch, background, monkeypatch):
    changes = {
        "tree/left": np.full(len(background.tree.left), 5000),
        "tree/means": np.full_like(background.tree.means, np.nan),
        "frontend/scale": np.ones(3),
    }
    for name, array in changes.items():
        Background(background.header, background.arrays | {name: array}).save(scratch)
        with pytest.raises(ModelError):
            Background.load(scratch)
    with scratch.open("wb") as file:
        np.savez(file, version=1, header=np.array([print], object))
    with pytest.raises(ModelError, match="not a streamver model"):
        Background.load(scratch)
    with monkeypatch.context() as patch:
        patch.setattr(archive, "VERSION", 2)
        background.save(scratch)
    with pytest.raises(ModelError, match="upgrade"):
        Background.load(scratch)


def test_the_bundled_model_is_small_and_credits_its_data(background):
    assert BUNDLED.stat().st_size <= 15_000_000
    assert "LibriSpeech" in background.header.credits


@pytest.mark.parametrize(
    ("suffix", "subtype", "rate", "channels"),
    [
        ("wav", "PCM_24", 96_000, 2),
        ("wav", "FLOAT", 22_050, 1),
        ("wav", "ULAW", 16_000, 1),
        ("flac", "PCM_16", 44_100, 6),
        ("mp3", None, 48_000, 2),
        ("ogg", "VORBIS", 32_000, 1),
    ],
)
def test_any_ordinary_file_gives_the_same_decision(
    verifier, tmp_path, suffix, subtype, rate, channels
):
    samples = soxr.resample(visit(OWNER) / 32768, RATE, rate)
    soundfile.write(
        path := tmp_path / f"clip.{suffix}", np.tile(samples[:, None], channels), rate, subtype
    )
    assert decide(verifier, "ana", read_file(path)).decision == "accept"


def test_other_projects_files_are_read_whole_or_refused_by_name(formats):
    refused = []
    for path in sorted(formats.rglob("*.wav")):
        try:
            seconds = len(read_file(path)) / RATE
        except AudioError as error:
            refused.append((path.name in str(error), path.name))
        else:
            assert seconds == pytest.approx(soundfile.info(path).duration, abs=0.001)
    assert refused == [
        (True, "test-44100Hz-le-1ch-4bytes-early-eof-no-data.wav"),
        (True, "test-44100Hz-le-1ch-4bytes-incomplete-chunk.wav"),
    ]
