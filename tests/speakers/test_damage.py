"""Stray and damaged files cost one speaker at most, and never change anyone's name."""

import os
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamver import StoreError, Verifier
from streamver.speakers.store import key_of

from ..voices import COLLEAGUE, OWNER, RATE, STRANGER, cli, decide, visit

ANA, BEN = (f"{key_of(name)}.zip" for name in ("ana", "ben"))


def named(verifier):
    """Whom each voice is taken for, with no claim."""
    updates = [decide(verifier, None, visit(who)) for who in (OWNER, COLLEAGUE, STRANGER)]
    return [update.speaker for update in updates]


@pytest.mark.parametrize(
    "copy", [ANA.replace(".", " (1)."), f"._{ANA}", f"{ANA}.bak", "0" * 32 + ".zip", ANA.upper()]
)
def test_a_second_copy_is_ignored_and_reported(store, copy):
    shutil.copy(store / "speakers" / ANA, store / "speakers" / copy)
    verifier = Verifier(store)
    assert (named(verifier), verifier.speakers()) == (["ana", "ben", None], ["ana", "ben"])
    assert [copy in problem for problem in verifier.profiles.snapshot().problems] == [True]
    verifier.remove("ana")
    assert named(verifier) == [None, "ben", None]


def test_one_persons_file_under_anothers_key_is_neither(store):
    shutil.copy(store / "speakers" / ANA, store / "speakers" / BEN)
    with pytest.raises(StoreError, match="misplaced copy of 'ana'"):
        Verifier(store).attempt("ben", RATE)
    assert named(Verifier(store)) == ["ana", None, None]


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: os.symlink(path, path)])
def test_what_is_no_file_is_never_opened(store, make):
    make(store / "speakers" / f"{key_of('cy')}.zip")
    assert named(Verifier(store)) == ["ana", "ben", None]


@given(
    folders=st.sets(st.sampled_from(["speakers", "cache"]), min_size=1),
    place=st.integers(-300, 300) | st.integers(0, 60_000),
    harm=st.sampled_from(["flip", "cut", "zero", "swap"]),
    bit=st.integers(0, 7),
)
def test_random_damage_misnames_nobody_and_spares_the_others(
    verifier, scratch, folders, place, harm, bit
):
    shutil.rmtree(store := scratch.with_name("store"), ignore_errors=True)
    shutil.copytree(verifier.store.root, store)
    for path in (next((store / folder).glob(f"{key_of('ana')}.*")) for folder in folders):
        data = bytearray(path.read_bytes())
        data[place] ^= 1 << bit
        harmed = {
            "flip": data,
            "cut": data[:place],
            "zero": data[:place] + bytes(len(data[place:])),
            "swap": path.with_stem(key_of("ben")).read_bytes(),
        }
        path.write_bytes(harmed[harm])
    found = named(Verifier(store, engine=verifier.engine))
    assert found[1:] == ["ben", None]
    assert found[0] == "ana" or (found[0] is None and "speakers" in folders)


def test_speakers_and_check_name_every_damaged_file(store, tmp_path):
    for name, place in ((ANA, -30), (BEN, 50_000)):  # in the directory; in the audio
        data = bytearray((store / "speakers" / name).read_bytes())
        data[place if place > 0 else data.rindex(b"PK\1\2")] ^= 1
        (store / "speakers" / name).write_bytes(data)
    listed = cli("speakers", "--store", store)
    assert (listed.returncode, listed.stdout[:4], ANA in listed.stderr) == (0, "ben\t", True)
    (config := tmp_path / "c.toml").write_text(f'store = "{store}"\n[mqtt]\nport = 1\n[doors.a]')
    checked = cli("--config", config, "--check", name="streamverd").stdout
    assert ("FAIL  store" in checked, ANA in checked, BEN in checked) == (True, True, True)


def test_a_file_that_is_copied_in_slowly_is_noticed(store):
    verifier, whole = Verifier(store), (store / "speakers" / ANA).read_bytes()
    for data, name in ((whole[:5000], None), (whole, "ana")):
        (store / "speakers" / ANA).write_bytes(data)
        assert decide(verifier, None, visit(OWNER)).speaker == name


@pytest.mark.parametrize("words", [["speakers"], ["speakers", "remove", "ana"]])
def test_a_person_with_no_record_leaves_nothing_behind(store, words):
    (store / "heard" / f"{key_of('ana')}.accepted").write_bytes(bytes(8))
    (store / "speakers" / ANA).unlink()
    cli(*words, "--store", store)
    assert {path.stem for path in store.rglob("*.*")} == {key_of("ben")}
