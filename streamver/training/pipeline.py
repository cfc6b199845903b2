"""`streamver train`, stage by stage. The same corpus, settings and seed give the same model."""

from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec
from itertools import zip_longest
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from ..dsp.arrays import Floats
from ..dsp.frontend import FrontEnd
from ..errors import AudioError, StreamverError
from ..factory import make_scorer
from ..io.archive import Arrays
from ..io.parallel import Workers, progress
from ..models.adaptation import Adaptation
from ..models.background import Background, Header
from ..models.constants import Constants
from ..models.growing import grow
from ..models.quality import N_GROUPS
from ..models.recogniser import Recogniser, WordsHeader
from ..settings import FrontEndSettings, ModelSettings, ScoringSettings, Settings
from . import material
from .calibrating import calibrate
from .corpus import Simulation, Talker
from .eigenchannels import fit_eigenchannels
from .quality import fit_quality, whitened
from .scenes import Scenes
from .trials import hold_out
from .words import choose_vocabulary, read_takes

_MAX_TREE_FRAMES = 2_000_000  # more make no better tree (thesis 7.10)
_MAX_SAMPLES = 300
_MIN_TAKE_FRAMES = 100
_NEGATIVES = 4_000


def train(
    talkers: Sequence[Talker],
    extras: Sequence[Talker],
    settings: Settings,
    simulation: Simulation,
    workers: Workers,
    credit: str = "",
) -> Background:
    """Build a background model, and calibrate it on talkers that the rest has not heard."""
    model = settings.model or ModelSettings()
    if model.voiceprint_steps and not find_spec("torch"):
        raise StreamverError("training a voiceprint needs the `train` extra of streamver")
    constants = Constants() if model.voiceprint_steps else Constants({"z_score": 1})
    header = Header(settings.frontend or FrontEndSettings(), model, constants, credits=credit)
    heard = hold_out(talkers)[0] if model.calibration_doors else talkers
    background = _uncalibrated(heard, extras, header, simulation.with_voices(heard), workers)
    if not model.calibration_doors:
        return background
    calibration = calibrate(background, settings, talkers, simulation, workers)
    return Background(replace(header, calibration=calibration), background.arrays)


def train_recogniser(
    words: Path,
    talkers: Sequence[Talker],
    settings: Settings,
    simulation: Simulation,
    n_steps: int,
    credit: str = "",
) -> Recogniser:
    """Build a recogniser from a folder of `words`. The `talkers` show it what other speech is."""
    if not find_spec("torch"):
        raise StreamverError("training a recogniser needs the `train` extra of streamver")
    if n_steps < 1:
        raise StreamverError(f"training takes 1 or more steps, not {n_steps}")
    from .word_network import DILATIONS, train_word_network

    frontend, takes = settings.frontend or FrontEndSettings(), read_takes(words, simulation.rate)
    header = WordsHeader(frontend, choose_vocabulary(takes), DILATIONS, credit)
    scenes = Scenes(header, takes, talkers, simulation.with_voices(talkers))
    inputs, labels = scenes.record(n_steps)
    arrays = train_word_network(inputs, labels, header.n_classes, n_steps, simulation.rng(8))
    return Recogniser(header, arrays)


