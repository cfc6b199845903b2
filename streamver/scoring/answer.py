"""Scoring the answer to a challenge: first the words, then the voice in them and nothing else."""

import math
from collections.abc import Sequence

import numpy as np

from ..dsp.arrays import Pcm
from ..dsp.levelling import STEP_MS
from ..dsp.voice import Voice
from ..models.recogniser import DELAY, PosteriorStream, Recogniser
from .alignment import WordCheck
from .buffer import BlockBuffer
from .online import OnlineScorer
from .step import Step

_BLOCK_MS = 100  # between looks at the word check
FLUSH_STEPS = DELAY + 3  # of silence after the audio's end, which bring out its last word


class AnswerScorer(BlockBuffer):
    """Takes the place of the `voice` scorer. Only its last step has evidence, if the words pass."""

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
        self._per_step = STEP_MS * self._rate // 1000
        self._report_every = score_interval_ms * self._rate // 1000
        block = math.gcd(_BLOCK_MS * self._rate // 1000, self._report_every)
        super().__init__(rate, self._rate, block, round(max_seconds * self._rate))
        self._n_recognised, self._done = 0, False

        n_steps = len(self._audio) // self._per_step + FLUSH_STEPS
        self._posteriors = PosteriorStream(recogniser)
        self._check = WordCheck(recogniser.numbers(words), recogniser.header.n_classes, n_steps)

    def step(self) -> Step | None:
        """Check the next block, or return None if it is not there yet."""
        waiting = self._n_held - self._n_heard
        if self._done or (waiting < self._block and not self._ended):
            return None
        is_last = waiting < self._block
        self._n_heard += min(waiting, self._block)
        self._recognise(self._n_heard // self._per_step + is_last * FLUSH_STEPS)
        if is_last:
            self._check.finish()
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

    def voice(self) -> Voice:
        """The audio that has been scored: the words, once they have passed."""
        return self._voice.voice()

    def _recognise(self, n_steps: int) -> None:
        if n_steps > self._n_recognised:
            self._check.push(self._posteriors.push(self._steps(self._n_recognised, n_steps)))
            self._n_recognised = n_steps

    def _words(self) -> Pcm:
        """The audio of the recognised words, end to end."""
        kept = self._check.word_steps()
        return self._steps(0, kept[-1] + 1).reshape(-1, self._per_step)[kept].ravel()

    def _steps(self, start: int, end: int) -> Pcm:
        """The audio between two of the recogniser's steps, with silence past what was heard."""
        pcm = np.zeros((end - start) * self._per_step, np.int16)
        heard = self._audio[start * self._per_step : min(end * self._per_step, self._n_heard)]
        pcm[: len(heard)] = heard
        return pcm
