"""Scoring the answer to a challenge: first the words, then the voice in them and nothing else."""

import math
from collections.abc import Sequence

import numpy as np

from ..dsp.arrays import Pcm
from ..dsp.levelling import STEP_MS
from ..dsp.pcm import Resampler
from ..models.recogniser import DELAY, PosteriorStream, Recogniser
from .alignment import WordCheck
from .online import OnlineScorer
from .step import Step

_BLOCK_MS = 100  # between looks at the word check
_FLUSH_STEPS = DELAY + 3  # of silence after the audio's end, which bring out its last word


class AnswerScorer:
    """Takes the place of the `voice` scorer. Only its last step has evidence, if the words passed.

    It holds audio until a block is full, so results cannot depend on how the audio was cut. It
    keeps `max_seconds` at most, and ignores the rest.
    """

    def __init__(
        self,
        recogniser: Recogniser,
        words: Sequence[str],
        voice: OnlineScorer,
        rate: int,
        max_seconds: float,
        min_speech_seconds: float,
        score_interval_ms: int,
    ) -> None:
        self._voice, self._min_speech_seconds = voice, min_speech_seconds
        self._rate = recogniser.header.frontend.rate
        self._resampler = Resampler(rate, self._rate)
        self._most_at_once = math.ceil((max_seconds + 1) * rate)

        self._per_step = STEP_MS * self._rate // 1000
        self._report_every = score_interval_ms * self._rate // 1000
        self._block = math.gcd(_BLOCK_MS * self._rate // 1000, self._report_every)
        self._limit = round(max_seconds * self._rate)
        n_steps = self._limit // self._per_step + _FLUSH_STEPS
        self._audio = np.zeros(n_steps * self._per_step, np.int16)
        self._n_held = self._n_heard = self._n_recognised = 0
        self._ended = self._done = False

        self._posteriors = PosteriorStream(recogniser)
        self._check = WordCheck(recogniser.numbers(words), recogniser.header.n_classes, n_steps)

    def push(self, pcm: Pcm, last: bool = False) -> bool:
        """Take in samples at the stream's rate; return whether there is a step to take."""
        if not self._ended:
            pcm = self._resampler.push(pcm[: self._most_at_once], last)
            start, end = self._n_held, min(self._n_held + len(pcm), self._limit)
            self._audio[start:end] = pcm[: end - start]
            self._n_held, self._ended = end, last or end == self._limit
        return self._ended or self._n_held - self._n_heard >= self._block

    def step(self) -> Step | None:
        """Check the next block, or return None if it is not there yet."""
        waiting = self._n_held - self._n_heard
        if self._done or (waiting < self._block and not self._ended):
            return None
        is_last = waiting < self._block
        self._n_heard += min(waiting, self._block)
        self._recognise(self._n_heard // self._per_step + is_last * _FLUSH_STEPS)
        seconds, passed = self._n_heard / self._rate, self._check.passed
        self._done = is_last or passed is not None
        if passed:
            return self._voice.score_whole(self._words(), self._rate)._replace(seconds=seconds)
        speech_seconds = self._check.n_spoken * STEP_MS / 1000
        is_wrong = passed is False or (is_last and speech_seconds >= self._min_speech_seconds)
        return Step(
            seconds,
            speech_seconds,
            None,
            None,
            reports=self._n_heard % self._report_every == 0,
            is_last=self._done,
            wrong_words=is_wrong,
        )

    def _recognise(self, n_steps: int) -> None:
        start, self._n_recognised = self._n_recognised, n_steps * self._per_step
        if start < self._n_recognised:
            self._check.push(self._posteriors.push(self._audio[start : self._n_recognised]))

    def _words(self) -> Pcm:
        """The audio of the words, end to end."""
        steps = self._audio.reshape(-1, self._per_step)
        return np.concatenate([steps[start:end] for start, end in self._check.spans]).ravel()
