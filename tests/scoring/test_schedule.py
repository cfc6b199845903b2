import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamver import Settings
from streamver.engine import Engine
from streamver.models.constants import StageConstants
from streamver.scoring.measures import Measure
from streamver.scoring.second_stage import SecondStage
from streamver.settings import DecisionSettings

from ..voices import OWNER, RATE, hiss, visit, voice


@pytest.fixture(scope="module")
def rescore(verifier):
    """Do every rescoring of some audio, with a model whose embedding is [1, seconds heard]."""
    usual = verifier.engine
    profile = usual.profiler.profile(voice(OWNER))
    traits = profile.wide._replace(embeddings=np.array([[1.0, 0.0]]))
    profile = profile._replace(wide=traits, narrow=traits)
    gallery = usual.gallery({"": profile})

    def run(pcm, min_speech=0.5):
        embedded, rescorings = [], {}

        def embed(speech):
            embedded.append(len(speech) / RATE)
            return np.array([1, embedded[-1]])

        settings = Settings(decision=DecisionSettings(min_speech_seconds=min_speech))
        stage = SecondStage(embed, StageConstants())
        engine = Engine(settings, usual.background, usual.cohort.scorer, stage)
        scorer = engine.online_scorer(gallery, RATE, 10)
        scorer.push(pcm, last=True)
        for step in iter(scorer.step, None):
            if due := step.rescoring:
                rescorings[step.seconds] = due.spans, due.measures()[0, Measure.EMBEDDING]
        return rescorings, embedded

    return run


def test_later_rescorings_embed_only_what_is_new(rescore):
    rescorings, embedded = rescore(voice(OWNER)[: 8 * RATE])
    first, *later = rescorings
    assert (1.2 <= first <= 2, later) == (True, [3, 6, 8])
    assert embedded == pytest.approx([first, 3, 3, 2], abs=0.3)
    lengths = np.array(embedded[1:])
    total = np.array([lengths.sum(), lengths @ lengths])
    assert rescorings[8][1] == pytest.approx(total[0] / np.linalg.norm(total))


def test_silence_is_not_embedded(rescore):
    assert rescore(hiss(6)) == ({}, [])
    rescorings, embedded = rescore(np.r_[hiss(2.8), visit(OWNER, seconds=2.4), hiss(4)])
    assert min(rescorings) > 3.5
    assert len(embedded) == 2
    assert embedded[-1] == pytest.approx(3, abs=0.4)


def test_no_rescoring_comes_before_it_could_decide(rescore):
    assert rescore(visit(OWNER, seconds=0.7)) == ({}, [])
    assert 3.2 <= min(rescore(visit(OWNER), min_speech=3.2)[0]) < 4


@given(wait=st.floats(0, 4), talk=st.floats(1.5, 5))
def test_the_last_rescoring_covers_the_speech_without_a_gap(rescore, wait, talk):
    rescorings, embedded = rescore(np.r_[hiss(wait), visit(OWNER, seconds=talk)])
    starts, ends = np.transpose(rescorings[max(rescorings)][0]) / 1000
    assert starts[0] <= wait + 0.3
    assert ends[-1] >= wait + talk - 0.6
    assert (starts[1:] <= ends[:-1]).all()
    assert sum(embedded) <= 3 * (talk + 0.5)
