"""The Python API, and what a door hears."""

import numpy as np
import pytest
import soxr
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from streamver import AudioError, ModelError, Settings, SettingsError, UnknownSpeakerError, Verifier
from streamver.io.audio import audio_files, read_file
from streamver.settings import DecisionSettings, ScoringSettings

from .voices import COLLEAGUE, OWNER, RATE, ROOT, STRANGER, decide, hiss, visit, voice

SECONDS = np.arange(6 * RATE) / RATE
NOT_SPEECH = {
    "silence": np.zeros(6 * RATE),
    "constant": np.full(6 * RATE, 0.4),
    "hum": 0.1 * np.sign(np.sin(2 * np.pi * 50 * SECONDS)),
    "hiss": hiss(6, 3000),
    "tone": 0.5 * np.sin(2 * np.pi * 440 * SECONDS),
    "beeps": 0.5 * np.sin(2 * np.pi * 220 * SECONDS) * (SECONDS % 0.5 > 0.2),
    "slam": hiss(6, 8000) * np.exp(-8 * (SECONDS % 2)) / 40000,
}


def last_score(verifier, samples, rate=RATE):
    """The score after all of `samples`, whatever was decided on the way."""
    engine = verifier.engine
    attempt = engine.attempt(engine.gallery({"": engine.profiler.profile(voice(OWNER))}), "", rate)
    attempt.test = engine.endless_test()
    attempt.feed(samples)
    return attempt.finish().score


@pytest.mark.parametrize(("speaking", "decision"), [(OWNER, "accept"), (STRANGER, "reject")])
def test_a_clear_case_is_decided_before_the_clip_ends(verifier, speaking, decision):
    attempt, updates = verifier.attempt("ana", rate=RATE), []
    for chunk in np.split(visit(speaking), 250):
        updates.append(attempt.feed(chunk))
        if updates[-1].decision:
            break
    assert (updates[-1].decision, updates[-1].speaker) == (decision, "ana")
    assert len(updates) < 200
    assert updates[0].score is None
    assert len({update.score for update in updates}) > 4
    assert attempt.feed(visit(COLLEAGUE)) == attempt.finish() == updates[-1]


