"""Seeded faults of every kind at once, against the state machine."""

import json
import os
import shutil
from collections import Counter

import numpy as np
import pytest
from streamver.daemons.door import guards
from streamver.daemons.door.packets import Packet

from streamver import Settings, Verifier
from streamver.settings import ConfirmSettings
from streamver.speakers.store import key_of

from ...voices import OWNER, RATE, STRANGER, visit
from .rig import Building

FAULTS = {"": 85, "lose": 4, "repeat": 4, "garbage": 2, "stall": 1, "restart": 1, "reboot": 1}
FAULTS |= {"remove": 0.5, "damage": 0.5, "stray": 1}


def visits(rng, n_visits):
    """Yield claims as ids, and 100 ms pieces of speech as (tag, voice, clip, start)."""
    for attempt in map(str, range(n_visits)):
        who, clip = rng.choice([OWNER, STRANGER]) if int(attempt) else OWNER, rng.integers(6)
        tag = attempt if rng.random() < 0.5 else None
        yield attempt
        yield from ((tag, who, clip, start) for start in range(0, 3 * RATE, 1600))


@pytest.mark.parametrize(("seed", "second_stage"), [(seed, seed > 12) for seed in range(1, 16)])
def test_random_faults_never_bring_two_decisions_or_an_unearned_accept(
    store, request, monkeypatch, seed, second_stage
):
    monkeypatch.setattr(guards, "stricter", lambda *_: 1)  # or there would be few accepts to check
    confirm = ConfirmSettings(model=request.getfixturevalue("campplus")) if second_stage else None
    building, rng = (
        Building(Verifier(store, settings=Settings(confirm=confirm))),
        np.random.default_rng(seed),
    )
    outlet, entry = building.outlet, store / "speakers" / f"{key_of('ana')}.zip"
    sound, is_sound = entry.read_bytes(), True
    seq, sent, claimed_at, owners_audio, spent = 0, [], {}, [], set()
    for event in visits(rng, 25):
        fault = rng.choice(list(FAULTS), p=np.array(list(FAULTS.values())) / 100)
        now = outlet.now = outlet.now + (rng.uniform(1, 90) if fault == "stall" else 0.1)
        outlet.is_lagging, n_before = fault == "stall", len(outlet.decisions)
        seq = 0 if fault == "reboot" else seq + 1
        if fault == "garbage":
            building.front.claim(rng.bytes(rng.integers(20)), now)
        elif fault == "restart":
            building.front.bar("source_lost", now)
            building.reconnect()
        elif fault in ("remove", "damage"):
            entry.write_bytes(sound[:999])
            if fault == "remove":
                entry.unlink()
            is_sound = False
        elif fault == "stray":
            shutil.copy(entry.with_stem(key_of("ben")), entry.with_stem(f"{entry.stem} (1)"))
        elif not is_sound and rng.random() < 0.2:
            is_sound = bool(entry.write_bytes(sound))
        if fault in ("remove", "damage", "stray"):
            os.utime(entry.parent, (now, now))  # by the test's clock
        if rng.random() < 0.3:
            building.catch_up()
        sent.append((seq, event))
        echo = sent[-rng.integers(1, min(len(sent), 60) + 1)]
        for number, message in {"lose": [], "repeat": [sent[-1], echo]}.get(fault, sent[-1:]):
            if isinstance(message, str):
                claimed_at.setdefault(message, now)
                claim = {"attempt": message} | ({"speaker": "ana"} if int(message) % 3 else {})
                building.front.claim(json.dumps(claim).encode(), now)
            else:
                tag, who, clip, start = message
                owners_audio += [(now, clip, start)] * int(who == OWNER)
                pcm = visit(who, clip)[start:][:1600].tobytes()
                building.front.audio(Packet(number, RATE, pcm, tag), now)
        if outlet.rescorings and (outlet.is_lagging or rng.random() < 0.4):
            outlet.finish_rescoring()
        building.front.tick(now)
        for attempt, update in outlet.decisions[n_before:]:
            if update.decision == "accept":
                heard = {piece[1:] for piece in owners_audio if piece[0] >= claimed_at[attempt]}
                assert (update.speaker, is_sound, outlet.is_lagging) == ("ana", True, False)
                assert len(heard - spent) >= 3
                assert now - claimed_at[attempt] <= 8
                spent |= heard
    building.front.tick(now + 9)
    counts = Counter(attempt for attempt, _ in outlet.decisions)
    assert set(counts.values()) == {1}
    assert set(claimed_at) <= set(counts)
    verdicts = Counter(update.decision for _, update in outlet.decisions)
    assert {"accept", "reject"} <= set(verdicts)
    assert all(building.front.counts[verdict] == n for verdict, n in verdicts.items())
