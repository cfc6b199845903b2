import json
import subprocess
import sys

import pytest
import soundfile

from streamver.models.background import DATA

from ..voices import COLLEAGUE, OWNER, RATE, STRANGER, cli, hiss, visit

VOICES = DATA / "voices"


def test_enrol_list_verify_identify_and_remove(tmp_path):
    def run(*words):
        done = cli(words[0], "--store", tmp_path / "store", *words[1:])
        return done.returncode, done.stdout

    soundfile.write(quiet := tmp_path / "quiet.wav", hiss(2), RATE)
    assert run("enroll", "Zoë O'Neil", VOICES / f"{OWNER}-enrol.ogg")[1].startswith(
        "Enrolled Zoë O'Neil with 2"
    )
    assert run("speakers")[1].startswith("Zoë O'Neil\t")
    clips = VOICES / f"{OWNER}-visit.ogg", VOICES / f"{STRANGER}-visit.ogg", quiet
    assert [run("verify", "Zoë O'Neil", clip)[0] for clip in clips] == [0, 1, 3]
    message = json.loads(run("identify", "--json", clips[0])[1])
    assert (message["decision"], message["speaker"], message["door"]) == (
        "accept",
        "Zoë O'Neil",
        None,
    )
    assert run("speakers", "remove", "Zoë O'Neil")[0] == 0
    assert run("speakers") == (0, "")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["verify", "ana", "missing.wav"], "No such file"),
        (["verify", "ana", __file__], "as audio"),
        (["verify", "cy", VOICES / "john-visit.ogg"], "nobody called 'cy'"),
        (["verify", "ana"], "one audio file"),
        (["enrol", "ana", VOICES / "john-visit.ogg"], "--add or --replace"),
        (["enrol", "cy", "--door", "back"], "no door 'back'"),
        (["speakers", "remove", "cy"], "nobody called"),
        (["speakers", "--config", "missing.toml"], "missing.toml"),
        (["calibrate", VOICES / "john-visit.ogg"], "3 or more"),
        (["evaluate", "missing"], "cannot read"),
        (["train", VOICES, "--out", "missing/model.npz"], "cannot write"),
        (["train", VOICES, "--out", "model.npz"], "speakers"),
    ],
)
def test_an_error_is_one_line_and_status_2(store, tmp_path, words, cause):
    done = cli(*words, "--store", store, cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr


def test_calibrating_reports_rates_and_can_be_forgotten(store, tmp_path):
    def evidence():
        done = cli("verify", "ana", VOICES / f"{OWNER}-visit.ogg", "--json", "--store", store)
        assert done.returncode == 0
        return json.loads(done.stdout)["evidence"]

    soundfile.write(third := tmp_path / "third.wav", visit(STRANGER, seconds=20), int(RATE * 0.85))
    before = evidence()
    done = cli(
        "calibrate",
        VOICES / f"{STRANGER}-visit.ogg",
        VOICES / f"{COLLEAGUE}-visit.ogg",
        third,
        "--store",
        store,
    )
    assert "at most 1% of strangers" in done.stdout
    assert "As owners" in done.stdout
    assert evidence() != before
    assert cli("calibrate", "--forget", "--store", store).returncode == 0
    assert evidence() == before


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import streamver.daemons.cli.main", {"numpy", "aiomqtt"}),
        (
            "from streamver import Verifier; Verifier()",
            {"streamver.daemons", "sklearn", "onnxruntime", "matplotlib", "streamver.training"},
        ),
    ],
)
def test_nothing_is_imported_before_it_is_needed(code, absent):
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], text=True
    )
    assert not absent & set(loaded.split())
