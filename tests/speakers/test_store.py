"""Enrolment and the store."""

import io
import resource
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from streamver import EnrolmentError, StoreError, UnknownSpeakerError, Verifier
from streamver.io.audio import read_file
from streamver.models.background import DATA, Background
from streamver.speakers.store import Store, key_of

from ..voices import COLLEAGUE, OWNER, RATE, ROOT, STRANGER, cli, decide, hiss, visit, voice


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*.zip")}


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        (lambda: np.r_[hiss(20), visit(OWNER, seconds=1)], r"too little speech: [01]\.\d s"),
        (lambda: np.zeros(0), "too little speech"),
        (lambda: np.clip(voice(OWNER) / 2000, -1, 1), "clipped"),
        (lambda: np.clip(voice(OWNER) / 2000, -1, 1) / 4, "clipped"),
        (lambda: np.r_[voice(OWNER), voice(STRANGER)], "two different people"),
    ],
)
def test_a_refused_enrolment_says_why_and_keeps_the_old_one(store, samples, cause):
    before = contents(store)
    with pytest.raises(EnrolmentError, match=cause):
        Verifier(store).enrol("ana", samples(), RATE, replace=True)
    assert contents(store) == before


def test_a_known_name_is_added_to_or_replaced_only_on_request(store):
    verifier = Verifier(store)
    with pytest.raises(EnrolmentError, match="--add or --replace"):
        verifier.enrol("ana", voice(OWNER), RATE)
    with pytest.raises(EnrolmentError, match="two different people"):
        verifier.enrol("ana", voice(COLLEAGUE), RATE, add=True)
    assert verifier.enrol("ana", visit(OWNER, 5), RATE, add=True).recordings == 2
    assert decide(verifier, "ana", visit(OWNER)).decision == "accept"
    assert verifier.enrol("ana", voice(STRANGER), RATE, replace=True).recordings == 1
    assert decide(verifier, "ana", visit(OWNER)).decision == "reject"


@pytest.mark.parametrize("name", ["Zoë O'Neil", "../x", "a/#", ".", "CON", "名前"])
def test_any_name_stays_text_and_removal_leaves_nothing(tmp_path, name):
    verifier = Verifier(tmp_path / "store")
    verifier.enrol(name, voice(OWNER), RATE)
    assert verifier.speakers() == [name]
    assert decide(verifier, None, visit(OWNER)).speaker == name
    assert [path.name for path in tmp_path.iterdir()] == ["store"]
    assert not any(path.stat().st_mode & 0o077 for path in tmp_path.rglob("*"))
    verifier.remove(name)
    assert not any(path.is_file() for path in tmp_path.rglob("*"))
    with pytest.raises(UnknownSpeakerError):
        verifier.attempt(None, RATE)


def test_two_spellings_of_one_name_are_one_speaker(tmp_path):
    verifier = Verifier(tmp_path)
    verifier.enrol("Zoe\u0308 ", voice(OWNER), RATE)
    assert decide(verifier, "Zo\u00eb", visit(OWNER)).decision == "accept"


@pytest.mark.parametrize("name", ["", "  ", "a\nb", "a\0", "x" * 101])
def test_an_impossible_name_is_refused(verifier, name):
    with pytest.raises(StoreError, match="a name must be"):
        verifier.enrol(name, voice(OWNER), RATE)


def test_the_audio_is_the_record_and_the_model_only_a_cache(verifier, store):
    with Store(store).open(key_of("ana")) as entry:
        np.testing.assert_array_equal(read_file(next(entry.wavs)), voice(OWNER))
    expected = decide(verifier, "ana", visit(OWNER))
    Store(store).cache_path(key_of("ana")).write_bytes(b"damaged")
    assert decide(Verifier(store), "ana", visit(OWNER)) == expected
    shutil.rmtree(store / "cache")
    assert decide(Verifier(store), "ana", visit(OWNER)) == expected


