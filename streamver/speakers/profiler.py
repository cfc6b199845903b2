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
from ..models.quality import describe
from ..models.statistics import Statistics, collect
from ..models.voiceprint import VoiceprintStream
from ..scoring.gallery import Profile, Traits
from ..scoring.measures import N_MEASURES, Measure, mean_cosine, occupancy_of
from ..scoring.scorer import Scorer
from ..scoring.second_stage import SecondStage
from .checks import check_one_voice, check_sound, check_speed
from .recording import Recording

_REVISION = 4  # raise it when profiles are made differently, so that caches are rebuilt
_THINNED = 240 * RATE  # of a longer recording, this much is taken from all through it
_NARROW_RATE = 8_000
_NARROW_SECONDS = 120  # of each recording, for the narrow-band traits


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
        self.makes_narrow = bool(self._constants.narrow_below_hz)

    def analyse(self, pcm: Pcm) -> Recording:
        """Find the speech in audio that is at the store's rate."""
        frontend = self._background.frontend
        rate = frontend.settings.rate
        own, every = pcm if rate == RATE else convert(pcm, RATE, rate), len(pcm) // _THINNED + 1
        return Recording(pcm, frontend.frames(own, every))

    def profile(self, *audio: Pcm, is_site: bool = False) -> Profile:
        """Sum up recordings at the store's rate: one person's, or one for each voice of a site."""
        return self.profile_of([self.analyse(pcm) for pcm in audio], is_site)

    def profile_of(self, recordings: Sequence[Recording], is_site: bool = False) -> Profile:
        """As `profile`, when the speech has been found already."""
        return self._profile(recordings, self._segment_prints(recordings), is_site)

    def checked_profile(self, recordings: Sequence[Recording]) -> Profile:
        """As `profile_of`, but raise EnrolmentError for audio that is unfit to enrol with."""
        check_sound(recordings)
        self.check_covered(recordings)
        check_one_voice(segment_prints := self._segment_prints(recordings), self._constants)
        return self._profile(recordings, segment_prints, False)

    def check_covered(self, recordings: Sequence[Recording]) -> None:
        """Raise EnrolmentError for audio that no calibration covers."""
        if quality := self._background.quality:
            for bands in self._groups(recordings):
                if len(bands) >= 2 * self._constants.segment_frames:
                    check_speed(quality.speed(describe(bands)), self._constants)

    def _profile(
        self, recordings: Sequence[Recording], prints: list[Floats], is_site: bool
    ) -> Profile:
        features, statistics = self._align(recordings)
        model = self._scorer.adapt(features, statistics)
        wide = narrow = self._traits(recordings, prints, statistics, is_site)
        if self.makes_narrow:
            starts = (own.pcm[: _NARROW_SECONDS * RATE] for own in recordings)
            heard = [
                self.analyse(convert(convert(s, RATE, _NARROW_RATE), _NARROW_RATE)) for s in starts
            ]
            if sum(own.speech_seconds for own in heard) >= 1:
                narrow = self._traits(
                    heard, self._segment_prints(heard), self._align(heard)[1], is_site
                )
        return Profile(model, self._z_norm(model), wide, narrow)

    def _align(self, recordings: Sequence[Recording]) -> tuple[Floats, Statistics]:
        features = np.concatenate([own.frames.features for own in recordings])
        return features, collect(
            self._background.tree, features, self._background.header.model.beam
        )

    def _traits(
        self,
        recordings: Sequence[Recording],
        prints: list[Floats],
        statistics: Statistics,
        is_site: bool,
    ) -> Traits:
        constants, measures = self._constants, np.zeros(N_MEASURES)
        voices = [[own] for own in recordings] if is_site else [recordings]
        measures[Measure.BIAS] = 1
        measures[Measure.CONSISTENCY] = np.clip(mean_cosine(prints), *constants.consistency_range)
        measures[Measure.NARROWNESS] = self._narrowness(recordings)
        embeddings: Floats = np.zeros((len(voices), 0), np.float32)
        if stage := self._second_stage:
            enrolled = [stage.enrol([own.pieces() for own in voice]) for voice in voices]
            embeddings = np.stack([embedding for embedding, _ in enrolled])
            measures[Measure.EMBEDDING_CONSISTENCY] = enrolled[0][1]
        described = (
            [describe(bands) for bands in self._groups(recordings) if len(bands) > 2]
            if self._background.quality
            else []
        )
        if (quality := self._background.quality) and described:
            measures[Measure.NOVELTY] = np.mean([quality.novelty(own) for own in described])
            if stage and stage.stranger_weights:
                features = np.mean([quality.features(own) for own in described], axis=0)
                measures[Measure.STRANGER_EMBEDDING] = features @ stage.stranger_weights
        n_frames, weights = (
            sum(len(own.frames.features) for own in recordings),
            self._background.tree.leaf_weights,
        )
        return Traits(
            np.stack([self._voiceprint(*(own.frames.bands for own in voice)) for voice in voices]),
            embeddings,
            occupancy_of(statistics.counts, n_frames, weights, constants.rare_weight),
            measures,
        )

    def _voiceprint(self, *bands: Floats) -> Floats:
        stream = VoiceprintStream(self._background.network)
        for own in bands:
            stream.push(own)
        return stream.current()

    def _groups(self, recordings: Sequence[Recording]) -> list[Floats]:
        """Each recording's bands. Short recordings count as one."""
        least, heard = 2 * self._constants.segment_frames, [own.frames.bands for own in recordings]
        groups = [bands for bands in heard if len(bands) >= least]
        short = [bands for bands in heard if len(bands) < least]
        return [*groups, np.concatenate(short)] if short else groups

    def _segment_prints(self, recordings: Sequence[Recording]) -> list[Floats]:
        """For each recording, a voiceprint per segment of speech."""
        size = self._constants.segment_frames
        return [
            np.array([self._voiceprint(bands[end - size : end]) for end in ends])
            for bands in self._groups(recordings)
            if self._background.network and (ends := range(size, len(bands) + 1, size))
        ]

    def _z_norm(self, model: Model) -> Floats:
        if not (usual := under("affinity", self._background.arrays)):
            return np.array([0.0, 1.0])
        scores = (self._background.affinities(model) - usual["mean"]) / usual["deviation"]
        return np.array([scores.mean(), scores.std()], float)

    def _narrowness(self, recordings: Sequence[Recording]) -> float:
        """0 if every recording has its treble, up to 1 if one has next to none, as after 8 kHz."""
        heard = [own.frames.bands for own in recordings]
        means = [bands.mean(0) for bands in heard if len(bands) >= FRAMES_PER_SECOND]
        trebles = [m[-len(m) * 3 // 20 :].mean() - m[: len(m) * 5 // 8].mean() for m in means]
        return float(np.interp(min(trebles, default=0), self._constants.treble_range, (1, 0)))
