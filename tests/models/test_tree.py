import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamver.models.statistics import collect

from ..voices import OWNER
from . import reference


def test_an_unbounded_beam_is_the_exact_mixture(background, frames):
    some = frames[OWNER][::10].copy()
    expected = reference.flat_mixture(background.tree).score_samples(some.astype(float))
    np.testing.assert_allclose(
        background.tree.align(some, np.inf).log_likelihoods, expected, atol=2e-3
    )


@given(beam=st.sampled_from([0.0, 1.0, 3.0, 7.0]), t=st.integers(0, 1500), scale=st.floats(0.5, 3))
def test_a_finite_beam_is_algorithm_4(background, frames, beam, t, scale):
    frame = frames[OWNER][t] * np.float32(scale)
    found = background.tree.align(frame[None], beam)
    expected = reference.log_likelihood(background.tree, frame, beam)
    assert found.log_likelihoods[0] == pytest.approx(expected, abs=2e-3)
    shares = dict(zip(found.nodes, found.shares, strict=True))
    assert shares == pytest.approx(reference.shares(background.tree, frame, beam), abs=1e-3)


def test_statistics_credit_each_frame_to_its_nodes_and_their_ancestors(background, frames):
    tree, some = background.tree, frames[OWNER][:80]
    parents = {tree.left[k] + side: k for k in np.flatnonzero(tree.left) for side in (0, 1)}
    weights = np.zeros((len(some), len(tree.left)))
    for t, frame in enumerate(some):
        for node, share in reference.shares(tree, frame, 3).items():
            while node is not None:
                weights[t, node] += share
                node = parents.get(node)
    offsets = some[:, None] - tree.means
    for power, found in enumerate(collect(tree, some, 3.0)):
        expected = np.einsum("tk,tkd->kd", weights, offsets**power)
        np.testing.assert_allclose(found, expected if power else expected[:, 0], atol=5e-3)
