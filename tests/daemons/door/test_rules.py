"""The state machine on its own, with time under the test's control."""

import time
from collections import Counter

import numpy as np
import pytest
from streamver.daemons.door.listening import MAX_AHEAD_SECONDS
from streamver.daemons.door.packets import Packet
from streamver.daemons.door.replay import ReplayGuard

from streamver import Settings, Verifier
from streamver.settings import ConfirmSettings

from ...voices import OWNER, RATE, STRANGER, hiss, visit, voice
from .rig import Building, door_of, reasons, speak


def test_enough_speech_but_not_enough_evidence_is_a_reject(verifier):
    door, outlet = door_of(verifier)
    door.claim(b"ana", 0)
    door.audio(Packet(0, RATE, visit(OWNER, seconds=0.5).tobytes()), 0)
    door._visit.attempt.test.accept_above = 99
    door.audio(Packet(1, RATE, visit(OWNER)[8000:].tobytes(), end=True), 0)
    assert outlet.decisions[0][1][-2:] == ("reject", "not_proven")


def test_an_attempt_that_ends_takes_its_rescoring_back(store, campplus):
    confirming = Verifier(store, settings=Settings(confirm=ConfirmSettings(model=campplus)))
    door, outlet = door_of(confirming)
    door.claim(b"ana", 0)
    door.audio(Packet(0, RATE, visit(OWNER, seconds=2).tobytes()), 0)
    assert [future.cancelled() for future, *_ in outlet.rescorings] == [False]
    door.claim(b"ana", 1)
    assert [future.cancelled() for future, *_ in outlet.rescorings] == [True]


def test_a_fault_in_the_engine_fails_closed(verifier, monkeypatch):
    door, outlet = door_of(verifier)
    monkeypatch.setattr(ReplayGuard, "is_copy", lambda *_: 1 / 0)
    door.claim(b"ana", 0)
    door.audio(Packet(0, RATE, visit(OWNER).tobytes()), 0)
    assert [update[-2:] for _, update in outlet.decisions] == [("undecided", "fault")]


def test_a_listening_door_takes_only_so_much_audio_ahead_of_time(verifier):
    door, _ = door_of(verifier, mode="listen", false_accept_rate=0.01)
    for seq in range(10):
        door.audio(Packet(seq, RATE, hiss(10).tobytes()), 0)
    assert door.counts["too_fast"] == 10 - MAX_AHEAD_SECONDS / 10


def test_what_is_said_after_an_accept_opens_no_other_door_meanwhile(verifier):
    building, speech = Building(verifier), visit(OWNER, 1, seconds=6)
    door, other, outlet = building.front, building.back, building.outlet
    door.claim(b"ana", 0)
    speak(door, speech)
    other.claim(b"ana", 6.1)
    speak(other, speech[2 * RATE :], 6.1)
    assert reasons(outlet) == ["match", "replay"]


def test_a_listening_door_accepts_a_second_remark_over_faint_noise(verifier):
    door, outlet = door_of(verifier, mode="listen", false_accept_rate=0.01)
    speech = np.r_[hiss(1, 0), visit(OWNER, 1), hiss(2, 0), visit(OWNER, 3), hiss(2, 0)]
    speak(door, speech + hiss(15))
    assert reasons(outlet) == ["match", "match"]


def test_tagged_audio_starts_no_attempt_at_a_listening_door(verifier):
    door, outlet = door_of(verifier, mode="listen", false_accept_rate=0.01)
    door.claim(b'{"speaker": "ana", "attempt": "x"}', 0)
    speech = np.r_[visit(STRANGER, seconds=2), hiss(2), visit(OWNER, 1)]
    door.audio(Packet(0, RATE, speech.tobytes(), "x"), 0)
    assert reasons(outlet) == ["mismatch"]


def test_a_claims_id_is_remembered_for_ten_minutes(verifier):
    door, outlet = door_of(verifier)
    for now in (0, 599, 601):
        door.claim(b'{"speaker": "cy", "attempt": 1}', now)
    assert len(outlet.decisions) == 2


@pytest.mark.parametrize(
    ("change", "counted", "reason"),
    [
        ({}, "accept", "match"),
        ({"is_lagging": True}, "undecided", "lag"),
        ({"now": 8.1}, "undecided", "timeout"),
        ({"is_open": False}, "dropped", "match"),
    ],
)
def test_an_accept_from_another_thread_is_checked_last_and_counted_as_published(
    store, campplus, change, counted, reason
):
    building = Building(Verifier(store, settings=Settings(confirm=ConfirmSettings(model=campplus))))
    ledger, outlet = building.front.guards.ledger, building.outlet
    for _ in range(4):
        ledger.streak("ana").fail(0, is_strike=False)
    building.front.claim(b"ana", 0)
    building.front.audio(Packet(0, RATE, visit(OWNER).tobytes()), 0)
    vars(outlet).update(change)
    outlet.finish_rescoring()
    assert (reasons(outlet), building.front.counts - Counter(packets=1)) == ([reason], {counted: 1})
    assert bool(ledger.locked_seconds("ana", 9)) == (counted != "accept")


@pytest.mark.parametrize("claim", [b"cy", b"{}"])
@pytest.mark.parametrize("loaded", [True, False])
def test_an_attempt_waits_a_moment_for_a_new_speaker_but_loads_nobody(store, claim, loaded):
    building = Building(Verifier(store))
    Verifier(store).enrol("cy", voice(STRANGER), RATE)
    time.sleep(0.06)  # until the folder's time can be trusted
    building.front.claim(claim, 0)
    building.front.audio(Packet(0, RATE, visit(STRANGER).tobytes()), 0)
    assert reasons(building.outlet) == []
    if loaded:
        building.catch_up()
    building.front.tick(0.1 if loaded else 1)
    assert reasons(building.outlet) == [
        "match" if loaded else {b"cy": "lag", b"{}": "mismatch"}[claim]
    ]
