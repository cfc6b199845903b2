"""Trying again and again, and speaking from afar."""

import time

import numpy as np
import pytest
from streamver.daemons.door import lockout
from streamver.daemons.door.packets import Packet
from streamver.daemons.door.unlocking import Unlock

from streamver import Verifier
from streamver.speakers.store import key_of

from ...intruders import Condition, day_of_trying, fainter
from ...voices import COLLEAGUE, OWNER, RATE, STRANGER, decide, visit, voice
from .rig import Building


def fail(building, times, name="ana", door="front"):
    return [building.attempt(visit(STRANGER, n % 6), name, door, wait=1) for n in range(times)]


def bound(building, door="front"):
    """What an attempt would have to reach."""
    building.attempt(np.zeros(160, np.int16), "ben", door, wait=0)
    return building.outlet.outcomes[-1].accept_above


def test_lockouts_double_up_to_a_quarter_of_an_hour_until_an_accept():
    streak, now = lockout.Streak(), 0
    for seconds in (60, 120, 240, 480, 900, 900, None, 60):
        if seconds is None:
            streak.succeed(now)
            continue
        for _ in range(5):
            assert not streak.seconds_left(now)
            streak.fail(now, is_strike=True)
        assert streak.seconds_left(now + 1) == seconds - 1
        now += seconds


def test_a_refusal_says_how_long_the_lockout_lasts_also_after_a_restart(store):
    building = Building(Verifier(store))
    fail(building, 5)
    assert building.attempt(visit(OWNER), wait=20) == "locked_out"
    building.save()
    building.outlet.now = -1_000  # the monotonic clock starts anywhere
    building.restart()
    assert building.attempt(visit(OWNER), wait=10) == "locked_out"
    assert [own.locked_seconds for own in building.outlet.outcomes] == [0, 0, 0, 0, 60, 40, 30]
    assert building.attempt(visit(OWNER, 1), wait=30) == "match"


@pytest.mark.parametrize(("clock_moves", "is_stricter"), [(-1e6, True), (0, True), (1e6, False)])
def test_failures_raise_the_bound_at_every_door_and_for_every_name_until_they_fade(
    store, monkeypatch, clock_moves, is_stricter
):
    building = Building(Verifier(store))
    bounds = [bound(building, "back")]
    for name, door in ("ana", "front"), (None, "front"), ("ana", "back"):
        fail(building, 1, name, door)
        bounds.append(bound(building, "back"))
    assert all(np.diff(bounds) > 0.05)
    building.save()
    monkeypatch.setattr(time, "time", lambda now=time.time(): now + clock_moves)  # noqa: B008
    building.restart()
    assert bound(building, "back") == pytest.approx(bounds[-is_stricter], abs=0.01)


def test_cutting_the_power_during_an_attempt_counts_as_a_failure(store):
    building = Building(Verifier(store))
    usual = bound(building)
    building.front.claim(b"ana", 0)
    building.front.audio(Packet(99, RATE, visit(STRANGER, seconds=0.7).tobytes()), 0)
    building.save()
    building.restart()
    assert bound(building) > usual


def test_an_accept_forgives_the_owners_near_miss_but_not_a_strangers_tries(verifier):
    building = Building(verifier)
    usual = bound(building)
    assert building.attempt(visit(OWNER, 2, seconds=1)) == "not_proven"
    assert bound(building) > usual
    assert building.attempt(visit(OWNER)) == "match"
    assert bound(building) == pytest.approx(usual, abs=0.01)
    fail(building, 1)
    assert building.attempt(visit(OWNER, 1)) == "match"
    assert bound(building) > usual + 0.1


def test_passing_remarks_raise_only_their_own_doors_bound(verifier):
    building = Building(verifier, mode="listen", false_accept_rate=0.01)
    usual = bound(building, "back")
    fail(building, 2, None)
    assert bound(building, "back") == usual < bound(building)


def test_unlocking_a_name_leaves_the_others_locked(verifier):
    building = Building(verifier)
    usual = bound(building)
    fail(building, 5), fail(building, 5, None)
    building.guards.unlock("front", Unlock(key_of("ana")))
    assert [building.front.ledger.locked_seconds(own, 10) for own in ("ana", None)] == [0, 60]
    building.guards.unlock("front", Unlock())
    assert bound(building) == usual


def test_a_damaged_ledger_shuts_its_door_until_it_is_deleted(store):
    (path := store / "doors" / f"{key_of('front')}.json").write_text('{"streaks": ')
    building = Building(Verifier(store))
    assert (str(path) in building.front.view.fault, building.back.view.fault) == (True, "")
    path.unlink()
    building.catch_up()
    assert not building.front.view.fault


def test_a_day_of_trying_lets_few_strangers_in_and_a_clear_match_still(trials, tmp_path):
    booth, rng = Condition(trials / "booth"), np.random.default_rng(0)
    names = list(rng.permutation(list(booth.enrolments)))
    verifier = booth.verifier(tmp_path, names[:10])
    days = [day_of_trying(verifier, booth.clips[name], rng) for name in names[10:]]
    assert sum(is_in for _, is_in in days) <= 0.03 * len(days)
    clips = [(clip, name) for name in names[:10] for clip in booth.clips[name]]
    assert [days[0][0].attempt(*own) for own in clips].count("match") >= len(clips) / 2


@pytest.mark.parametrize("decibels", [20, 30])
def test_a_door_learns_its_level_from_accepts_and_files_have_none(store, decibels):
    building, rng = Building(Verifier(store)), np.random.default_rng(0)
    faint = fainter(visit(OWNER, 1), decibels, rng)
    assert building.attempt(visit(COLLEAGUE), "ben") == "match"
    building.save()
    building.restart()
    assert building.attempt(faint) == "too_faint"
    assert building.attempt(fainter(visit(OWNER), 8, rng)) == "match"
    assert building.attempt(fainter(visit(OWNER, 3), decibels, rng), door="back") == "match"
    assert decide(building.verifier, "ana", faint, door="front").decision == "accept"


def test_a_door_learns_its_level_from_enrolments_until_it_is_told_to_relearn(store):
    Verifier(store).enrol_recordings("ana", [voice(OWNER)], replace=True, door="front")
    building, rng = Building(Verifier(store)), np.random.default_rng(0)
    knock = np.r_[rng.normal(0, 9_000, 800), np.zeros(4_000)].astype(np.int16)
    assert building.attempt(np.r_[knock, fainter(visit(OWNER), 20, rng)]) == "too_faint"
    assert building.attempt(fainter(visit(OWNER, 1), 20, rng) - 1_800) == "too_faint"
    building.guards.unlock("front", Unlock(relearn_at=time.time()))
    assert building.attempt(fainter(visit(OWNER, 3), 20, rng)) == "match"