@pytest.mark.parametrize(
    ("speaking", "name"), [(OWNER, "ana"), (COLLEAGUE, "ben"), (STRANGER, None)]
)
def test_with_no_claim_only_an_accept_names_anyone(verifier, speaking, name):
    attempt = verifier.attempt(None, RATE)
    assert attempt.feed(visit(speaking)[: RATE // 2]).speaker is None
    attempt.feed(visit(speaking)[RATE // 2 :])
    assert attempt.finish().speaker == name


@given(cuts=st.lists(st.integers(0, 40_000), max_size=20), rate=st.sampled_from([RATE, 44_100]))
def test_chunking_makes_no_difference_at_all(verifier, cuts, rate):
    samples = soxr.resample(visit(OWNER, seconds=2) / 32768, RATE, rate)
    attempt = verifier.attempt("ana", rate)
    for chunk in np.split(samples, sorted(cuts)):
        attempt.feed(chunk)
    assert attempt.finish() == decide(verifier, "ana", samples, rate)


@pytest.mark.parametrize("interval", [20, 60, 500])
def test_the_score_interval_does_not_move_the_decision(verifier, interval):
    settings = replace(verifier.settings, scoring=ScoringSettings(score_interval_ms=interval))
    attempt = Verifier(settings=settings).attempt("ana", RATE)
    attempt.push(visit(OWNER))
    updates, usual = list(attempt.updates()), decide(verifier, "ana", visit(OWNER))
    assert updates[0].seconds == interval / 1000
    assert (updates[-1].decision, updates[-1].seconds) == (usual.decision, usual.seconds)
    assert updates[-1].evidence == pytest.approx(usual.evidence, abs=0.01)


@pytest.mark.parametrize("sound", NOT_SPEECH)
@pytest.mark.parametrize("name", ["ana", None])
def test_what_is_not_speech_opens_nothing(verifier, sound, name):
    update = decide(verifier, name, NOT_SPEECH[sound])
    assert update.decision != "accept"
    assert update.score is None or np.isfinite([update.score, update.evidence]).all()


def test_barks_cries_and_engines_open_nothing(corpus, trials, tmp_path):
    verifier = Verifier(tmp_path)
    for path in audio_files(trials / "porch" / "enrol")[::2]:
        verifier.enrol(path.stem, read_file(path), RATE)
    for path in audio_files(corpus / "noise"):
        for clip in np.array_split(read_file(path), 5):
            assert "accept" not in {
                decide(verifier, name, clip).decision for name in verifier.speakers()
            }


@pytest.mark.parametrize("seconds", [0, 0.1, 0.3])
def test_a_moment_of_the_owner_is_undecided(verifier, seconds):
    update = decide(verifier, "ana", np.r_[visit(OWNER, seconds=seconds), hiss(1)])
    assert (update.decision, update.reason) == ("undecided", "too_little_speech")


@pytest.mark.parametrize("speaking", [OWNER, STRANGER])
def test_waiting_in_noise_does_not_change_the_decision(verifier, speaking):
    noisy = visit(speaking, seconds=4) + hiss(4, 60)
    at_once, later = (
        decide(verifier, "ana", noisy),
        decide(verifier, "ana", np.r_[hiss(2, 60, 1), noisy]),
    )
    assert later.decision == at_once.decision
    assert later.seconds > 2.5


def test_level_rate_and_channels_hardly_change_the_score(verifier):
    from streamver.dsp.pcm import as_pcm

    floats = (visit(OWNER) + hiss(5, 20)) / 32768
    usual = last_score(verifier, as_pcm(floats))
    variants = [(floats / 10, RATE), (np.c_[floats, 0 * floats], RATE)]
    variants += [(soxr.resample(floats, RATE, rate), rate) for rate in (44_100, 48_000)]
    for samples, rate in variants:
        assert last_score(verifier, as_pcm(samples), rate) == pytest.approx(usual, rel=0.1)


def test_narrow_band_audio_gets_an_honest_result(tmp_path):
    verifier = Verifier(tmp_path)
    verifier.enrol("ana", soxr.resample(voice(OWNER), RATE, 8000), 8000)
    decisions = [
        decide(verifier, "ana", soxr.resample(visit(who), RATE, 8000), 8000)
        for who in (OWNER, STRANGER)
    ]
    assert [update.decision for update in decisions] == ["accept", "reject"]


def test_low_latency_settings_decide_sooner(verifier):
    quick = Verifier(verifier.store.root, config=ROOT / "configs" / "low-latency.toml")
    updates = [decide(own, "ana", visit(STRANGER)) for own in (quick, verifier)]
    assert decide(quick, "ana", visit(OWNER, 4)).decision == "accept"
    assert updates[0].seconds < updates[1].seconds


def test_more_candidates_or_a_lower_rate_raise_the_bar(verifier):
    strict = replace(verifier.settings, decision=DecisionSettings(false_accept_rate=0.001))
    usual = verifier.attempt("ana", RATE).test.accept_above
    assert (
        usual
        < verifier.attempt(None, RATE).test.accept_above
        < Verifier(settings=strict).attempt("ana", RATE).test.accept_above
    )


@pytest.mark.parametrize(
    "scoring",
    [ScoringSettings(beam=9), ScoringSettings(cohort_size=50), ScoringSettings(search="own")],
)
def test_scoring_that_was_not_calibrated_does_not_decide(verifier, scoring):
    with pytest.raises(ModelError, match="cannot decide"):
        Verifier(settings=replace(verifier.settings, scoring=scoring)).attempt("ana", RATE)


def test_mistakes_are_named(verifier, tmp_path):
    with pytest.raises(UnknownSpeakerError, match="'cy'"):
        verifier.attempt("cy", RATE)
    with pytest.raises(UnknownSpeakerError, match="nobody is enrolled"):
        Verifier(tmp_path).attempt(None, RATE)
    with pytest.raises(AudioError, match="sample rate"):
        verifier.attempt("ana", 16)
    with pytest.raises(SettingsError, match="false_accept_rate"):
        Verifier(settings=Settings(decision=DecisionSettings(false_accept_rate=0.5)))
    with pytest.raises(SettingsError, match="not trained with this"):
        Verifier(config=ROOT / "configs" / "thesis.toml")
