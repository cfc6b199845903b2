"""A 512-leaf background model from the same frames, with as many EM iterations, on all cores."""

import os
import re
import warnings

import numpy as np
from sklearn.mixture import GaussianMixture

from streamver.models.growing import grow
from streamver.papers.mixtures import exact_log_likelihood
from streamver.settings import ModelSettings

from .common import wall_seconds

N_LEAVES, ITERATIONS, N_FRAMES = 512, 10, 300_000


def run(bench):
    rng = np.random.default_rng(0)
    frames = rng.choice(
        np.concatenate([own for n, own in enumerate(bench.features) if n % 10]), N_FRAMES, False
    )
    held_out = np.concatenate(bench.features[::10])[::4].copy()
    grow(frames[:1000], 2, 3.0, 1)

    # Ours includes growing the tree, on top of the iterations that the others get.
    ours, tree = wall_seconds(lambda: grow(frames, N_LEAVES, ModelSettings().beam, ITERATIONS))
    mixture = GaussianMixture(
        N_LEAVES,
        covariance_type="diag",
        tol=0,
        max_iter=ITERATIONS,
        init_params="random_from_data",
        random_state=0,
    )
    with warnings.catch_warnings(action="ignore"):
        scikit, _ = wall_seconds(lambda: mixture.fit(frames))
    model, likelihoods = bench.scratch / "kaldi.gmm", bench.scratch / "likelihoods.txt"
    options = [f"--num-gauss={N_LEAVES}", f"--num-iters={ITERATIONS}", f"--num-frames={N_FRAMES}"]
    options += [f"--num-threads={os.cpu_count()}", bench.kaldi_features("train", frames), model]
    kaldi, _ = wall_seconds(lambda: bench.run_kaldi("gmm-global-init-from-feats", *options))
    bench.run_kaldi(
        "gmm-global-get-frame-likes",
        "--average",
        model,
        bench.kaldi_features("held", held_out),
        f"ark,t:{likelihoods}",
    )

    bench.compare("Training against scikit-learn", ours, scikit, "s")
    bench.compare("Training against Kaldi", ours, kaldi, "s")
    fits = (
        exact_log_likelihood(tree, held_out),
        mixture.score(held_out),
        float(re.split(r"\s+", likelihoods.read_text())[1]),
    )
    bench.show(
        "Held-out log-likelihood: ours, scikit-learn, Kaldi",
        ", ".join(f"{fit:.2f}" for fit in fits),
    )
