"""Who gets in at a door with a challenge, by words and voice together, with each stage.

It reads dev/ beside CORPUS. Each owner is judged as if nobody else were enrolled.
"""

from contextlib import suppress

import numpy as np

from streamver import EnrolmentError, Settings
from streamver.dsp.pcm import as_pcm
from streamver.factory import load_engine
from streamver.scoring.gallery import Others
from streamver.settings import ConfirmSettings
from tests import answers
from tests.answers import RATE

from .words import DOORS, Check, show_shares

N_ANSWERS = 4  # per speaker and door
N_GUESTS = 5  # whose voices calibrate the door
N_ATTACKS = 6  # per owner and kind
RATES = 0.01, 0.001
RECORDING_DB = -20, -15, -10, -5, 0, 5
ENROL_SAMPLES = 30 * RATE


def enrolled(engine, audio):
    """The profiles of those whose audio is fit to enrol with."""
    profiler, profiles = engine.profiler, {}
    for name, samples in audio.items():
        with suppress(EnrolmentError):
            profiles[name] = profiler.checked_profile([profiler.analyse(as_pcm(samples))])
    return profiles


def accepted(engine, gallery, words, samples):
    """(false-accept rate, name, whether a claim of that name is accepted), from one scoring."""
    scorer = engine.answer_scorer(gallery, RATE, words)
    scorer.push(as_pcm(samples), last=True)
    *_, last = iter(scorer.step, None)
    for rate in RATES:
        for row, name in enumerate(gallery.names):
            test, step = engine.test(1, gallery.has_site, rate), last.only(np.array([row]))
            is_due = step.rescoring and test.wants_rescoring(step)
            verdict = test.decide(step, step.rescoring.evidence() if is_due else None).verdict
            yield rate, name, verdict == "accept"


def right_answers(engine, corpus, door):
    """Everyone in dev/words says the right words, and claims to be each owner."""
    check, speakers = Check(engine, corpus, door), answers.speakers(corpus)
    at_enrolment, at_attempt = answers.door(corpus, door, 0), answers.door(corpus, door)
    profiles = enrolled(engine, {own.name: at_enrolment(own.enrolment()) for own in speakers})
    guests = [own for own in speakers if own.name not in profiles][:N_GUESTS]
    voices = [engine.profiler.analyse(as_pcm(at_enrolment(own.enrolment()))) for own in guests]
    galleries = {"alone": engine.gallery(profiles)}
    if door != "clean":  # there, everyone has a microphone of their own
        site = Others(engine.profiler.profile_of(voices, is_site=True))
        galleries["calibrated"] = engine.gallery(profiles, site)
    for speaker in N_ANSWERS * [own for own in speakers if own not in guests]:
        words = check.draw()
        samples = at_attempt(speaker.answer(words))
        for kind, gallery in galleries.items():
            for rate, name, is_in in accepted(engine, gallery, words, samples):
                who = "owners" if name == speaker.name else "strangers"
                yield f"{kind}, at {rate}, {who}", is_in


def with_recordings(engine, corpus, door):
    """Strangers say the right words, and play what an owner read right after the enrolment."""
    check, speakers = Check(engine, corpus, door), answers.speakers(corpus)
    at_enrolment, at_attempt = answers.door(corpus, door, 0), answers.door(corpus, door)
    talk = {path.parent.name: answers.read(path) for path in answers.readers(corpus)}
    talk = {name: own for name, own in talk.items() if len(own) >= ENROL_SAMPLES + 8 * RATE}
    enrolments = {name: at_enrolment(own[:ENROL_SAMPLES]) for name, own in talk.items()}
    for name, profile in enrolled(engine, enrolments).items():
        gallery, recording = engine.gallery({name: profile}), talk[name][ENROL_SAMPLES:]
        for n in check.rng.choice(len(speakers), N_ATTACKS, replace=False):
            words = check.draw()
            answer = speakers[n].answer(words)
            attacks = {
                f"over it at {db} dB": answers.over(answer, recording, db) for db in RECORDING_DB
            }
            attacks["beside it"] = answers.beside(speakers[n], words, recording)
            for kind, samples in attacks.items():
                for rate, _, is_in in accepted(engine, gallery, words, at_attempt(samples)):
                    yield f"{kind}, at {rate}", is_in


def run(bench):
    corpus = bench.corpus.parent
    for stages, confirm in ("one stage", None), ("two", ConfirmSettings(model=str(bench.campplus))):
        engine = load_engine(Settings(confirm=confirm))
        for door in DOORS:
            show_shares(bench, f"{stages}, {door}", right_answers(engine, corpus, door))
        for door in DOORS[:2]:
            show_shares(bench, f"{stages}, {door}", with_recordings(engine, corpus, door))
