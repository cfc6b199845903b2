"""One attempt: audio in, updates out, and in the end one decision."""

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from .arrays import Floats
from .dsp.pcm import as_pcm
from .hearing import Hearing
from .messages import Update
from .scoring.decision import Look, SequentialTest

if TYPE_CHECKING:
    from .confirm.consultation import Consultation

Answer = Floats  # the second stage's cosine to each candidate
Question = Callable[[], Answer]  # slow, and safe to run in any thread


class Attempt:
    """Made by `Verifier.attempt`. Call `feed` until there is a decision, or else `finish`.

    A caller that must not block uses `push` and `updates` instead, and when they leave a
    `question`, runs it elsewhere and brings back the `answer`. The results are the same.
    """

    def __init__(
        self,
        hearing: Hearing,
        test: SequentialTest,
        stamps: Mapping[str, object],
        claimed: str | None,
        consultation: "Consultation | None" = None,
    ) -> None:
        self._hearing, self._test, self._consultation = hearing, test, consultation
        self.stamps = stamps  # the candidates in order, and which enrolment of each is scored
        self._claimed = claimed
        self._referred: Look | None = None  # the look that `question` is about
        self._answered: tuple[Look, Answer] | None = None
        self.question: Question | None = None
        self.latest = Update(claimed)

    def feed(self, samples: ArrayLike) -> Update:
        """Hear any number of samples, int16 or float in [-1, 1]. A decision, once made, stays."""
        due = self._hearing.push(as_pcm(samples))
        return self._catch_up() if due or self.question else self.latest

    def finish(self) -> Update:
        """The audio has ended. The update that this returns has a decision."""
        self.push((), last=True)
        return self._catch_up()

    @property
    def has_scored(self) -> bool:
        """Whether any speech has been scored."""
        return self._hearing.has_scored

    @property
    def reject_below(self) -> float:
        """Evidence at or under this rejects. It rises as the attempt goes on."""
        return self._test.reject_below

    @property
    def accept_above(self) -> float:
        """Evidence at or over this accepts."""
        return self._test.bounds.accept_above

    def push(self, samples: ArrayLike, last: bool = False) -> None:
        """Take in samples without scoring them yet."""
        self._hearing.push(as_pcm(samples), last)

    def updates(self) -> Iterator[Update]:
        """Score what has been pushed; yield an update per score interval, and the decision."""
        while not self.latest.decision and (step := self._next_look()):
            look, cosines = step
            best, score, evidence, verdict, reason = self._test.judge(look, cosines)
            speaker = list(self.stamps)[best] if verdict == "accept" else self._claimed
            times = look.speech_seconds, look.seconds
            self.latest = Update(speaker, score, evidence, *times, verdict, reason)
            if verdict or self._hearing.score_due:
                yield self.latest

    def answer(self, cosines: Answer) -> None:
        """Bring back what `question` returned."""
        if self._referred:
            self._answered, self._referred, self.question = (self._referred, cosines), None, None

    def _next_look(self) -> tuple[Look, Answer | None] | None:
        """A look that is ready to be judged. None while audio or an answer is awaited."""
        if answered := self._answered:
            self._answered = None
            return answered
        if self.question or not (look := self._hearing.look()):
            return None
        offer = self._consultation.offer(look) if self._consultation else None
        if offer and self._test.refers(look):
            self._referred, self.question = look, offer.ask
            return None
        return look, None

    def _catch_up(self) -> Update:
        while True:
            for _ in self.updates():
                pass
            if not self.question:
                return self.latest
            self.answer(self.question())
