"""Fit what is predicted from an enrolment's spectrum, and the whitening of the voiceprint."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from ..dsp.arrays import Floats, Pcm
from ..dsp.frontend import FrontEnd
from ..io.archive import Arrays
from ..io.audio import RATE, convert
from ..io.parallel import Workers
from ..models.quality import N_STATISTICS, QualityModel, describe
from ..models.voiceprint import Network, VoiceprintStream
from ..scoring.measures import mean_cosine
from .corpus import Simulation, Talker, at_speed, excerpt
from .faults import wrong_rate

_TAKE_SECONDS, _EMBEDDED_SECONDS = 12, 3
_TAKES_PER_TALKER, _NARROW_TAKES = 10, 3
_MIN_FRAMES = 200
_MAX_SPEED = 1.7
_N_HIDDEN, _RIDGE, _SHRINKAGE = 1_000, 1_000.0, 0.3
_GROUP, _GROUPS_PER_JOB, _GROUPS_PER_TALKER = 4, 25, 3


def fit_quality(
    frontend: FrontEnd, talkers: Sequence[Talker], simulation: Simulation, workers: Workers
) -> Arrays:
    """Return the arrays of `QualityModel`."""
    heard = workers.map(partial(_takes, simulation, frontend), talkers, "quality")
    log_speeds, is_narrow, statistics = map(
        np.array, zip(*(take for own in heard for take in own), strict=True)
    )
    ordinary = statistics[(log_speeds == 0) & ~is_narrow]
    mean, deviation = ordinary.mean(0), ordinary.std(0) + 1e-3
    correlation = np.cov(((ordinary - mean) / deviation).T) + _SHRINKAGE * np.eye(N_STATISTICS)
    projection = simulation.rng(10).normal(size=(N_STATISTICS + 1, _N_HIDDEN))
    projection *= np.r_[np.full(N_STATISTICS, N_STATISTICS**-0.5), 0.5][:, None]
    model = QualityModel(
        mean, deviation, _power(correlation, -0.5), projection.astype(np.float16), mean
    )
    return vars(replace(model, speed_weights=_ridge(model, statistics, log_speeds)))


def fit_strangers(
    quality: QualityModel,
    frontend: FrontEnd,
    load_embed: Callable[[], Callable[[Pcm], Floats]],
    talkers: Sequence[Talker],
    simulation: Simulation,
    n_groups: int,
    workers: Workers,
) -> list[float]:
    """Weights on `quality.features` that predict strangers' mean embedding cosine at a door."""
    job = partial(_stranger_cosines, frontend, load_embed, talkers, simulation)
    rows = [row for own in workers.map(job, _batches(n_groups), "strangers") for row in own]
    cosines, statistics = map(np.array, zip(*rows, strict=True))
    weights: list[float] = _ridge(quality, statistics, cosines).round(7).tolist()
    return weights


def whitened(
    network: Arrays,
    frontend: FrontEnd,
    talkers: Sequence[Talker],
    simulation: Simulation,
    workers: Workers,
) -> Arrays:
    """Turn down the directions that people at one door have in common, in the output layer."""
    job = partial(_centroids, network, frontend, talkers, simulation)
    batches = _batches(_GROUPS_PER_TALKER * len(talkers))
    centroids = np.array([row for own in workers.map(job, batches, "whitening") for row in own])
    moment = centroids.T @ centroids / len(centroids)
    moment /= np.trace(moment) / len(moment)
    whitening = _power(moment + 0.1 * np.eye(len(moment)), -0.25)
    names = "output/weights", "output/bias"
    return network | {
        name: (network[name] @ whitening).astype(network[name].dtype) for name in names
    }


