"""The measures that the back end weighs: how alike the voices are, and how easily that comes."""

import math
from collections.abc import Sequence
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
    EMBEDDING_CONSISTENCY = 12  # the mean cosine between the embeddings of the enrolment's pieces
    NOVELTY = 13  # how unlike an ordinary door's the enrolment's spectrum is
    STRANGER_EMBEDDING = 14  # strangers' mean EMBEDDING, as predicted from that spectrum
    CAPPED_SCORE = 15  # Z_SCORE up to `score_cap`; what it has beyond TREE_SCORE is mostly channel

    # With m the mean of the door's other voices, e the enrolment and x the attempt:
    DOOR_COSINE = 16  # (m . e + m . x) / 2, of voiceprints
    DOOR_EMBEDDING = 17  # the same of embeddings
    DOOR_SIMILARITY = 18  # the mean cosine among those voices' voiceprints
    # The same for other enrolled people, wherever they were recorded:
    PEER_COSINE = 19
    PEER_EMBEDDING = 20
    PEER_SIMILARITY = 21


N_MEASURES = len(Measure)
DOOR_MEASURES = Measure.DOOR_COSINE, Measure.DOOR_EMBEDDING, Measure.DOOR_SIMILARITY
PEER_MEASURES = Measure.PEER_COSINE, Measure.PEER_EMBEDDING, Measure.PEER_SIMILARITY


def mean_cosine(groups: Sequence[Floats]) -> float:
    """Over all pairs of unit vectors within each of `groups`; 1 if there is no pair."""
    total = sum((vectors.sum(0) ** 2).sum() - len(vectors) for vectors in groups)
    n_pairs = sum(len(vectors) * (len(vectors) - 1) for vectors in groups)
    return float(total / n_pairs) if n_pairs else 1.0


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
    known: Floats,
    speech_seconds: float,
    score_limit: float,
    score_cap: float,
) -> Floats:
    """Complete the `known` measures (n_candidates, N_MEASURES) with those of the speech so far."""
    scores, table = t_norm(totals, cohort), known.copy()
    site_score = max(scores[-1], 0.0) if len(scores) > len(table) else 0.0
    for n, row in enumerate(table):
        z_score = (scores[n] - z_norms[n, 0]) / z_norms[n, 1]
        row[Measure.T_SCORE] = scores[n]
        row[Measure.Z_SCORE] = z_score
        row[Measure.TREE_SCORE] = score_limit * math.tanh(z_score / score_limit)
        row[Measure.SITE_SCORE] = site_score
        row[Measure.CAPPED_SCORE] = min(z_score, score_cap)
        row[Measure.COSINE] = _dot(voiceprints[n, 0], voiceprint)
        row[Measure.DOOR_COSINE] += _dot(voiceprints[n, 1], voiceprint) / 2
        row[Measure.PEER_COSINE] += _dot(voiceprints[n, 2], voiceprint) / 2
        row[Measure.OCCUPANCY] = _dot(occupancies[n], occupancy)
        row[Measure.HASTE] = 1 / math.sqrt(speech_seconds)
    return table


@kernel
def _dot(one: Floats, other: Floats) -> float:
    total = np.float32(0)
    for n in range(len(one)):
        total += one[n] * other[n]
    return float(total)
