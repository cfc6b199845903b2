"""A stream's way through the engine: chunks of any size in, looks on a fixed schedule out."""

import math

import numpy as np

from .arrays import Floats, Pcm
from .audio import convert
from .dsp.filterbank import FRAMES_PER_SECOND
from .dsp.frontend import FrameStream, step_samples
from .dsp.pcm import Resampler
from .engine import Engine
from .scoring.calibration import Ratio
from .scoring.comparison import Lineup
from .scoring.decision import LOOK_MS, Look

_MIN_FRAMES = 20  # fewer give scores that mean nothing


class Hearing:
    """Holds audio until a block is full, so results cannot depend on how it was cut.

    It keeps `max_seconds` of audio at most, and ignores the rest.
    """

    def __init__(
        self,
        engine: Engine,
        lineup: Lineup,
        ratio: Ratio | None,
        rate: int,
        max_seconds: float,
        score_interval_ms: int = LOOK_MS,
    ) -> None:
        settings = engine.frontend.settings
        self._frames, self._comparison = FrameStream(engine.frontend), engine.compare(lineup)
        self._ratio, self._resampler = ratio, Resampler(rate, settings.rate)
        self._per_ms, self._step = settings.rate // 1000, step_samples(settings)
        self._score_every = score_interval_ms * self._per_ms
        self._block = math.gcd(score_interval_ms, LOOK_MS) * self._per_ms
        self._audio = np.empty(
            round(max_seconds * 1000 / LOOK_MS) * LOOK_MS * self._per_ms, np.int16
        )
        self._most_at_once = math.ceil((max_seconds + 1) * rate)
        self._n_held = self._n_heard = self._n_speech = 0
        self._ended = self._done = False

    @property
    def has_scored(self) -> bool:
        """Whether any speech has been scored."""
        return self._comparison.n_frames >= _MIN_FRAMES

    @property
    def score_due(self) -> bool:
        """Whether the latest look falls on the score interval."""
        return self._n_heard % self._score_every == 0

    def push(self, pcm: Pcm, last: bool = False) -> bool:
        """Take in samples at the stream's rate; return whether there is a look to take."""
        if not self._ended:
            pcm = self._resampler.push(pcm[: self._most_at_once], last)
            start, end = self._n_held, self._n_held + len(pcm)
            if end >= len(self._audio):
                pcm, end, last = pcm[: len(self._audio) - start], len(self._audio), True
            self._audio[start:end] = pcm
            self._n_held, self._ended = end, last
        return self._ended or self._n_held - self._n_heard >= self._block

    def look(self) -> Look | None:
        """Hear the next block, or return None if it is not there yet."""
        waiting = self._n_held - self._n_heard
        if self._done or (waiting < self._block and not self._ended):
            return None
        self._done = self._ended and waiting <= self._block
        if n_samples := min(waiting - waiting % self._step, self._block):
            self._hear(n_samples)
        speech_seconds = self._n_speech / FRAMES_PER_SECOND
        decides = self._done or self._n_heard % (LOOK_MS * self._per_ms) == 0
        scores = evidence = None
        if self.has_scored:
            line = (self._ratio.slope, self._ratio.bias) if self._ratio else (1.0, 0.0)
            scores, evidence = self._comparison.measure(*line)
        seconds = self._n_heard / (1000 * self._per_ms)
        return Look(seconds, speech_seconds, scores, evidence, decides, self._done)

    def audio(self, start_ms: int, end_ms: int) -> Pcm:
        """A span of what has been heard, at the store's rate."""
        span = self._audio[start_ms * self._per_ms : end_ms * self._per_ms]
        return convert(span, 1000 * self._per_ms)

    def handicaps(self) -> Floats:
        """How much easier than usual each candidate is to pass for, going by the audio so far."""
        return self._comparison.handicaps()

    def _hear(self, n_samples: int) -> None:
        frames = self._frames.push(self._audio[self._n_heard : self._n_heard + n_samples])
        self._n_heard += n_samples
        if len(frames.bands):
            self._comparison.push(frames)
            self._n_speech += frames.is_speech.tobytes().count(1)
