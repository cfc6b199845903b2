"""Fresh variation of the recogniser's scenes at every use. Without it, it learns them by heart."""

import numpy as np

from ..dsp.arrays import Floats, Ints
from ..dsp.levelling import STACK
from .network import colouring

CENTRE = -5.0  # about the mean input
_N_STEPS = 96  # that are kept of a scene
_TEMPO, _UNEVENNESS = 0.2, 0.16  # in log units: of a scene, and of each stretch
_STRETCH = 3  # steps
_WARP = 0.65  # filters, for each of four cosines over frequency
_CONTRAST = 0.8, 1.2
_N_BAND_MASKS, _BAND_MASK = 2, 5  # filters, at most
_N_TIME_MASKS, _TIME_MASK = 6, 5  # frames, at most


def varied(inputs: Floats, labels: Ints, rng: np.random.Generator) -> tuple[Floats, Ints]:
    """Scenes at another pace, in another voice and channel, and with parts hidden."""
    n_scenes, n_steps = labels.shape
    times, scenes = _times(n_scenes, STACK * n_steps, rng), np.arange(n_scenes)[:, None]
    frames = inputs[:, :, :-1].reshape(n_scenes, STACK * n_steps, -1)[scenes, times] - CENTRE
    frames = frames @ _warps(n_scenes, frames.shape[2], rng)
    frames += colouring(n_scenes, frames.shape[2], rng)
    for scene in frames:
        _mask(scene, _N_TIME_MASKS, _TIME_MASK, rng)
        _mask(scene.T, _N_BAND_MASKS, _BAND_MASK, rng)
    steps = times[:, STACK // 2 :: STACK] // STACK
    stacked = frames.reshape(n_scenes, _N_STEPS, -1) + CENTRE
    return np.concatenate([stacked, inputs[scenes, steps, -1:]], axis=2), labels[scenes, steps]


def _times(n_scenes: int, n_frames: int, rng: np.random.Generator) -> Ints:
    """The frame that each new frame is taken from. Half the scenes keep their start."""
    tempo = rng.uniform(-_TEMPO, _TEMPO, (n_scenes, 1))
    paces = np.exp(tempo + rng.normal(0, _UNEVENNESS, (n_scenes, _N_STEPS // _STRETCH)))
    times: Floats = paces.repeat(STACK * _STRETCH, axis=1).cumsum(1)
    times *= np.minimum(1, (n_frames - 1) / times[:, -1:])
    times += rng.uniform(-1, 1, (n_scenes, 1)).clip(0) * (n_frames - 1 - times[:, -1:])
    return times.astype(int)


def _warps(n_scenes: int, n_filters: int, rng: np.random.Generator) -> Floats:
    """Matrices that shift formants smoothly, and scale the spectrum's contrast."""
    filters = np.arange(n_filters)
    waves = np.cos(np.pi * np.outer(np.arange(4), filters) / (n_filters - 1))
    sources = (filters + rng.normal(0, _WARP, (n_scenes, 4)) @ waves).clip(0, n_filters - 1)
    shares = (1 - np.abs(sources[:, None] - filters[:, None])).clip(0)
    warps: Floats = (shares * rng.uniform(*_CONTRAST, (n_scenes, 1, 1))).astype(np.float32)
    return warps


def _mask(rows: Floats, n_masks: int, longest: int, rng: np.random.Generator) -> None:
    starts, lengths = rng.integers([[len(rows)], [longest + 1]], size=(2, n_masks))
    for start, length in zip(starts, lengths, strict=True):
        rows[start : start + length] = 0