def _takes(
    simulation: Simulation, frontend: FrontEnd, talker: Talker
) -> list[tuple[float, bool, Floats]]:
    """The log speed, narrowness and statistics of several takes, half at the right speed.

    A few are also heard at 8 kHz, or a missing treble would be taken for slowness.
    """
    rng, rate, takes = simulation.rng(9, talker.number), simulation.rate, []
    for n in range(_TAKES_PER_TALKER):
        log_speed = n % 2 * rng.uniform(-1, 1) * np.log(_MAX_SPEED)
        speech = excerpt(_start(talker, rate), _TAKE_SECONDS * rate, rng)
        channel = simulation.draw(rng, 0.2 if log_speed else 0.05) if rng.random() < 0.75 else None
        heard = at_speed(channel.record(speech, rng) if channel else speech, np.exp(log_speed))
        versions = [simulation.record(heard, None, rng)]
        if n < _NARROW_TAKES:
            versions.append(convert(convert(versions[0], rate, 8_000), 8_000, rate))
        for is_narrow, pcm in enumerate(versions):
            if len(bands := frontend.frames(pcm).bands) >= _MIN_FRAMES:
                takes.append((log_speed, bool(is_narrow), describe(bands)))
    return takes


def _stranger_cosines(
    frontend: FrontEnd,
    load_embed: Callable[[], Callable[[Pcm], Floats]],
    talkers: Sequence[Talker],
    simulation: Simulation,
    numbers: range,
) -> list[tuple[float, Floats]]:
    embed, rows = load_embed(), []
    for group in _groups(frontend, talkers, simulation, numbers):
        starts = [convert(pcm, simulation.rate)[: _EMBEDDED_SECONDS * RATE] for pcm, _ in group]
        cosine = mean_cosine([np.array([embed(pcm) for pcm in starts])])
        rows += [(cosine, describe(bands)) for _, bands in group]
    return rows


def _centroids(
    arrays: Arrays,
    frontend: FrontEnd,
    talkers: Sequence[Talker],
    simulation: Simulation,
    numbers: range,
) -> list[Floats]:
    network = Network.from_arrays(arrays)

    def voiceprint(bands: Floats) -> Floats:
        (stream := VoiceprintStream(network)).push(bands)
        return stream.current()

    groups = _groups(frontend, talkers, simulation, numbers)
    return [np.mean([voiceprint(bands) for _, bands in group], axis=0) for group in groups]


def _groups(
    frontend: FrontEnd, talkers: Sequence[Talker], simulation: Simulation, numbers: range
) -> Iterator[list[tuple[Pcm, Floats]]]:
    """For each number, the audio and bands of a few people of one kind through one channel."""
    for rng in (simulation.rng(8, number) for number in numbers):
        channel = simulation.draw(rng, 0.6)
        if channel and rng.random() < 0.12:
            channel = replace(channel, faults=(wrong_rate(simulation.rate, rng),))
        order = [talkers[n] for n in rng.permutation(len(talkers))]
        group = []
        for talker in [own for own in order if own.kind == order[0].kind][:_GROUP]:
            speech = excerpt(_start(talker, simulation.rate), _TAKE_SECONDS * simulation.rate, rng)
            pcm = simulation.record(speech, channel, rng)
            if len(bands := frontend.frames(pcm).bands) >= _MIN_FRAMES:
                group.append((pcm, bands))
        if len(group) > 1:
            yield group


def _batches(n_groups: int) -> list[range]:
    return [range(n_groups)[n : n + _GROUPS_PER_JOB] for n in range(0, n_groups, _GROUPS_PER_JOB)]


def _ridge(model: QualityModel, statistics: Floats, targets: Floats) -> Floats:
    features = np.array([model.features(row) for row in statistics])
    penalty = np.diag(np.r_[np.full(features.shape[1] - 1, _RIDGE), 1e-6])  # spares the bias
    weights: Floats = np.linalg.solve(features.T @ features + penalty, features.T @ targets)
    return weights


def _power(matrix: Floats, exponent: float) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    powered: Floats = (vectors * values**exponent) @ vectors.T
    return powered


@lru_cache(500)
def _start(talker: Talker, rate: int) -> Floats:
    return talker.read_start(rate, 2 * _TAKE_SECONDS)
