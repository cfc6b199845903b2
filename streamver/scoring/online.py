"""The online scorer: chunks of any size in, score steps on a fixed schedule out."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..dsp.arrays import Floats, Pcm
from ..dsp.filterbank import FRAMES_PER_SECOND
from ..dsp.frontend import FrameStream, step_samples
from ..dsp.voice import Voice
from ..io.audio import convert
from ..models.background import Background
from ..models.voiceprint import VoiceprintStream
from .backend import BackEnd
from .buffer import BlockBuffer
from .gallery import Gallery
from .measures import add_counts, measure, occupancy_of
from .scorer import Scorer
from .second_stage import Rescorer
from .step import Step


class Cohort(NamedTuple):
    """The impostors for T-norm, laid out by the scorer that all streams share."""

    scorer: Scorer[Any]
    bank: Any
    size: int


class OnlineScorer(BlockBuffer):
    """Scores `max_seconds` of one stream against a gallery."""

    def __init__(
        self,
        background: Background,
        cohort: Cohort,
        gallery: Gallery,
        backend: BackEnd,
        rescorer: Rescorer | None,
        rate: int,
        max_seconds: float,
        score_interval_ms: int,
    ) -> None:
        self._z_norms, self._backend, self._rescorer = gallery.z_norms, backend, rescorer
        self._constants, settings = background.header.constants, background.header.frontend
        self._rows = gallery.narrow if rate < self._constants.narrow_below_hz else gallery.wide

        self._per_ms, self._least = settings.rate // 1000, step_samples(settings)
        self._decide_every = self._constants.step_ms * self._per_ms
        self._report_every = score_interval_ms * self._per_ms
        block = math.gcd(self._decide_every, self._report_every)
        n_steps = round(max_seconds * 1000 / self._constants.step_ms)
        super().__init__(rate, settings.rate, block, n_steps * self._decide_every)
        self._n_speech = self._n_frames = 0
        self._is_speech, self._done = bytearray(), False

        self._frames = FrameStream(background.frontend)
        self._voiceprint = VoiceprintStream(background.network)
        self._score, self._banks = cohort.scorer.score, (gallery.bank, cohort.bank)
        self._totals = np.zeros(gallery.n_models), np.zeros(cohort.size)
        self._leaf_weights = background.tree.leaf_weights
        self._counts = np.zeros_like(self._leaf_weights)

    def step(self) -> Step | None:
        """Score the next block, or return None if it is not there yet."""
        waiting = self._n_held - self._n_heard
        if self._done or (waiting < self._block and not self._ended):
            return None
        self._done = self._ended and waiting <= self._block
        if n_samples := min(waiting - waiting % self._least, self._block):
            self._hear(n_samples)
        return self._step()

    def score_whole(self, pcm: Pcm, rate: int) -> Step:
        """In place of `push` and `step`: take one step, the last, on all of `pcm`."""
        pcm = convert(pcm, rate, 1000 * self._per_ms)[: len(self._audio)]
        self._n_held = len(pcm) - len(pcm) % self._least
        self._audio[: len(pcm)], self._ended, self._done = pcm, True, True
        while waiting := self._n_held - self._n_heard:
            self._hear(min(waiting, self._decide_every))
        return self._step()

    def voice(self) -> Voice:
        """The audio that has been scored."""
        is_speech = np.frombuffer(bytes(self._is_speech), bool)
        return Voice(self._audio[: self._n_heard], 1000 * self._per_ms, is_speech)

    def _step(self) -> Step:
        measures = self._measure() if self._n_frames >= self._constants.min_frames else None
        step = Step(
            self._n_heard / (1000 * self._per_ms),
            self._n_speech / FRAMES_PER_SECOND,
            measures,
            None if measures is None else self._backend.evidence(measures),
            self._done or self._n_heard % self._decide_every == 0,
            self._n_heard % self._report_every == 0,
            self._done,
        )
        if self._rescorer and step.decides:
            return step._replace(
                rescoring=self._rescorer.due(step, self._span, self._rows.embeddings)
            )
        return step

    def _hear(self, n_samples: int) -> None:
        frames = self._frames.push(self._audio[self._n_heard : self._n_heard + n_samples])
        self._n_heard += n_samples
        self._is_speech += (is_speech := frames.is_speech.tobytes())
        if len(frames.bands):
            self._n_speech += is_speech.count(1)
            self._voiceprint.push(frames.bands)
        if len(frames.features):
            self._n_frames += len(frames.features)
            if alignment := self._score(frames.features, self._banks, self._totals):
                add_counts(alignment.nodes, alignment.shares, self._counts)

    def _measure(self) -> Floats:
        rows, constants = self._rows, self._constants
        return measure(
            *self._totals,
            self._voiceprint.current(),
            occupancy_of(self._counts, self._n_frames, self._leaf_weights, constants.rare_weight),
            self._z_norms,
            rows.voiceprints,
            rows.occupancies,
            rows.measures,
            self._n_speech / FRAMES_PER_SECOND,
            constants.score_limit,
            constants.score_cap,
        )

    def _span(self, start_ms: int, end_ms: int) -> Pcm:
        """Some of what has been heard, at the store's rate."""
        span = self._audio[start_ms * self._per_ms : end_ms * self._per_ms]
        return convert(span, 1000 * self._per_ms)
