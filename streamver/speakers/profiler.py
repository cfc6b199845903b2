"""From a speaker's recordings to their profile."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..dsp.arrays import Floats, Pcm
from ..dsp.filterbank import FRAMES_PER_SECOND
from ..io.archive import under
from ..io.audio import RATE, convert
from ..models.adaptation import Model
from ..models.background import Background
from ..models.statistics import collect
from ..models.voiceprint import VoiceprintStream
from ..scoring.gallery import Profile
from ..scoring.measures import occupancy_of
from ..scoring.scorer import Scorer
from ..scoring.second_stage import SecondStage
from .checks import check_one_voice, check_sound
from .recording import Recording

_REVISION = 3  # raise it when profiles are made differently, so that caches are rebuilt


class Profiler:
    """`identity` names all that goes into a profile besides the audio."""

    def __init__(
        self, background: Background, scorer: Scorer[Any], second_stage: SecondStage | None
    ) -> None:
        self._background, self._scorer, self._second_stage = background, scorer, second_stage
        self._constants = background.header.constants
        self.identity = f"{_REVISION}-{background.fingerprint}"
        if second_stage:
            self.identity += second_stage.identity

    def analyse(self, pcm: Pcm) -> Recording:
        """Find the speech in audio that is at the store's rate."""
        frontend = self._background.frontend
        rate = frontend.settings.rate
        return Recording(pcm, frontend.frames(pcm if rate == RATE else convert(pcm, RATE, rate)))

    def profile(self, *audio: Pcm) -> Profile:
        """Sum up whoever speaks in recordings at the store's rate."""
        return self.profile_of([self.analyse(pcm) for pcm in audio])

    def profile_of(self, recordings: Sequence[Recording]) -> Profile:
        """As `profile`, when the speech has been found already."""
        return self._profile(recordings, self._segment_prints(recordings))

    def checked_profile(self, recordings: Sequence[Recording]) -> Profile:
        """As `profile_of`, but raise EnrolmentError for audio that is unfit to enrol with."""
        check_sound(recordings)
        check_one_voice(segment_prints := self._segment_prints(recordings))
        return self._profile(recordings, segment_prints)

    def _profile(self, recordings: Sequence[Recording], segment_prints: list[Floats]) -> Profile:
        tree, beam = self._background.tree, self._background.header.model.beam
        features = np.concatenate([own.frames.features for own in recordings])
        statistics = collect(tree, features, beam)
        model = self._scorer.adapt(features, statistics)
        embedding: Floats = np.zeros(0, np.float32)
        if self._second_stage:
            embedding = self._second_stage.enrol([p for own in recordings for p in own.pieces()])
        rare_weight = self._constants.rare_weight
        return Profile(
            model,
            self._z_norm(model),
            self._voiceprint(*(own.frames.bands for own in recordings)),
            occupancy_of(statistics.counts, len(features), tree.leaf_weights, rare_weight),
            np.array([self._consistency(segment_prints), self._narrowness(recordings)]),
            embedding,
        )

    def _voiceprint(self, *bands: Floats) -> Floats:
        stream = VoiceprintStream(self._background.network)
        for own in bands:
            stream.push(own)
        return stream.current()

    def _segment_prints(self, recordings: Sequence[Recording]) -> list[Floats]:
        """For each recording, a voiceprint per segment of speech. Short recordings count as one."""
        size, heard = self._constants.segment_frames, [own.frames.bands for own in recordings]
        groups = [bands for bands in heard if len(bands) >= 2 * size]
        if short := [bands for bands in heard if len(bands) < 2 * size]:
            groups.append(np.concatenate(short))
        return [
            np.array([self._voiceprint(bands[end - size : end]) for end in ends])
            for bands in groups
            if self._background.network and (ends := range(size, len(bands) + 1, size))
        ]

    def _z_norm(self, model: Model) -> Floats:
        if not (usual := under("affinity", self._background.arrays)):
            return np.array([0.0, 1.0])
        scores = (self._background.affinities(model) - usual["mean"]) / usual["deviation"]
        return np.array([scores.mean(), scores.std()], float)

    def _consistency(self, segment_prints: list[Floats]) -> float:
        """The mean cosine between segments of the same recording."""
        total = sum((prints.sum(0) ** 2).sum() - len(prints) for prints in segment_prints)
        n_pairs = sum(len(prints) * (len(prints) - 1) for prints in segment_prints)
        return float(np.clip(total / n_pairs if n_pairs else 1, *self._constants.consistency_range))

    def _narrowness(self, recordings: Sequence[Recording]) -> float:
        """0 if every recording has its treble, up to 1 if one has next to none, as after 8 kHz.

        All voices sound more alike without it, so such an enrolment has to be matched more closely.
        """
        heard = [own.frames.bands for own in recordings]
        means = [bands.mean(0) for bands in heard if len(bands) >= FRAMES_PER_SECOND]
        trebles = [m[-len(m) * 3 // 20 :].mean() - m[: len(m) * 5 // 8].mean() for m in means]
        return float(np.interp(min(trebles, default=0), self._constants.treble_range, (1, 0)))
