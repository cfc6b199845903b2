import numpy as np

from streamver.dsp.filterbank import FilterBank
from streamver.dsp.levelling import LevelledBands, n_inputs
from streamver.settings import FrontEndSettings

from ..voices import OWNER, visit

SETTINGS = FrontEndSettings()


def test_the_streamed_inputs_are_filters_over_a_decaying_peak():
    pcm = np.r_[np.zeros(1280, np.int16), visit(OWNER, seconds=2)]
    expected, peak = [], 100
    for step in FilterBank(SETTINGS).push(pcm)[1].reshape(-1, 160, 2).astype(float):
        before, peak = peak, max(step.mean(), 0.97 * peak, 100)
        expected.append([*np.log(step.mean(1) / peak + 1e-5), min(np.log(peak / before), 5)])
    stream = LevelledBands(SETTINGS)
    found = np.concatenate([stream.push(part) for part in np.split(pcm, [640, 640, 6400])])
    assert found.shape[1] == n_inputs(SETTINGS)
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_the_level_does_not_matter():
    quiet = visit(OWNER, seconds=2) // 8
    one, other = (LevelledBands(SETTINGS).push(pcm) for pcm in (quiet, 8 * quiet))
    np.testing.assert_allclose(one[15:], other[15:], atol=1e-3)
