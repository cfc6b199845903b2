"""The measures that the back end weighs: how alike the voices are, and how easily that comes."""

import math
from enum import IntEnum

import numpy as np

from ..dsp.arrays import Floats, Ints
from ..dsp.kernel import kernel


class Measure(IntEnum):
    """The columns of a table of measures. Model files name them in lower case."""

    BIAS = 0  # always 1
    T_SCORE = 1  # the tree's score after T-norm, as it is published
    Z_SCORE = 2  # the same after Z-norm too
    TREE_SCORE = 3  # the same, saturating at `score_limit`
    SITE_SCORE = 4  # the T-normalised score of the door's other voices, if it is positive
    COSINE = 5  # between the voiceprints
    OCCUPANCY = 6  # the cosine between the occupancies
    CONSISTENCY = 7  # the mean cosine between the voiceprints of the enrolment's segments
    NARROWNESS = 8  # from 0 for a wide-band enrolment to 1 for one at 8 kHz
    HASTE = 9  # 1 / sqrt(seconds of speech)
    EMBEDDING = 10  # the cosine between the second stage's embeddings
    FIRST_STAGE = 11  # the first stage's evidence


N_MEASURES = len(Measure)


@kernel
def t_norm(scores: Floats, cohort: Floats) -> Floats:
    """(score - mean) / deviation, over the cohort's scores (equation 5.7)."""
    normalised: Floats = (scores - cohort.mean()) / (cohort.std() + 1e-9)
    return normalised


@kernel
def occupancy_of(counts: Floats, n_frames: int, leaf_weights: Floats, rare_weight: float) -> Floats:
    """unit((counts / n_frames - weights) / sqrt(weights + rare_weight)), over the leaves.

    Rooms, noises and a small vocabulary shape this more than voices do.
    """
    occupancy, share = np.zeros_like(counts), np.float32(1 / n_frames)
    if counts.any():
        for k in range(len(counts)):
            excess = (counts[k] * share - leaf_weights[k]) * np.float32(leaf_weights[k] > 0)
            occupancy[k] = excess / np.sqrt(leaf_weights[k] + np.float32(rare_weight))
        occupancy *= np.float32(1 / math.sqrt(_dot(occupancy, occupancy) + 1e-12))
    return occupancy


@kernel
def add_counts(nodes: Ints, shares: Floats, counts: Floats) -> None:
    """Add an alignment's shares to its nodes' counts."""
    for entry in range(len(nodes)):
        counts[nodes[entry]] += shares[entry]


@kernel
def measure(
    totals: Floats,
    cohort: Floats,
    voiceprint: Floats,
    occupancy: Floats,
    z_norms: Floats,
    voiceprints: Floats,
    occupancies: Floats,
    qualities: Floats,
    speech_seconds: float,
    score_limit: float,
) -> Floats:
    """The first stage's measures of the speech so far, (n_candidates, N_MEASURES)."""
    scores, table = t_norm(totals, cohort), np.zeros((len(z_norms), N_MEASURES))
    site_score = max(scores[-1], 0.0) if len(scores) > len(table) else 0.0
    for n, row in enumerate(table):
        z_score = (scores[n] - z_norms[n, 0]) / z_norms[n, 1]
        row[Measure.BIAS] = 1
        row[Measure.T_SCORE] = scores[n]
        row[Measure.Z_SCORE] = z_score
        row[Measure.TREE_SCORE] = score_limit * math.tanh(z_score / score_limit)
        row[Measure.SITE_SCORE] = site_score
        row[Measure.COSINE] = _dot(voiceprints[n], voiceprint)
        row[Measure.OCCUPANCY] = _dot(occupancies[n], occupancy)
        row[Measure.CONSISTENCY], row[Measure.NARROWNESS] = qualities[n]
        row[Measure.HASTE] = 1 / math.sqrt(speech_seconds)
    return table


@kernel
def _dot(one: Floats, other: Floats) -> float:
    total = np.float32(0)
    for n in range(len(one)):
        total += one[n] * other[n]
    return float(total)
