import numpy as np
import pytest

from streamver.models.growing import MIN_FRAMES, grow, refine
from streamver.papers.mixtures import exact_log_likelihood

from ..voices import OWNER
from . import reference


def test_it_finds_four_clusters():
    rng = np.random.default_rng(0)
    centres = np.array([[-9, -3], [-9, 3], [9, -3], [9, 3]])
    tree = grow((np.repeat(centres, 2000, 0) + rng.normal(size=(8000, 2))).astype("f4"), 4, 3.0, 8)
    found = sorted(map(tuple, tree.means[tree.leaves].round()))
    assert found == sorted(map(tuple, centres))
    np.testing.assert_allclose(tree.weights[tree.leaves], 0.25, atol=0.02)
    np.testing.assert_allclose(tree.variances[tree.leaves], 1, atol=0.15)


@pytest.mark.filterwarnings("ignore:Best performing initialization did not converge")
def test_an_em_step_with_an_unbounded_beam_is_scikit_learns(frames):
    data = frames[OWNER]
    start = grow(data, 8, 3.0, 1)
    flat = reference.flat_mixture(start)
    flat.set_params(
        max_iter=1, weights_init=flat.weights_ / flat.weights_.sum(), means_init=flat.means_
    )
    flat.set_params(precisions_init=1 / flat.covariances_).fit(data.astype(float))
    tree, _ = refine(start, data, np.inf)
    np.testing.assert_allclose(tree.means[tree.leaves], flat.means_, atol=0.01)
    np.testing.assert_allclose(tree.variances[tree.leaves], flat.covariances_, rtol=0.02)
    np.testing.assert_allclose(tree.weights[tree.leaves], flat.weights_, atol=0.002)


def test_more_leaves_fit_better_and_any_number_can_be_asked_for(frames):
    trees = [grow(frames[OWNER], n, 3.0, 4) for n in (2, 5, 20)]
    assert [len(tree.leaves) for tree in trees] == [2, 5, 20]
    assert np.all(np.diff([exact_log_likelihood(tree, frames[OWNER]) for tree in trees]) > 0)


def test_starved_nodes_are_pruned(frames):
    data = frames[OWNER][:400]
    tree = grow(data, 256, 3.0, 2)
    assert 4 < len(tree.leaves) <= len(data) / MIN_FRAMES
    assert tree.weights[tree.leaves].sum() == pytest.approx(1, abs=1e-5)