def _uncalibrated(
    talkers: Sequence[Talker],
    extras: Sequence[Talker],
    header: Header,
    simulation: Simulation,
    workers: Workers,
) -> Background:
    """Build all that scores; nothing that decides. Only the network learns from `extras`."""
    model = header.model
    if len(talkers) < 3:
        raise AudioError(f"training needs 3 or more speakers' folders, but found {len(talkers)}")
    some = talkers[:: -(-len(talkers) // _MAX_SAMPLES)]
    samples = list(workers.map(partial(material.sample, simulation), some, "front end"))
    frontend = FrontEnd.fit(header.frontend, samples)
    vectors = {name: array for name, array in vars(frontend).items() if name != "settings"}
    background = Background(header, {}).adding("frontend", vectors)

    heard = workers.map(partial(material.takes, simulation, frontend), talkers, "features")
    children = [talker.is_child for talker in talkers]
    background = with_mixtures(background, list(heard), simulation.seed, children)
    if model.voiceprint_steps:
        network = _voiceprint(talkers, extras, frontend, model, simulation, workers)
        background = background.adding(
            "voiceprint", whitened(network, frontend, talkers, simulation, workers)
        )
        if model.calibration_doors and header.frontend.bands % (2 * N_GROUPS) == 0:
            background = background.adding(
                "quality", fit_quality(frontend, talkers, simulation, workers)
            )
    return background


def with_mixtures(
    background: Background, takes: list[list[Floats]], seed: int, children: Sequence[bool] = ()
) -> Background:
    """Add the tree, the eigenchannels and the cohort, given each talker's takes."""
    model, rng = background.header.model, np.random.default_rng([seed, 4])
    takes = [[take for take in own if len(take) >= _MIN_TAKE_FRAMES] for own in takes]
    adults = [own for own, is_child in zip_longest(takes, children) if own and not is_child]
    takes = [own for own in takes if own]
    if len(adults) < 3:
        raise AudioError("fewer than 3 of the corpus' adults have a second of speech")
    background = _with_tree(background, takes, rng)
    if model.eigenchannels and model.moves_only_means:
        eigenchannels = fit_eigenchannels(Adaptation(background.tree, model), takes)
        background = background.adding("eigenchannels", eigenchannels)
    background = background.adding(
        "cohort", _cohort(background, adults, np.random.default_rng([seed, 5]))
    )
    return background.adding("affinity", _usual_affinity(background))


def _with_tree(
    background: Background, takes: list[list[Floats]], rng: np.random.Generator
) -> Background:
    model = background.header.model
    stride = -(-sum(len(take) for own in takes for take in own) // _MAX_TREE_FRAMES)
    frames = np.concatenate([take[::stride] for own in takes for take in own], dtype=np.float32)
    tree = grow(frames, model.leaves, model.beam, model.iterations)
    parts = ("left", "weights", "means", "variances")
    background = background.adding("tree", {name: getattr(tree, name) for name in parts})
    if model.is_kernel_machine:
        negatives = rng.choice(frames, min(_NEGATIVES, len(frames)), replace=False)
        background = background.adding("negatives", {"frames": negatives})
    return background


def _cohort(background: Background, takes: list[list[Floats]], rng: np.random.Generator) -> Arrays:
    """One take each of those who say most, shuffled so that any first few are a fair sample."""
    longest = sorted((own[0] for own in takes), key=len, reverse=True)
    chosen = longest[: background.header.model.cohort]
    scorer = make_scorer(background, ScoringSettings(search="exact"))
    models = [
        scorer.adapt(chosen[n].astype(np.float32))
        for n in progress(rng.permutation(len(chosen)), "cohort")
    ]
    return {name: np.stack([model[name] for model in models]) for name in models[0]}


def _usual_affinity(background: Background) -> Arrays:
    """How each impostor scores on the others' models, so that Z-norm can T-normalise its score."""
    if not background.eigenchannels:
        return {}
    table = np.array([background.affinities(model) for model in background.cohort])
    np.fill_diagonal(table, np.nan)
    return {"mean": np.nanmean(table, 1), "deviation": np.nanstd(table, 1) + 1e-6}


def _voiceprint(
    talkers: Sequence[Talker],
    extras: Sequence[Talker],
    frontend: FrontEnd,
    model: ModelSettings,
    simulation: Simulation,
    workers: Workers,
) -> Arrays:
    from .network import train_network  # needs the `train` extra

    heard = list(
        workers.map(partial(material.crops, simulation, frontend), [*talkers, *extras], "doors")
    )
    n_main = sum(len(crops) for by_speed in heard[: len(talkers)] for crops in by_speed)
    voices = [crops for by_speed in heard for crops in by_speed if crops]
    speakers = np.repeat(np.arange(len(voices)), [len(crops) for crops in voices])
    crops = [crop for own in voices for crop in own]
    return train_network(crops, speakers, n_main, model.voiceprint_steps, simulation.rng(6))
