import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamver.confirm.consultation import Consultation

from ..voices import OWNER, RATE, hiss, visit, voice


@pytest.fixture(scope="module")
def consult(verifier):
    """Take every opinion on some audio, from a model whose embedding is [1, seconds heard]."""
    lineup = verifier.judge.engine.lineup([verifier.judge.profile([voice(OWNER)])])

    def run(pcm, share=0.0, min_speech=0.5):
        hearing, embedded, opinions = verifier.judge.hearing(lineup, RATE, 10), [], {}

        def embed(speech):
            embedded.append(len(speech) / RATE)
            return np.array([1, embedded[-1]])

        consultation = Consultation(hearing, embed, np.array([[1.0, 0.0]]), share, min_speech)
        hearing.push(pcm, last=True)
        for look in iter(hearing.look, None):
            if offer := consultation.offer(look):
                opinions[look.seconds] = offer.spans, offer.ask()[0], hearing.handicaps()[0]
        return opinions, embedded

    return run


def test_later_opinions_embed_only_what_is_new(consult):
    opinions, embedded = consult(voice(OWNER)[: 8 * RATE], share=0.5)
    first, *later = opinions
    assert (1.2 <= first <= 2, later) == (True, [3, 6, 8])
    assert embedded == pytest.approx([first, 3, 3, 2], abs=0.3)
    lengths = np.array(embedded[1:])
    total = np.array([lengths.sum(), lengths @ lengths])
    _, cosine, handicap = opinions[8]
    assert handicap > 0
    assert cosine == pytest.approx(total[0] / np.linalg.norm(total) - 0.5 * handicap)


def test_silence_is_not_embedded(consult):
    assert consult(hiss(6)) == ({}, [])
    opinions, embedded = consult(np.r_[hiss(2.8), visit(OWNER, seconds=2.4), hiss(4)])
    assert min(opinions) > 3.5
    assert len(embedded) == 2
    assert embedded[-1] == pytest.approx(3, abs=0.4)


def test_no_opinion_comes_before_it_could_decide(consult):
    assert consult(visit(OWNER, seconds=0.7)) == ({}, [])
    assert 3.2 <= min(consult(visit(OWNER), min_speech=3.2)[0]) < 4


@given(wait=st.floats(0, 4), talk=st.floats(1.5, 5))
def test_the_last_opinion_covers_the_speech_without_a_gap(consult, wait, talk):
    opinions, embedded = consult(np.r_[hiss(wait), visit(OWNER, seconds=talk)])
    starts, ends = np.transpose(opinions[max(opinions)][0]) / 1000
    assert starts[0] <= wait + 0.3
    assert ends[-1] >= wait + talk - 0.6
    assert (starts[1:] <= ends[:-1]).all()
    assert sum(embedded) <= 3 * (talk + 0.5)
