import numpy as np
import pytest

from streamver.models.adaptation import Adaptation
from streamver.models.tree import Tree
from streamver.settings import ModelSettings

from ..voices import OWNER

# Two leaves so far apart that a frame belongs wholly to one.
TREE = Tree(
    np.array([1, 0, 0]),
    np.array([1, 0.5, 0.5]),
    np.array([[0], [-50], [50]]),
    np.array([[2504], [4], [4]]),
)
FRAMES = np.array([[52], [56]] * 8, np.float32)


def adapted(speaker):
    adaptation = Adaptation(TREE, ModelSettings(speaker=speaker, relevance=16))
    return adaptation.tree_of(adaptation.adapt(FRAMES))


def test_map_goes_half_way_with_as_many_frames_as_the_relevance():
    tree = adapted("map")
    assert tree.means.ravel() == pytest.approx([27, -50, 52], abs=0.3)
    assert tree.variances.ravel() == pytest.approx([2504, 4, 4])


def test_map_of_variances_counts_the_spread_of_prior_and_data_about_the_new_mean():
    prior, data = 4 + (50 - 52) ** 2, 4 + (54 - 52) ** 2
    assert adapted("map-variances").variances[1:].ravel() == pytest.approx([4, (prior + data) / 2])


def test_structural_map_moves_an_unheard_leaf_with_its_parent():
    inherited = 27 / np.sqrt(2504) * 2
    expected = [-50 + inherited, (50 + inherited + 54) / 2]
    assert adapted("smap").means[1:].ravel() == pytest.approx(expected, abs=0.02)


def test_compensated_models_have_one_length_and_nothing_along_the_eigenchannels(background, frames):
    channels = background.eigenchannels
    adaptation = Adaptation(background.tree, background.header.model, channels)
    for speech in (frames[OWNER], frames[OWNER][:500]):
        supervector = adaptation.supervector(adaptation.offsets_of(adaptation.adapt(speech)))
        assert np.linalg.norm(supervector) == pytest.approx(channels.length, rel=0.01)
        assert np.abs(channels.directions @ supervector).max() < 0.002 * channels.length
