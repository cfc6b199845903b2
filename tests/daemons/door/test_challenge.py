"""A door with a challenge, with time under the test's control."""

import numpy as np
import pytest
from streamver.daemons.audio.loudspeaker import spoken
from streamver.daemons.door.packets import Packet

from streamver import Settings, Verifier
from streamver.models.recogniser import Recogniser
from streamver.settings import ConfirmSettings

from ...voices import OWNER, RATE, hiss, visit
from .rig import Building, reasons, speak

WORDS = "happy", "left", "down", "yes", "stop"


@pytest.fixture
def confirming(store, campplus, monkeypatch):
    monkeypatch.setattr(Recogniser, "draw", lambda _: WORDS)
    return Verifier(store, settings=Settings(confirm=ConfirmSettings(model=campplus)))


def test_the_owner_gets_in_but_her_words_cut_out_and_played_again_do_not(confirming):
    building = Building(confirming, challenge=True)
    assert building.attempt(spoken(WORDS[::-1], OWNER), None) == "wrong_words"
    assert building.attempt(spoken(WORDS, OWNER)) == "replay"
    assert Building(confirming, challenge=True).attempt(spoken(WORDS, OWNER)) == "match"


def test_wrong_words_lead_to_a_lockout(verifier):
    building = Building(verifier, challenge=True)
    said = [building.attempt(lambda words: spoken(words[::-1])) for _ in range(6)]
    assert said == [*5 * ["wrong_words"], "locked_out"]


def test_a_listening_door_waits_out_the_pause_before_the_answer(confirming):
    building = Building(confirming, challenge=True, mode="listen", false_accept_rate=0.01)
    speech = np.r_[hiss(1), visit(OWNER, seconds=1), hiss(3, seed=1), spoken(WORDS, OWNER), hiss(1)]
    speak(building.front, speech)
    building.outlet.finish_rescoring()
    assert (len(building.outlet.prompts), reasons(building.outlet)) == (1, ["match"])


@pytest.mark.parametrize(("was_played", "reason"), [(True, "no_audio"), (False, "fault")])
def test_a_door_is_deaf_while_it_speaks_and_shut_if_it_cannot(verifier, was_played, reason):
    building = Building(verifier, challenge=True, loudspeaker="hall")
    door, outlet = building.front, building.outlet
    door.claim(b"ben", 0)
    door.audio(Packet(0, RATE, spoken(outlet.prompts[0].words).tobytes()), 1)
    outlet.speaking[0](was_played, 5)
    door.tick(18)
    assert len(outlet.decisions) == (not was_played)
    door.tick(20)
    assert reasons(outlet) == [reason]
