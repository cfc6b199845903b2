import shutil
import sqlite3
import time

import numpy as np
import pytest

from streamver import StoreError, Verifier
from streamver.speakers.history import REFUSALS, Event, Filter
from streamver.speakers.people import set_cards
from streamver.speakers.store import Store, key_of

from ..voices import OWNER, RATE, cli, voice


@pytest.fixture
def kept(store):
    (own := Store(store)).history.create()
    own.update_history(own.survey()[0])
    return own


def events(store, limit=1_000, **wanted):
    return store.history.events(Filter(**wanted), limit=limit)[0]


def test_filters_and_pages_agree_with_a_plain_list(kept):
    rng = np.random.default_rng(0)
    columns = range(1, 30), ["match", "replay", "mismatch"], ["front", "back"], ["ana", "ben", None]
    kept.history.add(Event(*(own[rng.integers(len(own))] for own in columns)) for _ in range(300))
    everything = events(kept)
    assert len(everything) == 302
    for speaker, door, what in [
        ("ana", None, ()),
        (None, "back", REFUSALS),
        ("ben", "front", ("match",)),
    ]:
        expected = [
            own
            for own in everything
            if speaker in (None, own.speaker)
            and door in (None, own.door)
            and own.what in (what or [own.what])
        ]
        paged, last = [], Event(np.inf, "match")
        while page := events(
            kept, 7, speaker=speaker, door=door, what=what, before=last.time, before_id=last.id
        ):
            paged, last = paged + page, page[-1]
        assert paged == expected != []


@pytest.mark.parametrize("how", ["command", "deleted file"])
def test_a_removed_name_is_nowhere_in_the_files_even_while_they_are_open(kept, how):
    Verifier(kept.root).enrol("Wilhelmina", voice(OWNER), RATE)
    reader = sqlite3.connect(kept.history.path)
    reader.execute("SELECT count(*) FROM events").fetchall()
    kept.history.add([Event(time.time(), "match", "front", "Wilhelmina")] * 500)
    if how == "command":
        kept.remove("Wilhelmina")
    else:
        (kept.root / "speakers" / f"{key_of('Wilhelmina')}.zip").unlink()
    assert cli("history", "--store", kept.root).stdout.count("(removed)") == 502
    kept.history.add([Event(time.time(), "unknown_speaker", "front", "Wilhelmina")])
    assert not any(b"Wilhelmina" in path.read_bytes() for path in kept.root.glob("history.db*"))
    Verifier(kept.root).enrol("Wilhelmina", voice(OWNER), RATE)
    assert [own.what for own in events(kept, speaker="Wilhelmina")] == ["enrolled"]
    reader.close()


def test_only_what_is_too_old_is_pruned(kept):
    kept.history.add(Event(time.time() - days * 86_400, "match") for days in [29] + 5_001 * [31])
    assert [kept.history.prune(30), kept.history.prune(30)] == [True, False]
    assert len(events(kept, what=("match",))) == 1


def test_a_damaged_history_is_named_and_stops_no_removal(kept):
    kept.history.path.write_bytes(b"not a database" * 100)
    assert "history.db is damaged" in cli("history", "--store", kept.root).stderr
    with pytest.raises(StoreError, match="is removed, but may still be in the history"):
        kept.remove("ana")
    assert Verifier(kept.root).speakers() == ["ben"]


def test_cards_are_one_persons_and_outlast_new_recordings_and_a_copy(kept, tmp_path):
    assert (
        "0042, 04:A2"
        in cli("speakers", "cards", "ana", "0042", "04:A2", "--store", kept.root).stdout
    )
    with pytest.raises(StoreError, match="already stands for 'ana'"):
        set_cards(kept, "ben", [" 0042"], kept.survey()[0])
    assert len(events(kept)) == 2  # cards are no enrolment
    Verifier(kept.root).enrol("ana", voice(OWNER, "visit"), RATE, replace=True)
    shutil.copytree(kept.root / "speakers", tmp_path / "other" / "speakers")
    assert "cards 0042, 04:A2" in cli("speakers", "--store", tmp_path / "other").stdout
