"""Attempts with a challenge, on real speech. benchmarks/ has the full measurements."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamver import ModelError, Settings, Verifier
from streamver.dsp.pcm import as_pcm
from streamver.io.audio import convert
from streamver.settings import ConfirmSettings

from . import answers
from .answers import RATE
from .voices import OWNER, decide, hiss, visit

WORDS = "happy", "left", "yes", "stop", "bed"
WRONG = "reject", "wrong_words"


@pytest.fixture(scope="module")
def people(corpus):
    return answers.speakers(corpus)[:12]


@pytest.fixture(scope="module")
def owner(people):
    return people[0]


@pytest.fixture(scope="module")
def engine(verifier):
    return verifier.engine


def gallery_of(engine, samples):
    return engine.gallery({"ana": engine.profiler.profile(as_pcm(samples))})


@pytest.fixture(scope="module")
def gallery(engine, owner):
    return gallery_of(engine, owner.enrolment())


def outcome(engine, gallery, samples, words=WORDS, rate=RATE):
    attempt = engine.attempt(gallery, "ana", rate, words=words)
    attempt.feed(samples)
    return attempt.finish().decision, attempt.latest.reason


def test_a_recording_of_the_owner_gets_in_only_without_a_challenge(verifier):
    assert decide(verifier, "ana", visit(OWNER)).decision == "accept"
    refused = decide(verifier, "ana", visit(OWNER), challenge=True)
    assert (refused.decision, refused.reason) == WRONG


def test_an_attempt_tells_its_words_and_its_length(verifier, engine):
    plain, challenged = (verifier.attempt("ana", RATE, challenge=own) for own in (False, True))
    assert (plain.words, plain.max_seconds) == ((), 6)
    assert set(challenged.words) < set(engine.recogniser.vocabulary)
    assert challenged.max_seconds == engine.max_answer_seconds == 12
    assert challenged.feed(hiss(60)).seconds == 12


@pytest.mark.parametrize("samples", [hiss(0), hiss(13, level=0), hiss(3), answers.chime()])
def test_no_speech_is_no_answer(verifier, samples):
    update = decide(verifier, "ana", samples, challenge=True)
    assert (update.decision, update.reason) == ("undecided", "too_little_speech")


def test_a_missing_recogniser_or_an_unknown_word_starts_no_attempt(verifier, engine, tmp_path):
    lacking = Verifier(verifier.store.root, settings=Settings(recogniser=tmp_path / "none.npz"))
    assert lacking.attempt("ana", RATE)
    with pytest.raises(ModelError, match=r"none\.npz"):
        lacking.attempt("ana", RATE, challenge=True)
    with pytest.raises(ModelError, match="sesame"):
        outcome(engine, gallery_of(engine, visit(OWNER)), hiss(1), ["up", "sesame"])


def test_the_owner_gets_in_however_the_words_are_paced(engine, gallery, owner):
    for name, samples in {
        "plain": owner.answer(WORDS),
        "run together": owner.hurried(WORDS),
        "long pauses": owner.answer(WORDS, gap=1.5),
        "cut off": owner.answer(WORDS, lead=0, tail=0),
        "chime": np.r_[answers.chime(), owner.answer(WORDS)],
    }.items():
        assert outcome(engine, gallery, samples) == ("accept", "match"), name


def test_the_words_pass_at_8_khz(engine, gallery, owner):
    narrow = convert(owner.answer(WORDS), RATE, 8_000)
    assert outcome(engine, gallery, narrow, rate=8_000)[1] in ("match", "not_proven")


def test_the_owner_saying_anything_else_is_refused(engine, gallery, owner):
    changed = [(*WORDS[:n], "right", *WORDS[n + 1 :]) for n in range(len(WORDS))]
    swapped = WORDS[1], WORDS[0], *WORDS[2:]
    padded = [word for own in WORDS for word in (own, "right")]
    for said in (
        *changed,
        swapped,
        padded,
        WORDS[::-1],
        WORDS[:-1],
        2 * engine.recogniser.vocabulary,
    ):
        assert outcome(engine, gallery, owner.answer(said, gap=0)) == WRONG, said


@pytest.mark.parametrize(("door", "n_owners"), [("clean", 5), ("porch", 7)])
def test_the_right_words_let_in_some_owners_and_no_stranger(engine, corpus, people, door, n_owners):
    enrol, hear = answers.door(corpus, door, 0), answers.door(corpus, door)
    galleries = [gallery_of(engine, enrol(own.enrolment())) for own in people]
    said = [hear(own.answer(WORDS)) for own in people]
    is_in = np.array([[outcome(engine, g, own)[0] == "accept" for own in said] for g in galleries])
    assert is_in.trace() >= n_owners  # only guards against slipping back; it is not the target
    assert is_in.sum() - is_in.trace() == 0


def test_a_stranger_gains_nothing_from_a_recording_of_the_owner(engine, corpus, people):
    talk = answers.read(answers.readers(corpus)[0])
    gallery, recording = gallery_of(engine, talk[: 30 * RATE]), talk[30 * RATE :]
    assert outcome(engine, gallery, recording, words=()) == ("accept", "match")
    for stranger in people:
        answer = stranger.answer(WORDS)
        attacks = [answers.over(answer, recording, decibels) for decibels in (-15, -5, 0, 5)]
        for samples in *attacks, answers.beside(stranger, WORDS, recording):
            assert outcome(engine, gallery, samples)[0] != "accept"


def test_the_second_stage_rescores_the_words_once(campplus, owner, people, tmp_path):
    verifier = Verifier(tmp_path, settings=Settings(confirm=ConfirmSettings(model=str(campplus))))
    engine = verifier.engine
    gallery = gallery_of(engine, owner.enrolment())
    attempt = engine.attempt(gallery, "ana", RATE, words=WORDS)
    attempt.push(owner.answer(WORDS, gap=1))
    assert not any(update.decision for update in attempt.updates())
    [(start_ms, end_ms)] = attempt.rescoring.spans
    assert end_ms - start_ms < 3_500
    assert attempt.finish().decision == "accept"
    assert outcome(engine, gallery, people[1].answer(WORDS)) == ("reject", "mismatch")


@settings(max_examples=25)
@given(
    st.lists(st.floats(0, 1), max_size=30),
    st.sampled_from([8_000, RATE, 44_100]),
    st.sampled_from([WORDS, WORDS[::-1], WORDS[:-1]]),
    st.sampled_from([0, 0.6, 12]),
)
def test_cutting_does_not_matter(engine, gallery, owner, cuts, rate, said, tail):
    def updates(parts):
        attempt, found = engine.attempt(gallery, "ana", rate, words=WORDS), []
        for n, part in enumerate([*parts, pcm[:0]]):
            attempt.push(part, last=n == len(parts))
            found += attempt.run()
        return found

    pcm = convert(owner.answer(said, tail=tail), RATE, rate)
    whole = updates([pcm])
    assert whole[-1].decision
    assert updates(np.split(pcm, sorted(int(cut * len(pcm)) for cut in cuts))) == whole
