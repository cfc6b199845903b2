"""Audio that a door has heard before, or that enrolled someone, does not open it."""

import shutil
import zipfile

import numpy as np
import pytest
from streamver.daemons.door import tapes
from streamver.daemons.door.guards import Guards

from streamver import Verifier
from streamver.dsp.landmarks import landmarks
from streamver.io.audio import convert
from streamver.speakers.store import Store, key_of

from ... import answers, copying
from ...voices import COLLEAGUE, OWNER, RATE, STRANGER, visit, voice
from .rig import Building, reasons, speak

ANA = key_of("ana")


@pytest.mark.parametrize("edit", copying.edits(None))
def test_an_edited_copy_is_refused_and_fresh_speech_is_not(verifier, edit):
    building, edits = Building(verifier), copying.edits(np.random.default_rng(0))
    assert building.attempt(visit(OWNER)) == "match"
    for heard in visit(OWNER), voice(OWNER)[5 * RATE : 11 * RATE]:
        copy = np.clip(edits[edit](heard / 32768), -1, 1)
        # Noise can spoil the voice so much that the guard is not asked.
        assert building.attempt(copy) in ("replay", *["mismatch"] * ("noise" in edit))
    assert building.attempt(visit(OWNER, 1)) == "match"


def test_a_copy_is_refused_at_another_rate_and_door_and_with_no_name(verifier):
    building = Building(verifier)
    assert building.attempt(convert(visit(OWNER), RATE, 44_100), rate=44_100) == "match"
    assert building.attempt(visit(OWNER), None, "back") == "replay"


def test_the_same_chime_before_every_visit_is_no_copy(verifier):
    building, chime = Building(verifier), (answers.chime() * 32768).astype(np.int16)
    assert [building.attempt(np.r_[chime, visit(OWNER, n)]) for n in (0, 1, 3)] == 3 * ["match"]


@pytest.mark.parametrize("name", ["ana", None])
def test_what_the_owner_said_in_vain_is_a_replay_too(verifier, name):
    building, speech = Building(verifier), visit(OWNER)
    for start in range(0, 4 * 12_000, 12_000):
        assert building.attempt(speech[start : start + 12_000], name) == "too_little_speech"
    assert building.attempt(speech) == "replay"


def test_a_door_that_overhears_an_attempt_does_not_spoil_it(verifier):
    building, speech = Building(verifier), visit(OWNER)
    building.front.claim(b"ana", 0)
    assert building.attempt(speech[:12_000], "ana", "back", wait=0) == "too_little_speech"
    building.back.tick(0)
    speak(building.front, speech)
    assert reasons(building.outlet)[-1] == "match"


def test_the_rest_of_an_utterance_is_a_replay_after_a_power_cut(store):
    building, speech = Building(Verifier(store)), visit(OWNER, 1, seconds=8)
    building.front.claim(b"ana", 0)
    speak(building.front, speech)
    building.save()
    with (store / "heard" / f"{ANA}.accepted").open("ab") as file:
        file.write(b"torn")
    building.restart()
    assert building.attempt(speech[4 * RATE :]) == "replay"
    assert building.attempt(visit(OWNER, 3)) == "match"
    building.save()
    building.restart()
    assert building.attempt(visit(OWNER, 3)) == "replay"


@pytest.mark.parametrize("cached", [True, False])
def test_an_enrolment_that_was_replaced_is_still_a_replay(store, cached):
    Verifier(store).enrol("ana", voice(OWNER, "visit")[: 20 * RATE], RATE, replace=True)
    Verifier(store).enrol("ana", voice(OWNER, "visit")[20 * RATE :], RATE, add=True)
    if not cached:
        shutil.rmtree(store / "cache")
    copy = copying.at_speed(voice(OWNER)[5 * RATE : 11 * RATE] / 32768, 1.01)
    assert Building(Verifier(store)).attempt(copy) == "replay"


def test_the_landmarks_of_an_older_store_still_count(store):
    (store / "heard" / f"{ANA}.f32").write_bytes(landmarks(visit(OWNER)).tobytes())
    with zipfile.ZipFile(store / "speakers" / f"{ANA}.zip", "a") as entry:
        entry.writestr("former.f32", landmarks(visit(OWNER, 1)).tobytes())
    shutil.rmtree(store / "cache")
    Verifier(store).enrol("ana", voice(OWNER), RATE, replace=True)
    building = Building(Verifier(store))
    assert [building.attempt(visit(OWNER, n)) for n in (3, 0, 1)] == ["match", "replay", "replay"]


def test_a_stranger_cannot_talk_until_the_owner_is_forgotten(verifier, monkeypatch):
    monkeypatch.setattr(tapes, "_LIMITS", dict.fromkeys(tapes._LIMITS, 4_096))
    building = Building(verifier)
    assert building.attempt(visit(OWNER)) == "match"
    for n in range(4):
        assert building.attempt(visit(STRANGER, n)) == "mismatch"
    assert building.attempt(visit(OWNER), wait=86_400) == "replay"


def test_a_tapes_file_holds_the_latest_frames_and_stays_small(store, monkeypatch):
    monkeypatch.setattr(tapes, "_LIMITS", {"accepted": 160})
    guards, rng, said = Guards(Store(store)), np.random.default_rng(0), b""
    for _ in range(60):
        for n_frames in rng.integers(1, 9, rng.integers(1, 4)):
            guards.tapes.append((ANA, "accepted"), frames := rng.bytes(16 * n_frames))
            said += frames
        assert guards.save({})
        (loaded := tapes.Tapes(Store(store))).follow([ANA])
        assert loaded.all[ANA, "accepted"].content == said[-160:]
        assert (store / "heard" / f"{ANA}.accepted").stat().st_size <= 400


def test_a_copy_is_known_backwards_and_beside_a_louder_voice(verifier):
    for n in range(3):
        copy, other = voice(OWNER)[5 * n * RATE :][: 5 * RATE], visit(COLLEAGUE, n, 0.7)
        for changed in copy[::-1], np.r_[other, copy // 4], np.insert(copy // 4, RATE // 2, other):
            assert Building(verifier).attempt(changed) in ("replay", "mismatch")


@pytest.mark.parametrize(("claimed", "reason"), [(b"ben", "mismatch"), (b"ana", "not_allowed")])
def test_what_is_said_under_another_name_or_after_a_refusal_is_a_replay(verifier, claimed, reason):
    building = Building(verifier, speakers=("ben",))
    building.front.claim(claimed, 0)
    speak(building.front, visit(OWNER, 1))
    assert reasons(building.outlet) == [reason]
    assert building.attempt(visit(OWNER, 1), door="back") == "replay"


def test_what_is_heard_before_a_tape_is_loaded_goes_after_it(store):
    (path := store / "heard" / f"{ANA}.refused").write_bytes(32 * b"a")
    guards = Guards(Store(store))
    guards.tapes.append((ANA, "refused"), 16 * b"b")
    assert guards.save({})
    assert path.read_bytes() == guards.tapes.all[ANA, "refused"].content == 32 * b"a" + 16 * b"b"
