"""Many small systems from one corpus, with the audio decoded once and each front end run once."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from importlib.resources import as_file, files
from typing import Any, NamedTuple, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from ..dsp.arrays import Floats, Pcm
from ..dsp.frontend import PIECE_SECONDS, FrontEnd
from ..evaluation.metrics import Detection
from ..evaluation.trials import TrialsError, TrialSet
from ..factory import make_scorer
from ..io.audio import RATE, convert, read_file
from ..io.parallel import progress
from ..models.adaptation import Model
from ..models.background import Background, Header
from ..models.constants import Constants
from ..scoring.measures import t_norm
from ..scoring.scorer import Scorer
from ..settings import FrontEndSettings, ModelSettings, ScoringSettings, load_settings
from ..training.corpus import Talker
from ..training.pipeline import with_mixtures

T = TypeVar("T")
R = TypeVar("R")

TELEPHONE_RATE = 8_000
_TALKER_SECONDS = 60  # as in the thesis


class Features(NamedTuple):
    """The corpus and the trials under one front end."""

    frontend: FrontEnd
    background: list[Floats]
    enrolments: dict[str, Floats]
    clips: dict[str, Floats]


class Measurement(NamedTuple):
    """How well and how fast one system scored the trials."""

    detection: Detection
    cpu_seconds: float

    def cells(self) -> tuple[str, str]:
        """The equal error rate and the misses at 1% false accepts, in per cent."""
        rates = self.detection.equal_error_rate(), self.detection.misses_at_one_percent()
        return f"{100 * rates[0]:.1f}", f"{100 * rates[1]:.1f}"


class Laboratory:
    """Trains and measures systems for telephone-band audio, as both papers had."""

    def __init__(self, talkers: Sequence[Talker], trials: TrialSet, seed: int) -> None:
        if len(talkers) < 6 or {trial.is_target for trial in trials.trials} != {True, False}:
            raise TrialsError("experiments need 6 or more speakers, and labelled trials")
        self.trials, self._seed = trials, seed
        order = np.random.default_rng(seed).permutation(len(talkers))
        self._background = self.map(_listen_to, [talkers[n] for n in order], "reading")
        enrolments = self.map(_read, trials.enrolments.values(), "reading")
        clips = self.map(_read, [[path] for path in trials.clips.values()], "reading")
        self._enrolments = dict(zip(trials.enrolments, enrolments, strict=True))
        self.clips = dict(zip(trials.clips, clips, strict=True))
        self.features = lru_cache(1)(self._features)

    def train(
        self, frontend: FrontEndSettings, model: ModelSettings, share: float = 1
    ) -> Background:
        """A background model from the first `share` of the corpus' speakers."""
        frames = self.features(frontend).background
        takes = [[own] for own in frames[: int(share * len(frames))]]
        return with_mixtures(
            Background(Header(frontend, model, Constants()), {}), takes, self._seed
        )

    def enrol(self, scorer: Scorer[Any], frontend: FrontEndSettings) -> dict[str, Model]:
        """Every claimed speaker's model."""
        frames = self.features(frontend).enrolments
        return dict(zip(frames, self.map(scorer.adapt, frames.values(), "enrolling"), strict=True))

    def measure(self, background: Background, scoring: ScoringSettings) -> Measurement:
        """Score every whole clip, with T-norm. Only the scoring is timed."""
        scorer, frontend = make_scorer(background, scoring), background.header.frontend
        cohort, models = background.cohort[: scoring.cohort_size], self.enrol(scorer, frontend)
        claims: dict[str, list[str]] = {clip: [] for clip in self.clips}
        for trial in self.trials.trials:
            claims[trial.clip].append(trial.speakers[0])
        bank = lru_cache(4)(lambda names: scorer.bank([models[name] for name in names]))
        impostors, features = scorer.bank(cohort), self.features(frontend).clips

        def score(clip: str) -> tuple[dict[tuple[str, str], float], float]:
            names = tuple(sorted(claims[clip]))
            banks, totals = (
                (bank(names), impostors),
                (np.zeros(len(names)), np.zeros(len(cohort))),
            )
            started = time.thread_time()
            scorer.score(features[clip], banks, totals)
            spent = time.thread_time() - started
            scores = t_norm(*totals)
            return {(name, clip): s for name, s in zip(names, scores, strict=True)}, spent

        score(next(iter(claims)))  # loads the kernels
        scored = self.map(score, sorted(claims, key=lambda clip: sorted(claims[clip])), "scoring")
        scores = {pair: value for own, _ in scored for pair, value in own.items()}
        values = np.array([scores[t.speakers[0], t.clip] for t in self.trials.trials])
        labels = np.array([trial.is_target for trial in self.trials.trials])
        return Measurement(Detection(values, labels), sum(spent for _, spent in scored))

    def map(self, job: Callable[[T], R], items: Iterable[T], label: str) -> list[R]:
        """Run jobs in threads, which the kernels and BLAS leave free to use all cores."""
        items = list(items)
        with threadpool_limits(1), ThreadPoolExecutor(os.cpu_count()) as pool:
            return list(progress(pool.map(job, items), label, len(items)))

    def _features(self, settings: FrontEndSettings) -> Features:
        samples = [pcm[: PIECE_SECONDS * TELEPHONE_RATE] for pcm in self._background]
        frontend = FrontEnd.fit(settings, samples)
        return Features(
            frontend,
            [frontend.frames(pcm).features for pcm in self._background],
            {name: frontend.frames(pcm).features for name, pcm in self._enrolments.items()},
            {name: frontend.frames(pcm).features for name, pcm in self.clips.items()},
        )


def _listen_to(talker: Talker) -> Pcm:
    speech = np.concatenate(talker.read(TELEPHONE_RATE))[: _TALKER_SECONDS * TELEPHONE_RATE]
    return convert(speech, TELEPHONE_RATE, TELEPHONE_RATE)


def _read(paths: Iterable[os.PathLike[str]]) -> Pcm:
    return convert(np.concatenate([read_file(path) for path in paths]), RATE, TELEPHONE_RATE)


def shipped(name: str) -> tuple[FrontEndSettings, ModelSettings, ScoringSettings]:
    """The system that one of the shipped settings files describes."""
    with as_file(files("streamver.configs") / f"{name}.toml") as path:
        settings = load_settings(path)
    return (
        settings.frontend or FrontEndSettings(),
        settings.model or ModelSettings(),
        settings.scoring,
    )
