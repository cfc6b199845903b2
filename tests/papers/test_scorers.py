"""Every scorer against a plain reference, through the one protocol."""

import numpy as np
import pytest
from scipy import special
from sklearn.metrics.pairwise import pairwise_kernels

from streamver.models.adaptation import Adaptation
from streamver.papers.expansion import KERNELS, Expansions
from streamver.papers.fresh import FreshMixtures
from streamver.papers.mixtures import Exact, OwnSearch, TopC
from streamver.scoring.shared import SharedSearch
from streamver.settings import ModelSettings

from ..models import reference
from ..voices import COLLEAGUE, OWNER, visit


def scores(scorer, models, frames):
    totals = np.zeros(len(models))
    for block in np.array_split(frames, 3):
        scorer.score(block, [scorer.bank(models)], [totals])
    return totals


@pytest.fixture(scope="module")
def adaptation(background):
    return Adaptation(background.tree, background.header.model, background.eigenchannels)


@pytest.fixture(scope="module")
def models(background, adaptation, frames):
    return [adaptation.adapt(frames[OWNER]), *background.cohort[:2]]


@pytest.fixture(scope="module")
def speech(background):
    return background.frontend.frames(visit(OWNER)).features


def test_the_shared_search_is_the_first_order_ratio(adaptation, models, speech):
    tree, expected = adaptation.tree, np.zeros(3)
    offsets = np.array([adaptation.offsets_of(model) for model in models])
    for frame in speech[:60]:
        for node, share in reference.shares(tree, frame, 3).items():
            standard = (frame - tree.means[node]) / np.sqrt(tree.variances[node])
            expected += share * offsets[:, node] @ standard
    found = scores(SharedSearch(adaptation, 3.0), models, speech[:60])
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=0.02)


def test_the_shared_search_stays_close_to_the_exact_ratio(background, adaptation, models, speech):
    everyone = [models[0], *background.cohort]
    fast = scores(SharedSearch(adaptation, 3.0), everyone, speech)
    exact = scores(Exact(background.tree, adaptation), everyone, speech)
    assert np.corrcoef(fast, exact)[0, 1] > 0.9
    normalised = [(own[0] - own[1:].mean()) / own[1:].std() for own in (fast, exact)]
    assert normalised[0] == pytest.approx(normalised[1], rel=0.25)


def test_own_search_runs_algorithm_4_on_each_model(adaptation, models, speech):
    def total(tree):
        return sum(reference.log_likelihood(tree, frame, 1) for frame in speech[:20])

    expected = [total(adaptation.tree_of(model)) - total(adaptation.tree) for model in models]
    found = scores(OwnSearch(adaptation.tree, adaptation, 1.0), models, speech[:20])
    np.testing.assert_allclose(found, expected, atol=0.02)


@pytest.mark.parametrize("speaker", ["map", "map-variances", "gmm"])
def test_exact_scoring_is_scikit_learns(background, frames, speech, speaker):
    settings = ModelSettings(speaker=speaker)
    modeller = (
        FreshMixtures(settings) if speaker == "gmm" else Adaptation(background.tree, settings)
    )
    models = [modeller.adapt(frames[OWNER]), modeller.adapt(frames[COLLEAGUE][:300])]
    trees = [background.tree, *map(modeller.tree_of, models)]
    totals = np.array(
        [reference.flat_mixture(t).score_samples(speech.astype(float)).sum() for t in trees]
    )
    found = scores(Exact(background.tree, modeller), models, speech)
    np.testing.assert_allclose(found, totals[1:] - totals[0], rtol=1e-4, atol=0.1)
    unbounded = scores(OwnSearch(background.tree, modeller, np.inf), models, speech)
    np.testing.assert_allclose(unbounded, found, rtol=1e-4, atol=0.1)
    assert found[0] > found[1]


def test_top_c_sums_the_backgrounds_best_leaves(adaptation, models, speech):
    def leaf_scores(tree):
        return reference.flat_mixture(tree)._estimate_weighted_log_prob(speech.astype(float))

    best = np.argsort(leaf_scores(adaptation.tree))[:, -5:]
    totals = [
        special.logsumexp(np.take_along_axis(leaf_scores(tree), best, 1), axis=1).sum()
        for tree in (adaptation.tree, *map(adaptation.tree_of, models))
    ]
    found = scores(TopC(adaptation.tree, adaptation, 5), models, speech)
    np.testing.assert_allclose(found, np.array(totals[1:]) - totals[0], atol=0.1)


@pytest.mark.parametrize("kernel", KERNELS)
def test_an_expansion_sums_its_decision_function_over_frames(speech, kernel):
    rng = np.random.default_rng(0)
    models = [
        {
            "vectors": rng.normal(size=(9, speech.shape[1])),
            "weights": np.r_[rng.normal(size=7), 0, 0],
            "bias": np.array(0.3),
            "gamma": np.array(gamma),
        }
        for gamma in (0.01, 0.03)
    ]
    expected = []
    for model in models:
        gamma = float(model["gamma"])
        gram = pairwise_kernels(speech, model["vectors"], kernel, filter_params=True, gamma=gamma)
        expected.append(
            (gram * (gamma if kernel == "linear" else 1) @ model["weights"] + 0.3).sum()
        )
    found = scores(Expansions(KERNELS[kernel], None), models, speech)
    np.testing.assert_allclose(found, expected, rtol=1e-3)
