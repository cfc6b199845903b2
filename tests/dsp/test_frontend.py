import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamver.dsp.frontend import FrameStream, FrontEnd
from streamver.settings import FrontEndSettings

from ..voices import COLLEAGUE, OWNER, RATE, hiss, visit, voice

VARIANTS = [
    FrontEndSettings(),
    FrontEndSettings(cepstrum="plp", bands=48, coefficients=13, log_energy=True, delta_points=2),
    FrontEndSettings(normalisation="gaussian", deltas=1),
]


@pytest.fixture(scope="module", params=VARIANTS)
def frontend(request):
    return FrontEnd.fit(request.param, [voice(OWNER), voice(COLLEAGUE)])


@given(cuts=st.sets(st.integers(1, 99), max_size=30))
def test_any_cutting_gives_the_one_piece_result(frontend, cuts):
    pcm = visit(OWNER, seconds=2).copy()
    stream = FrameStream(frontend)
    parts = [stream.push(part) for part in np.split(pcm, [320 * cut for cut in sorted(cuts)])]
    for whole, pieces in zip(
        FrameStream(frontend).push(pcm), zip(*parts, strict=True), strict=True
    ):
        np.testing.assert_allclose(np.concatenate(pieces), whole, atol=0.03)


def test_features_have_unit_variance_on_the_background(frontend):
    features = np.concatenate(
        [frontend.frames(voice(name)).features for name in (OWNER, COLLEAGUE)]
    )
    np.testing.assert_allclose(features.std(0), 1, atol=1e-3)


def test_silence_is_removed_and_speech_is_kept(background):
    pcm = np.r_[hiss(2), visit(OWNER, seconds=2) + hiss(2), hiss(2)]
    is_speech = FrameStream(background.frontend).push(pcm).is_speech
    assert not is_speech[:200].any()
    assert is_speech[200:400].mean() > 0.8
    assert not is_speech[430:].any()


def test_loudness_makes_next_to_no_difference(background):
    loud, quiet = (
        FrameStream(background.frontend).push((visit(OWNER) * gain).astype(np.int16))
        for gain in (1, 0.25)
    )
    assert abs(len(loud.features) - len(quiet.features)) < 15
    assert loud.features[:, 0].mean() == pytest.approx(quiet.features[:, 0].mean(), abs=0.1)
    assert len(loud.is_speech) == 5 * RATE // 160
