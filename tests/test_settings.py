"""A settings file gives a clear error or the right result, never anything else."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from streamver import Settings, SettingsError
from streamver.settings import MqttSettings, load_settings

from .voices import ROOT

DEFAULT = (ROOT / "configs" / "default.toml").read_bytes()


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
        pytest.param("x = " + "[" * 2000 + "]" * 2000, "nested too deeply", id="deep"),
        pytest.param("x = " + "9" * 5000, "digits", id="long"),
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
