"""The engine: all that attempts share. None of them changes it."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from .attempt import Attempt
from .errors import ModelError, SettingsError
from .models.background import Background
from .models.calibration import Calibration, Fit, StageCalibration
from .models.recogniser import Recogniser
from .scoring.answer import AnswerScorer
from .scoring.backend import BackEnd, PeerBackEnd
from .scoring.gallery import Gallery, Others, Profile
from .scoring.online import Cohort, OnlineScorer
from .scoring.scorer import Scorer
from .scoring.second_stage import Rescorer, SecondStage
from .scoring.sequential import SequentialTest
from .settings import Settings
from .speakers.profiler import Profiler

NOBODY = Others()
EXTRA_ANSWER_SECONDS = 6.0  # to take in the words of a challenge, and to pause between them


class Engine:
    """Makes profiles, galleries, online scorers and tests that fit one another."""

    def __init__(
        self,
        settings: Settings,
        background: Background,
        scorer: Scorer[Any],
        second_stage: SecondStage | None = None,
    ) -> None:
        self.scoring, self.decision = settings.scoring, settings.decision
        self.background, self.second_stage = background, second_stage
        self._recogniser_path = settings.recogniser
        self.profiler = Profiler(background, scorer, second_stage)
        cohort, size = background.cohort, self.scoring.cohort_size
        if (size or 0) > len(cohort):
            raise SettingsError(f"`cohort_size` cannot exceed the model's {len(cohort)} impostors")
        self.cohort = Cohort(scorer, scorer.bank(cohort[:size]), len(cohort[:size]))

        calibration = background.header.calibration
        self.why_uncalibrated = "`train` did not calibrate it"
        if calibration:
            self.why_uncalibrated = calibration.mismatch(background.fingerprint, self.scoring)
        self._calibration = None if self.why_uncalibrated else calibration
        self._stage_calibration = second_stage.calibration if second_stage else None
        stages = [self._calibration, self._stage_calibration][: 2 if second_stage else 1]
        self._backends = [self._backends_of(calibration) for calibration in stages]
        self._peer_backends: dict[object, PeerBackEnd] = {}

    def gallery(self, profiles: Mapping[str, Profile], others: Others = NOBODY) -> Gallery:
        """Lay out those who may be speaking."""
        if self._calibration and not self._calibration.with_site.weighs_voices:
            others = Others(others.site)
        return Gallery.of(self.cohort.scorer, profiles, others)

    def attempt(
        self,
        gallery: Gallery,
        claimed: str | None,
        rate: int,
        false_accept_rate: float | None = None,
        words: Sequence[str] = (),
        stricter: float = 1.0,
    ) -> Attempt:
        """Start an attempt by one of those in `gallery`, who must say any `words` in order.

        The false-accept rate is divided by `stricter`.
        """
        test = self.test(len(gallery.names) * stricter, gallery.has_site, false_accept_rate)
        if words:
            answer = self.answer_scorer(gallery, rate, words, false_accept_rate)
            seconds = self.max_answer_seconds
            return Attempt(answer, test, gallery.names, claimed, seconds, words, answer.voice)
        scorer = self.online_scorer(gallery, rate, false_accept_rate=false_accept_rate)
        return Attempt(
            scorer, test, gallery.names, claimed, self.decision.max_seconds, (), scorer.voice
        )

    @cached_property
    def recogniser(self) -> Recogniser:
        """What draws and checks the words of a challenge. It is loaded when first needed."""
        return Recogniser.load(self._recogniser_path)

    @property
    def max_answer_seconds(self) -> float:
        """The `max_seconds` of an attempt with a challenge."""
        return self.decision.max_seconds + EXTRA_ANSWER_SECONDS

    def answer_scorer(
        self,
        gallery: Gallery,
        rate: int,
        words: Sequence[str],
        false_accept_rate: float | None = None,
    ) -> AnswerScorer:
        """Start checking an answer to a challenge."""
        seconds = self.max_answer_seconds
        voice = self.online_scorer(gallery, rate, seconds, false_accept_rate)
        limits = seconds, self.decision.min_speech_seconds, self.scoring.score_interval_ms
        return AnswerScorer(self.recogniser, words, voice, rate, *limits)

    def online_scorer(
        self,
        gallery: Gallery,
        rate: int,
        max_seconds: float | None = None,
        false_accept_rate: float | None = None,
    ) -> OnlineScorer:
        """Start scoring a stream."""
        backends = [own[gallery.has_site] for own in self._backends]
        if gallery.has_peers and self._calibration and self.deciding_fit(True).weighs_voices:
            key = len(gallery.names), gallery.has_site, false_accept_rate
            if key not in self._peer_backends:
                self._peer_backends[key] = self._peer_backend(*key)
            backends[-1] = self._peer_backends[key]
        rescorer = None
        if self.second_stage:
            rescorer = Rescorer(self.second_stage, backends[1], self.decision.min_speech_seconds)
        return OnlineScorer(
            self.background,
            self.cohort,
            gallery,
            backends[0],
            rescorer,
            rate,
            max_seconds or self.decision.max_seconds,
            self.scoring.score_interval_ms,
        )

    def test(
        self, n_candidates: float, has_site: bool, false_accept_rate: float | None = None
    ) -> SequentialTest:
        """Start a test in which a stranger is taken for any of the candidates at the given rate."""
        rate = false_accept_rate or self.decision.false_accept_rate
        threshold = self.deciding_fit(has_site).thresholds.threshold(rate, n_candidates)
        if not self.calibration.is_usual(self.scoring, self.decision):
            threshold += _fit(self.calibration, has_site).allowance
        return self._test(threshold, self.decision.min_speech_seconds)

    def endless_test(self) -> SequentialTest:
        """A test that never has enough speech, and so follows the evidence to the end."""
        return self._test(math.inf, math.inf)

    @property
    def calibration(self) -> Calibration:
        """Raise ModelError unless the model was calibrated for these settings."""
        if not self._calibration:
            raise ModelError(
                f"this model can be evaluated but cannot decide: {self.why_uncalibrated}"
            )
        return self._calibration

    def deciding_fit(self, has_site: bool) -> Fit:
        """The calibration of the stage that accepts."""
        return _fit(self._stage_calibration or self.calibration, has_site)

    def _peer_backend(self, n_candidates: int, has_site: bool, rate: float | None) -> PeerBackEnd:
        own, with_site = (self.test(n_candidates, s, rate).accept_above for s in (has_site, True))
        shift = own - with_site + self.background.header.constants.peer_slack
        return PeerBackEnd(self._backends[-1][has_site], self.deciding_fit(True).weights, shift)

    def _test(self, accept_above: float, min_speech_seconds: float) -> SequentialTest:
        constants = self.background.header.constants
        stage = self.second_stage.constants if self.second_stage else None
        return SequentialTest(accept_above, min_speech_seconds, constants, stage)

    def _backends_of(self, calibration: Calibration | StageCalibration | None) -> list[BackEnd]:
        """Without a site, and with one. Uncalibrated, the fused score stands in as evidence."""
        if not calibration:
            return 2 * [BackEnd(self.background.header.constants.fused_score)]
        fits = calibration.alone, calibration.with_site
        return [BackEnd(fit.weights, fit.trusted_seconds) for fit in fits]


def _fit(calibration: Calibration | StageCalibration, has_site: bool) -> Fit:
    return calibration.with_site if has_site else calibration.alone
