"""Settings made into a working verifier: the engine, its calibration and any second stage.

`Verifier` adds the store to this, and the evaluator adds trial lists; both decide through it.
"""

import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING

from .arrays import Pcm
from .attempt import Attempt
from .background import Background
from .engine import Engine
from .enrolment import Recording, analyse
from .errors import ModelError, SettingsError
from .hearing import Hearing
from .scoring.calibration import Calibration, Tail
from .scoring.comparison import Lineup, Profile
from .scoring.decision import ConfirmedTest, SequentialTest
from .settings import Settings

if TYPE_CHECKING:
    from .confirm.consultation import Consultation
    from .confirm.stage import SecondStage

_PROFILE_REVISION = 2  # raise it when profiles are made differently, so that caches are rebuilt


class Judge:
    """Makes profiles, hearings and tests that fit one another."""

    def __init__(self, settings: Settings) -> None:
        background = Background.load(settings.background)
        for section in ("frontend", "model"):
            if getattr(settings, section) not in (None, getattr(background.header, section)):
                raise SettingsError(
                    f"the background model was not trained with this [{section}]; "
                    "make one with `streamver train --config`, and name it with --background"
                )
        self.settings, self.engine = settings, Engine(background, settings.scoring)
        self.maker = f"{_PROFILE_REVISION}-{background.fingerprint}"
        self.second_stage: SecondStage | None = None
        if settings.confirm:
            from .confirm import stage

            self.second_stage = stage.SecondStage(settings.confirm, background)
            self.maker += self.second_stage.identity
        calibration = background.header.calibration
        self.why_uncalibrated = "`train` did not calibrate it"
        if calibration:
            self.why_uncalibrated = calibration.mismatch(background.fingerprint, settings.scoring)
        self._calibration = None if self.why_uncalibrated else calibration

    @property
    def calibration(self) -> Calibration:
        """Raise ModelError unless the model was calibrated for these settings."""
        if not self._calibration:
            raise ModelError(
                f"this model can be evaluated but cannot decide: {self.why_uncalibrated}"
            )
        return self._calibration

    def profile(self, audio: Iterable[Pcm]) -> Profile:
        """Sum up a speaker or a site from recordings at the store's rate."""
        return self.profile_of([analyse(self.engine.frontend, pcm) for pcm in audio])

    def profile_of(self, recordings: Sequence[Recording]) -> Profile:
        """As `profile`, when the speech has been found already."""
        profile = self.engine.profile([own.frames for own in recordings])
        if self.second_stage:
            return profile._replace(embedding=self.second_stage.enrol(recordings))
        return profile

    def hearing(self, lineup: Lineup, rate: int, max_seconds: float | None = None) -> Hearing:
        """Start hearing a stream. Without a calibration, the likeness stands in as evidence."""
        ratio = self._calibration.ratio(lineup.has_site) if self._calibration else None
        max_seconds = max_seconds or self.settings.decision.max_seconds
        interval = self.settings.scoring.score_interval_ms
        return Hearing(self.engine, lineup, ratio, rate, max_seconds, interval)

    def consultation(self, hearing: Hearing, lineup: Lineup) -> "Consultation | None":
        """Have any second stage stand by for a hearing."""
        stage, least = self.second_stage, self.settings.decision.min_speech_seconds
        return stage.consultation(hearing, lineup.embeddings, least) if stage else None

    def test(
        self, n_candidates: int, has_site: bool, false_accept_rate: float | None = None
    ) -> SequentialTest:
        """Start a test in which a stranger is taken for any of the candidates at the given rate."""
        decision = self.settings.decision
        rate = false_accept_rate or decision.false_accept_rate
        allowance = self.calibration.allowance(has_site, self.settings.scoring, decision)
        bounds = self.tail(has_site).bounds(rate, n_candidates, allowance)
        if self.second_stage:
            return ConfirmedTest(bounds, decision.min_speech_seconds, self.second_stage.fusion)
        return SequentialTest(bounds, decision.min_speech_seconds)

    def tail(self, has_site: bool) -> Tail:
        """How high strangers' evidence gets."""
        alone = self.calibration.ratio(has_site).tail
        return self.second_stage.fusion.tail if self.second_stage else alone

    def attempt(
        self,
        lineup: Lineup,
        stamps: Mapping[str, object],
        claimed: str | None,
        rate: int,
        false_accept_rate: float | None = None,
    ) -> Attempt:
        """Start an attempt by one of those in `lineup`, whom `stamps` names."""
        test = self.test(len(stamps), lineup.has_site, false_accept_rate)
        hearing = self.hearing(lineup, rate)
        return Attempt(hearing, test, stamps, claimed, self.consultation(hearing, lineup))


@dataclass(frozen=True)
class JudgeOrder:
    """Stands for a judge in a job for another process, which builds it once for all such jobs."""

    settings: Settings = field(compare=False)
    number: uuid.UUID = field(default_factory=uuid.uuid4)

    def judge(self) -> Judge:
        """This process' judge."""
        return _fill(self)


@lru_cache(1)
def _fill(order: JudgeOrder) -> Judge:
    return Judge(order.settings)