def test_another_background_model_needs_no_new_enrolment(background, store, tmp_path):
    moved = background.arrays | {"tree/means": background.arrays["tree/means"] + 0.1}
    Background(background.header, moved).save(tmp_path / "other.npz")
    old, new = (Verifier(store, background=path) for path in (None, tmp_path / "other.npz"))
    models = [own.profiles.member(key_of("ana")).profile.model["offsets"] for own in (old, new)]
    assert not np.array_equal(*models)
    assert "another model" in new.engine.why_uncalibrated


def test_a_store_in_format_1_opens(tmp_path):
    verifier = Verifier(shutil.copytree(ROOT / "tests" / "data" / "store-1", tmp_path / "store"))
    assert decide(verifier, None, visit(OWNER)).speaker == "Zoë"


def test_a_damaged_speaker_is_reported_and_the_others_still_work(store):
    (store / "speakers" / f"{key_of('ben')}.zip").write_bytes(b"PK")
    verifier = Verifier(store)
    with pytest.raises(StoreError, match="damaged"):
        verifier.attempt("ben", RATE)
    assert decide(verifier, None, visit(OWNER)).speaker == "ana"


def test_a_full_disk_loses_nobody(store):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    before, other = contents(store), DATA / "voices" / f"{STRANGER}-enrol.ogg"
    done = cli("enrol", "ana", other, "--replace", "--store", store, preexec_fn=limit)
    assert (done.returncode, "cannot write to the store" in done.stderr) == (2, True)
    assert contents(store) == before
    assert not list(store.rglob("*.partial"))
    assert decide(Verifier(store), "ana", visit(OWNER)).decision == "accept"


@pytest.mark.parametrize("n_renames", [0, 1])
def test_kill_9_in_the_middle_of_writing_loses_nobody(store, n_renames):
    script = f"""
import itertools, os, sys
from streamver import Verifier
from tests.voices import STRANGER, voice
count = itertools.count()
def die(event, args):
    if event == "os.rename" and args[0].endswith(".partial") and next(count) == {n_renames}:
        os.kill(os.getpid(), 9)
sys.addaudithook(die)
Verifier(sys.argv[1]).enrol("ana", voice(STRANGER), 16000, replace=True)
"""
    assert subprocess.run([sys.executable, "-c", script, store], cwd=ROOT).returncode == -9
    verifier = Verifier(store)
    assert decide(verifier, "ana", visit(OWNER)).decision == "accept"
    verifier.remove("ben")
    assert not list(store.rglob("*.partial"))


def test_short_files_enrol_one_person_but_not_two(tmp_path):
    verifier, files = (
        Verifier(tmp_path),
        {w: np.split(voice(w)[: 12 * RATE], 4) for w in (OWNER, STRANGER)},
    )
    with pytest.raises(EnrolmentError, match="two different people"):
        verifier.enrol_recordings("ana", files[OWNER] + files[STRANGER])
    verifier.enrol_recordings("ana", files[OWNER])
    assert decide(verifier, "ana", visit(OWNER, 1)).decision == "accept"


def mu_law(pcm):
    soundfile.write(file := io.BytesIO(), pcm, RATE, "ULAW", format="RAW")
    return file.getvalue()


@pytest.mark.parametrize(
    ("sent", "named"),
    [
        (lambda pcm: pcm.astype("<i4") << 16, "32-bit"),
        (lambda pcm: pcm.astype("<i4") * 9_001, "32-bit"),
        (lambda pcm: (pcm / 32768).astype("<f4"), "32-bit"),
        (lambda pcm: pcm.astype(">i2"), "big-endian"),
        (lambda pcm: (pcm.astype(int) + 32768).astype("<u2"), "unsigned"),
        (mu_law, "mu-law"),
    ],
)
def test_samples_in_another_format_are_refused_by_its_name(verifier, sent, named):
    with pytest.raises(EnrolmentError, match=f"look like {named}"):
        verifier.enrol("cy", np.frombuffer(sent(voice(OWNER)[: 20 * RATE]), "<i2"), RATE)
