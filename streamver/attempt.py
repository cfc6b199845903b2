"""One attempt, and the decision loop that the API, the daemon and the evaluator all run."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from numpy.typing import ArrayLike

from .dsp.arrays import Floats, Pcm
from .dsp.pcm import Downmixer, as_pcm
from .dsp.voice import Voice
from .messages import Update
from .scoring.sequential import SequentialTest
from .scoring.step import Rescoring, Step


class Steps(Protocol):
    """An `OnlineScorer` or `AnswerScorer`, or the steps that one has already taken."""

    def push(self, pcm: Pcm, last: bool = False) -> bool:
        """Take in samples; return whether there is a step to take."""

    def step(self) -> Step | None:
        """The next step, if it is ready."""


class Attempt:
    """Made by `Verifier.attempt`. Call `feed` until there is a decision, or else `finish`.

    A caller that must not block uses `push` and `updates` instead. When they leave a `rescoring`,
    it computes the evidence elsewhere and brings it to `updates`. The results are the same.

    `words` are those of a challenge, to be said in order. It hears `max_seconds` of audio at most.
    `voice` gives the audio on which the evidence rests.
    """

    def __init__(
        self,
        steps: Steps,
        test: SequentialTest,
        names: Sequence[str],
        claimed: str | None,
        max_seconds: float = math.inf,
        words: Sequence[str] = (),
        voice: Callable[[], Voice] | None = None,
    ) -> None:
        self.max_seconds, self.words, self.voice = max_seconds, tuple(words), voice
        self.test, self.latest = test, Update(claimed)
        self._steps, self._names, self._claimed = steps, names, claimed
        self._paused: Step | None = None
        self._downmixer = Downmixer()

    def feed(self, samples: ArrayLike) -> Update:
        """Hear any number of samples, int16 or float in [-1, 1]. A decision, once made, stays."""
        if self.push(samples) or self._paused:
            for _ in self.run():
                pass
        return self.latest

    def finish(self) -> Update:
        """The audio has ended. The update that this returns has a decision."""
        self.push((), last=True)
        return self.feed(())

    @property
    def rescoring(self) -> Rescoring | None:
        """The second stage's work, if the attempt is waiting for it."""
        return self._paused.rescoring if self._paused else None

    def push(self, samples: ArrayLike, last: bool = False) -> bool:
        """Take in samples without scoring them yet; return whether there is a step to take."""
        return self._steps.push(as_pcm(samples, self._downmixer), last)

    def updates(self, rescored: Floats | None = None) -> Iterator[Update]:
        """Score what has been pushed; yield an update per score interval, and the decision."""
        while not self.latest.decision and (step := self._paused or self._steps.step()):
            if step.rescoring and rescored is None and self.test.wants_rescoring(step):
                self._paused = step
                return
            best, score, evidence, verdict, reason = self.test.decide(step, rescored)
            self._paused = rescored = None
            speaker = self._names[best] if verdict == "accept" else self._claimed
            times = step.speech_seconds, step.seconds
            self.latest = Update(speaker, score, evidence, *times, verdict, reason)
            if verdict or step.reports:
                yield self.latest

    def run(self) -> Iterator[Update]:
        """As `updates`, doing any rescoring on this thread."""
        yield from self.updates()
        while rescoring := self.rescoring:
            yield from self.updates(rescoring.evidence())
