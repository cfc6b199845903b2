import numpy as np
import pytest
from scipy import special, stats
from sklearn.svm import SVC

from streamver.papers.expansion import KERNELS, Expansions
from streamver.papers.machines import SOLVERS, Machines, ivm, rlsc, rvm, search, svm
from streamver.settings import ModelSettings

from ..voices import COLLEAGUE, OWNER, visit

RNG = np.random.default_rng(0)
LABELS = np.repeat([1.0, -1.0], 200)
POINTS = RNG.normal(size=(400, 2)) + LABELS[:, None] * [1, 0]  # the true log odds are 2 x
GRAM = KERNELS["rbf"](POINTS, POINTS, 0.2)


def test_the_svm_is_scikit_learns():
    weights, bias = svm(GRAM, LABELS, 2)
    expected = SVC(C=2, gamma=0.2).fit(POINTS, LABELS).decision_function(POINTS)
    np.testing.assert_allclose(GRAM @ weights + bias, expected, atol=0.01)


def test_least_squares_solves_the_papers_equation():
    weights, _ = rlsc(GRAM, LABELS, 4)
    np.testing.assert_allclose((GRAM + np.eye(400) / 4) @ weights, LABELS, atol=1e-8)


def test_the_rvm_is_sparse_and_finds_the_true_posterior():
    weights, bias = rvm(GRAM, LABELS, 1)
    assert np.count_nonzero(weights) < 20
    assert (
        np.abs(special.expit(GRAM @ weights + bias) - special.expit(2 * POINTS[:, 0])).mean() < 0.06
    )


def test_the_ivm_of_one_example_has_the_exact_posterior_mean():
    prior = stats.norm(0, np.sqrt(3))
    expected = prior.expect(lambda f: f * stats.norm.cdf(f)) / 0.5
    assert ivm(np.ones((1, 1)), np.ones(1), 3)[0][0] == pytest.approx(expected)


def test_the_ivm_comes_near_the_best_possible_boundary():
    weights, _ = ivm(GRAM, LABELS, 2)
    assert np.count_nonzero(weights) == 300
    assert (np.sign(GRAM @ weights) == np.sign(POINTS[:, 0])).mean() > 0.94


@pytest.mark.parametrize("best", [1 / 16, 1, 8])
def test_the_search_stops_after_three_misses(best):
    tried = []
    assert search(lambda value: tried.append(value) or -abs(np.log(value / best)), 1) == best
    assert max(tried) <= max(best, 1) * 8
    assert len(tried) == len(set(tried))


@pytest.mark.parametrize(
    ("speaker", "kernel"),
    [*((s, "rbf") for s in SOLVERS), ("svm", "linear"), ("svm", "polynomial")],
)
def test_each_machine_prefers_its_speaker(background, frames, speaker, kernel):
    machines = Machines(ModelSettings(speaker=speaker, kernel=kernel), frames[COLLEAGUE][::8])
    scorer = Expansions(KERNELS[kernel], machines.adapt)
    panel, totals = scorer.bank([scorer.adapt(frames[OWNER])]), np.zeros((2, 1))
    for name, total in zip((OWNER, COLLEAGUE), totals, strict=True):
        scorer.score(background.frontend.frames(visit(name)).features, [panel], [total])
    assert totals[0] > 0 > totals[1]
