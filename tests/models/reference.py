"""The thesis' algorithms as it writes them: slow, recursive and in float64."""

import numpy as np
from scipy import special, stats
from sklearn.mixture import GaussianMixture


def virtual_mixture(tree, frame, beam):
    """Algorithm 4. Returns each chosen node's log contribution."""
    densities = stats.norm.logpdf(frame, tree.means, np.sqrt(tree.variances.astype(float))).sum(1)
    scores = np.log(tree.weights.astype(float)) + densities

    def descend(node, parent_max, on_best_path):
        children = tree.left[node], tree.left[node] + 1
        better = max(scores[child] for child in children)
        s_max = max(better, parent_max)
        if s_max == parent_max and on_best_path:
            s_max = better
        chosen = {}
        for child in children:
            if scores[child] >= s_max - beam and tree.left[child]:
                chosen |= descend(child, s_max, on_best_path and scores[child] == better)
            else:
                chosen[child] = scores[child]
        return chosen

    return descend(0, -np.inf, True)


def log_likelihood(tree, frame, beam):
    return special.logsumexp(list(virtual_mixture(tree, frame, beam).values()))


def shares(tree, frame, beam):
    """Equation 4.2, without the nodes under 1%."""
    mixture = virtual_mixture(tree, frame, beam)
    all_shares = dict(zip(mixture, special.softmax(list(mixture.values())), strict=True))
    kept = {node: share for node, share in all_shares.items() if share > 0.01}
    return {node: share / sum(kept.values()) for node, share in kept.items()}


def flat_mixture(tree):
    """scikit-learn's mixture of the leaves."""
    mixture, leaves = GaussianMixture(len(tree.leaves), covariance_type="diag"), tree.leaves
    mixture.weights_, mixture.means_ = (
        tree.weights[leaves].astype(float),
        tree.means[leaves].astype(float),
    )
    mixture.covariances_ = tree.variances[leaves].astype(float)
    mixture.precisions_cholesky_ = mixture.covariances_**-0.5
    return mixture
