"""Real speech at doors where something is off, through the API."""

from functools import cache

import numpy as np
import pytest
import soxr

from streamver import EnrolmentError, Settings, Verifier
from streamver.engine import NOBODY
from streamver.io.audio import audio_files, read_file
from streamver.scoring.gallery import Others
from streamver.settings import DoorSettings

from ..voices import RATE, cli, decide, hiss

SECONDS = np.arange(RATE * 2 // 5) / RATE
CHIMES = {
    "beep": np.sin(2 * np.pi * 880 * SECONDS),
    "bell": sum(np.sin(2 * np.pi * 660 * k * SECONDS) / k for k in (1, 2, 3))
    * np.exp(-6 * SECONDS),
}


class Condition:
    def __init__(self, folder):
        self.folder, self.clip = folder, cache(self._clip)
        rows = [line.split() for line in (folder / "trials.txt").read_text().splitlines()]
        self.owners = [(name, clip) for name, clip, label in rows if label == "target"]
        self.strangers = [(name, clip) for name, clip, label in rows if label != "target"]

    def enrolment(self, name):
        return read_file(self.folder / "enrol" / f"{name}.wav")

    def _clip(self, clip):
        return read_file(self.folder / "test" / f"{clip}.wav")

    def accepted(
        self, verifier, trials, change=np.asarray, rate=RATE, enrolled=np.asarray, others=NOBODY
    ):
        """The share that gets in, with each claimed speaker enrolled on their own."""
        engine, profiler, galleries = verifier.engine, verifier.engine.profiler, {}
        for name in {name for name, _ in trials}:
            recording = profiler.analyse(enrolled(self.enrolment(name)))
            galleries[name] = engine.gallery({name: profiler.checked_profile([recording])}, others)
        outcomes = []
        for name, clip in trials:
            attempt = engine.attempt(galleries[name], name, rate)
            attempt.feed(change(self.clip(clip)))
            outcomes.append(attempt.finish().decision == "accept")
        return np.mean(outcomes)


@pytest.fixture(scope="module")
def booth(trials):
    return Condition(trials / "booth")


@pytest.fixture(scope="module")
def usually(booth, verifier):
    return booth.accepted(verifier, booth.owners)


@pytest.mark.parametrize("chime", CHIMES)
def test_a_chime_before_the_speech_costs_no_owners(booth, verifier, usually, chime):
    sound = (3000 * CHIMES[chime]).astype(np.int16) + hiss(0.4)
    assert booth.accepted(verifier, booth.owners, lambda pcm: np.r_[sound, pcm]) >= usually - 0.05


def test_faint_speech_on_a_large_offset_enrols_and_gets_in(booth, verifier, usually):
    def mems(pcm):
        return np.rint(pcm * (52 / pcm.std()) - 1800).astype(np.int16)

    assert booth.accepted(verifier, booth.owners, mems, enrolled=mems) >= usually - 0.05


def test_a_wide_band_enrolment_serves_an_intercom_at_8_khz(booth, verifier):
    def narrow(pcm):
        return soxr.resample(pcm, RATE, 8000)

    def through_it(pcm):
        return soxr.resample(narrow(pcm), 8000, RATE)

    as_if = booth.accepted(verifier, booth.owners, narrow, 8000, through_it)
    # A floor against slipping back. The aim is no gap at all; docs/accuracy.md gives the figures.
    assert booth.accepted(verifier, booth.owners, narrow, 8000) >= max(as_if - 0.12, 0.55)
    assert booth.accepted(verifier, booth.strangers, narrow, 8000) <= 0.01


def test_an_enrolment_at_the_wrong_rate_is_refused_with_its_cause(trials, tmp_path):
    verifier, n_refused, files = Verifier(tmp_path), 0, audio_files(trials / "slowed" / "enrol")
    for path in files:
        try:
            verifier.enrol(path.stem, read_file(path), RATE)
        except EnrolmentError as error:
            n_refused += "true sample rate" in str(error)
    assert n_refused >= 0.8 * len(files)


def test_a_struggling_owner_can_add_other_days_and_then_gets_in(trials, tmp_path):
    porch, verifier = Condition(trials / "porch"), Verifier(tmp_path)
    clips = [porch.clip(clip) for name, clip in porch.owners if name == "f-2277"]
    verifier.enrol("eve", porch.enrolment("f-2277"), RATE)

    def n_accepted():
        return sum(decide(verifier, "eve", clip).decision == "accept" for clip in clips[5:])

    assert n_accepted() == 0
    verifier.enrol("eve", np.concatenate(clips[:5]), RATE, add=True)
    assert n_accepted() >= 4  # of 15: a floor against slipping back, not a target


@pytest.mark.parametrize("fault", ["doubled", "swapped", "television"])
def test_five_others_who_are_enrolled_hold_the_rate_with_no_calibration(trials, verifier, fault):
    door, profile = Condition(trials / fault), verifier.engine.profiler.profile
    peers = {path.stem: profile(read_file(path)) for path in audio_files(door.folder / "site")}
    assert door.accepted(verifier, door.strangers, others=Others(peers=peers)) <= 0.015


def test_others_lower_the_bound_only_if_they_enrolled_through_this_door(trials, tmp_path):
    porch, settings = (
        Condition(trials / "porch"),
        Settings(doors={"front": DoorSettings(), "back": DoorSettings()}),
    )
    verifier, (name, clip) = Verifier(tmp_path, settings=settings), porch.owners[0]
    verifier.enrol(name, porch.enrolment(name), RATE)

    def lead(door):
        attempt = verifier.attempt(name, RATE, door=door)
        bound, attempt.test = attempt.test.accept_above, verifier.engine.endless_test()
        attempt.feed(porch.clip(clip))
        return attempt.finish().evidence - bound

    alone = lead("front")
    assert len(verifier.advice()) == 2
    for path in audio_files(porch.folder / "site"):
        verifier.enrol_recordings(path.stem, [read_file(path)], door="front")
    assert lead("back") <= alone + 1e-3 < lead("front")
    assert ["--door back" in line for line in verifier.advice()] == [True]


def test_enrol_says_what_would_help(booth, tmp_path):
    done = cli("enrol", "eve", audio_files(booth.folder / "enrol")[0], "--store", tmp_path)
    assert "streamver calibrate" in done.stdout
