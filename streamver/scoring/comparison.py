"""One stream against a line-up of speakers: the T-normalised score, and how alike they sound."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Floats, Ints
from ..dsp.frontend import Frames
from ..kernel import kernel
from .scorer import Model, Scorer
from .voiceprint import VoiceprintStream

# The terms of the likeness, in units of the voiceprints' cosine. Set on the development set.
_SCORE_WEIGHT, _SCORE_LIMIT = 0.1, 3.0
_STEADINESS_WEIGHT = 0.57
_SETTING_WEIGHT = 0.21
_SITE_WEIGHT = 0.009
_RARE_WEIGHT = 5e-4  # keeps rare leaves from ruling a setting


class Profile(NamedTuple):
    """All that scoring knows about one speaker."""

    model: Model
    impostors: Floats  # (2,): the mean and deviation of the cohort's scores on it, for Z-norm
    voiceprint: Floats
    steadiness: Floats  # (): the usual cosine between two short stretches of the enrolment
    setting: Floats  # see `setting_of`
    embedding: Floats = np.zeros(0, np.float32)  # by the second stage, if there is one


class Lineup(NamedTuple):
    """Profiles side by side, each field stacked. A site's model follows theirs in `panel`."""

    panel: Any
    impostors: Floats
    voiceprints: Floats
    steadiness: Floats
    settings: Floats
    embeddings: Floats
    has_site: bool


class Shared(NamedTuple):
    """What all comparisons have in common."""

    scorer: Scorer[Any]
    cohort: Any
    n_cohort: int
    leaf_weights: Floats


class Comparison:
    """Scores a stream block by block. Its state does not grow."""

    def __init__(self, shared: Shared, voiceprint: VoiceprintStream, lineup: Lineup) -> None:
        self._shared, self._voiceprint, self._lineup = shared, voiceprint, lineup
        self._panels = lineup.panel, shared.cohort
        self._totals = np.zeros(len(lineup.impostors) + lineup.has_site), np.zeros(shared.n_cohort)
        self._counts = np.zeros_like(shared.leaf_weights)
        self.n_frames = 0

    def push(self, frames: Frames) -> None:
        """Take in a block's speech."""
        self._voiceprint.push(frames.bands)
        if len(frames.features):
            if alignment := self._shared.scorer.score(frames.features, self._panels, self._totals):
                _count(alignment.nodes, alignment.shares, self._counts)
            self.n_frames += len(frames.features)

    def measure(self, slope: float, bias: float) -> tuple[Floats, Floats]:
        """Each speaker's T-normalised score, and their likeness times `slope` plus `bias`."""
        heard = self._voiceprint.current(), self._setting()
        return _measure(*self._totals, *heard, *self._lineup[1:5], slope, bias)

    def handicaps(self) -> Floats:
        """What the likeness takes off for each speaker. A second stage needs it too."""
        return _handicaps(self._setting(), self._lineup.steadiness, self._lineup.settings)

    def _setting(self) -> Floats:
        return setting_of(self._counts, self.n_frames, self._shared.leaf_weights)


@kernel
def setting_of(counts: Floats, n_frames: int, leaf_weights: Floats) -> Floats:
    """Which leaves some speech visits more than is usual, as a unit vector.

    Rooms, noises and a small vocabulary shape this more than voices do.
    """
    setting, share = np.zeros_like(counts), np.float32(1 / n_frames)
    if counts.any():
        for k in range(len(counts)):
            excess = (counts[k] * share - leaf_weights[k]) * np.float32(leaf_weights[k] > 0)
            setting[k] = excess / np.sqrt(leaf_weights[k] + np.float32(_RARE_WEIGHT))
        setting *= np.float32(1 / math.sqrt(_dot(setting, setting) + 1e-12))
    return setting


@kernel
def _count(nodes: Ints, shares: Floats, counts: Floats) -> None:
    for entry in range(len(nodes)):
        counts[nodes[entry]] += shares[entry]


@kernel
def _dot(one: Floats, other: Floats) -> float:
    total = np.float32(0)
    for n in range(len(one)):
        total += one[n] * other[n]
    return float(total)


@kernel
def _handicaps(setting: Floats, steadiness: Floats, settings: Floats) -> Floats:
    """A steady enrolment, or a setting like its own, raises a stranger's cosine too."""
    handicaps = np.empty(len(settings))
    for n in range(len(settings)):
        alike = _dot(settings[n], setting)
        handicaps[n] = _STEADINESS_WEIGHT * steadiness[n] + _SETTING_WEIGHT * alike
    return handicaps


@kernel
def _measure(
    totals: Floats,
    cohort: Floats,
    voiceprint: Floats,
    setting: Floats,
    impostors: Floats,
    voiceprints: Floats,
    steadiness: Floats,
    settings: Floats,
    slope: float,
    bias: float,
) -> tuple[Floats, Floats]:
    """T-norm is (s - mean) / deviation over the cohort (equation 5.7).

    The likeness is the voiceprints' cosine plus the Z-normalised score, which saturates because a
    shared door can raise it without limit, less the handicap and any match to the site.
    """
    scores = (totals - cohort.mean()) / (cohort.std() + 1e-9)
    site = max(scores[-1], 0.0) if len(scores) > len(impostors) else 0.0
    likeness, handicaps = np.empty(len(impostors)), _handicaps(setting, steadiness, settings)
    for n in range(len(likeness)):
        normalised = (scores[n] - impostors[n, 0]) / impostors[n, 1]
        if not len(voiceprint):  # the weights mean nothing without one
            likeness[n] = normalised - site
            continue
        likeness[n] = (
            _dot(voiceprints[n], voiceprint)
            + _SCORE_WEIGHT * _SCORE_LIMIT * math.tanh(normalised / _SCORE_LIMIT)
            - handicaps[n]
            - _SITE_WEIGHT * site
        )
    return scores[: len(likeness)], slope * likeness + bias
