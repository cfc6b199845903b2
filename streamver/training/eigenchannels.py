"""Find how doors move a model: the main axes along which one speaker's enrolments differ."""

import numpy as np
from scipy.sparse.linalg import svds

from ..dsp.arrays import Floats
from ..errors import AudioError
from ..io.archive import Arrays
from ..io.parallel import progress
from ..models.adaptation import Adaptation

_MAX_SPEAKERS = 500
# Most of a supervector is chance. T-norm cancels its length, but only a short one makes the
# first-order score a good likeness of the model's exact likelihood ratio.
_SHRINKAGE = 0.25


def fit_eigenchannels(adaptation: Adaptation, takes: list[list[Floats]]) -> Arrays:
    """Return the arrays of `Eigenchannels`, given each speaker's features at several doors."""
    supervectors = [
        np.stack([_supervector(adaptation, take) for take in own])
        for own in progress(takes[:: -(-len(takes) // _MAX_SPEAKERS)], "eigenchannels")
    ]
    differences = np.concatenate([own - own.mean(0) for own in supervectors])
    n_directions = min(adaptation.settings.eigenchannels, len(differences) - len(supervectors) - 1)
    if n_directions < 1:
        raise AudioError("eigenchannels need simulated doors, or speakers with several files")
    _, _, directions = svds(differences, n_directions, v0=np.ones(min(differences.shape)).cumsum())
    voices = np.concatenate(supervectors)
    centre = voices.mean(0)
    voices -= centre
    voices -= (voices @ directions.T) @ directions
    return {
        "centre": centre,
        "directions": directions.astype(np.float16),
        "length": np.array(_SHRINKAGE * np.median(np.linalg.norm(voices, axis=1))),
    }


def _supervector(adaptation: Adaptation, frames: Floats) -> Floats:
    model = adaptation.adapt(frames.astype(np.float32))
    return adaptation.supervector(adaptation.offsets_of(model))
