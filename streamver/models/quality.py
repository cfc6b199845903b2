"""What an enrolment's spectrum says about its channel, whoever is speaking."""

from dataclasses import dataclass

import numpy as np

from ..dsp.arrays import Floats

N_GROUPS = 20  # of neighbouring bands
N_STATISTICS = 135
_MAX_FRAMES = 30_000


def describe(bands: Floats) -> Floats:
    """Sum up log band powers (n_frames, n_bands), with n_bands a multiple of 2 N_GROUPS.

    For each group: its level, its spread, how fast it moves and how rough it is across its bands.
    For each pair of groups: the ripple of the mean spectrum, and the correlation with the others.
    """
    bands = bands[:_MAX_FRAMES].astype(np.float32)
    grouped = bands.reshape(len(bands), N_GROUPS, -1)
    groups = grouped.mean(2)
    pairs = groups.reshape(len(bands), -1, 2).mean(2)
    covariance = np.cov(pairs.T) + 1e-6 * np.eye(pairs.shape[1])
    correlation = covariance / np.sqrt(np.outer(*[np.diag(covariance)] * 2))
    statistics: Floats = np.r_[
        groups.mean(0) - groups.mean(),
        np.log(groups.std(0) + 0.05),
        np.log(np.abs(np.diff(groups, axis=0)).mean(0) + 0.02),
        np.log(np.abs(np.diff(grouped, axis=2)).mean((0, 2)) + 0.02),
        np.log(bands.mean(0).reshape(pairs.shape[1], -1).std(1) + 0.05),
        correlation[np.triu_indices(len(correlation), 1)],
    ]
    return statistics


@dataclass(frozen=True)
class QualityModel:
    """How `describe`'s statistics lie at ordinary doors, and features to regress on."""

    mean: Floats  # (N_STATISTICS,)
    deviation: Floats  # (N_STATISTICS,)
    whitening: Floats  # (N_STATISTICS, N_STATISTICS)
    projection: Floats  # (N_STATISTICS + 1, n_hidden), random; the last row is a bias
    speed_weights: Floats  # (N_STATISTICS + n_hidden + 1,)

    def features(self, statistics: Floats) -> Floats:
        """The standardised statistics, rectified random projections of them, and a one."""
        standard = np.r_[(statistics - self.mean) / self.deviation, 1]
        return np.concatenate([np.maximum(standard @ self.projection, 0), standard])

    def novelty(self, statistics: Floats) -> float:
        """The log of the mean squared Mahalanobis distance from ordinary doors."""
        whitened = (statistics - self.mean) / self.deviation @ self.whitening
        return float(np.log(np.mean(whitened**2)))

    def speed(self, statistics: Floats) -> float:
        """How many times too fast the audio seems to be played."""
        return float(np.exp(self.features(statistics) @ self.speed_weights))

    def fits(self) -> bool:
        """Whether the arrays have the shapes that their comments give."""
        n, n_hidden = N_STATISTICS, self.projection.shape[-1]
        shapes = [(n,), (n,), (n, n), (n + 1, n_hidden), (n + n_hidden + 1,)]
        return [array.shape for array in vars(self).values()] == shapes
