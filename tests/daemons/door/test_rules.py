"""The state machine on its own, with time under the test's control."""

import json
from collections import Counter
from concurrent.futures import Future

import numpy as np
import pytest
from msgspec.structs import replace
from streamver.daemons.door.listening import MAX_AHEAD_SECONDS
from streamver.daemons.door.lockout import Lockout
from streamver.daemons.door.packets import Packet
from streamver.daemons.door.replay import ReplayGuard
from streamver.daemons.door.rules import Door, Memory

from streamver import Settings, Verifier
from streamver.settings import ConfirmSettings, DoorSettings

from ...voices import OWNER, RATE, STRANGER, hiss, visit


class Outlet:
    def __init__(self):
        self.decisions, self.rescorings = [], []

    def score(self, door, score):
        assert score.attempt not in [attempt for attempt, _ in self.decisions]

    def decide(self, door, attempt, update, now):
        self.decisions.append((attempt, update))

    def rescore(self, rescoring, reply):
        self.rescorings.append(future := Future())
        return future


def door_of(verifier, **settings):
    own = Verifier(settings=replace(verifier.settings, doors={"front": DoorSettings(**settings)}))
    return Door("front", own, ReplayGuard(own.store), outlet := Outlet(), Memory()), outlet


def test_lockouts_double_up_to_a_quarter_of_an_hour_until_an_accept():
    lockout, now = Lockout(), 0
    for seconds in (60, 120, 240, 480, 900, 900, None, 60):
        if seconds is None:
            lockout.succeed("ana")
            continue
        for _ in range(5):
            assert not lockout.is_locked("ana", now)
            lockout.fail("ana", now)
        assert lockout.is_locked("ana", now + seconds - 1)
        assert not lockout.is_locked(None, now)
        now += seconds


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
    assert [rescoring.cancelled() for rescoring in outlet.rescorings] == [False]
    door.claim(b"ana", 1)
    assert [rescoring.cancelled() for rescoring in outlet.rescorings] == [True]


def test_a_fault_in_the_engine_fails_closed(verifier, monkeypatch):
    door, outlet = door_of(verifier)
    monkeypatch.setattr(ReplayGuard, "admit", lambda *_: 1 / 0)
    door.claim(b"ana", 0)
    door.audio(Packet(0, RATE, visit(OWNER).tobytes()), 0)
    assert [update[-2:] for _, update in outlet.decisions] == [("undecided", "fault")]


def test_a_listening_door_takes_only_so_much_audio_ahead_of_time(verifier):
    door, _ = door_of(verifier, mode="listen", false_accept_rate=0.01)
    for seq in range(10):
        door.audio(Packet(seq, RATE, hiss(10).tobytes()), 0)
    assert door.counts["too_fast"] == 10 - MAX_AHEAD_SECONDS / 10


FAULTS = {"": 87, "lose": 4, "repeat": 4, "garbage": 2, "stall": 1, "restart": 1, "reboot": 1}


def visits(rng):
    """Yield claims as ids, and 100 ms pieces of speech as (tag, voice, clip, start)."""
    for attempt in map(str, range(25)):
        who, clip = rng.choice([OWNER, STRANGER]), rng.integers(6)
        tag = attempt if rng.random() < 0.5 else None
        yield attempt
        yield from ((tag, who, clip, start) for start in range(0, 3 * RATE, 1600))


@pytest.mark.parametrize("seed", range(12))
def test_random_faults_never_bring_two_decisions_or_an_unearned_accept(verifier, seed):
    rng = np.random.default_rng(seed)
    door, outlet = door_of(verifier)
    now, seq, sent, claimed_at, owners_audio, spent = 0.0, 0, [], {}, [], set()
    for event in visits(rng):
        fault = rng.choice(list(FAULTS), p=np.array(list(FAULTS.values())) / 100)
        now += rng.uniform(1, 90) if fault == "stall" else 0.1
        seq = 0 if fault == "reboot" else seq + 1
        if fault == "garbage":
            door.claim(rng.bytes(rng.integers(20)), now)
        if fault == "restart":
            door.bar("source_lost", now)
            door = Door("front", door._verifier, door._guard, outlet, door._memory)
        sent.append((seq, event))
        echo = sent[-rng.integers(1, min(len(sent), 60) + 1)]
        for number, message in {"lose": [], "repeat": [sent[-1], echo]}.get(fault, sent[-1:]):
            n_before = len(outlet.decisions)
            if isinstance(message, str):
                claimed_at.setdefault(message, now)
                door.claim(json.dumps({"speaker": "ana", "attempt": message}).encode(), now)
            else:
                tag, who, clip, start = message
                owners_audio += [(now, clip, start)] * int(who == OWNER)
                door.audio(
                    Packet(number, RATE, visit(who, clip)[start:][:1600].tobytes(), tag), now
                )
            for attempt, update in outlet.decisions[n_before:]:
                if update.decision == "accept":
                    heard = {piece[1:] for piece in owners_audio if piece[0] >= claimed_at[attempt]}
                    assert len(heard - spent) >= 3
                    assert now - claimed_at[attempt] <= 8
                    spent |= heard
        door.tick(now)
    door.tick(now + 9)
    counts = Counter(attempt for attempt, _ in outlet.decisions)
    assert set(counts.values()) == {1}
    assert set(claimed_at) <= set(counts)
    assert {"accept", "reject"} <= {update.decision for _, update in outlet.decisions}


def speak(door, pcm, start=0.0, **tags):
    for at in range(0, len(pcm), 320):
        door.audio(Packet(at, RATE, pcm[at : at + 320].tobytes(), **tags), start + at / RATE)


def reasons(outlet):
    return [update.reason for _, update in outlet.decisions]


def test_what_is_said_after_an_accept_opens_no_other_door_meanwhile(verifier):
    door, outlet = door_of(verifier)
    other = Door("front", door._verifier, door._guard, outlet, Memory())
    other.name, speech = "back", visit(OWNER, 1, seconds=6)
    other._verifier.settings.doors["back"] = DoorSettings()
    door.claim(b"ana", 0)
    speak(door, speech)
    other.claim(b"ana", 6.1)
    speak(other, speech[2 * RATE :], 6.1)
    assert reasons(outlet) == ["match", "replay"]


def test_a_listening_door_accepts_a_second_remark_over_faint_noise(verifier):
    door, outlet = door_of(verifier, mode="listen", false_accept_rate=0.01)
    speech = np.r_[hiss(1, 0), visit(OWNER, 1, 3), hiss(2, 0), visit(OWNER, 4, 3), hiss(2, 0)]
    speak(door, speech + hiss(11))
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
