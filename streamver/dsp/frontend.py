"""The chain of stages that training, enrolment and live scoring all run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ..errors import AudioError
from ..settings import FrontEndSettings
from .arrays import Bools, Floats, Pcm
from .cepstra import cepstral_transform
from .channel import Gaussianiser, RunningMean
from .cleaning import Tones, without_offset
from .deltas import Deltas
from .filterbank import FRAMES_PER_SECOND, FilterBank
from .speech import FRAMES_PER_VOTE, SpeechGate
from .voicing import Voicing

# Long recordings are heard in pieces of an attempt's length, each from a fresh start, so that
# models learn the features that an attempt will have.
PIECE_SECONDS = 6
_NO_TONES = np.zeros(0, bool)
_BAND_CENTRING = 20, 0.6  # the voiceprint does best with part of the mean gone, and soon


class Frames(NamedTuple):
    """The speech in a stretch of audio."""

    features: Floats  # (n_frames, n_dims), for the mixtures
    bands: Floats  # (n_frames, n_bands), for the voiceprint; ahead by the deltas' delay
    is_speech: Bools  # for every 10 ms of the stretch; a few frames before speech pass too


@dataclass(frozen=True)
class FrontEnd:
    """Settings, and what the background sounds like under them."""

    settings: FrontEndSettings
    band_mean: Floats
    cepstral_mean: Floats
    cepstral_deviation: Floats
    scale: Floats
    cleans: Bools | bool = False  # whether offsets and chimes are taken out; not in format 1

    @classmethod
    def fit(cls, settings: FrontEndSettings, recordings: Sequence[Pcm]) -> Self:
        """Measure the background's means, then the scale that gives features unit variance."""
        heard = [SpeechStream(settings).push(_whole_steps(pcm, settings))[0] for pcm in recordings]
        powers = np.concatenate(heard)
        if len(powers) < FRAMES_PER_SECOND:
            raise AudioError("there is next to no speech in the corpus")
        cepstra = cepstral_transform(settings)(powers)
        unit = np.ones(settings.coefficients * (settings.deltas + 1), np.float32)
        unscaled = cls(
            settings, np.log(powers).mean(0), cepstra.mean(0), cepstra.std(0), unit, np.array(True)
        )
        features = np.concatenate([unscaled.frames(pcm).features for pcm in recordings])
        return replace(unscaled, scale=1 / features.std(0))

    def frames(self, pcm: Pcm, every: int = 1) -> Frames:
        """The speech in a whole recording. Features are kept for about one in `every` pieces."""
        heard: list[Frames] = []
        is_speech = []
        for n, piece in enumerate(cut_into_pieces(pcm, self.settings.rate)):
            steps = _whole_steps(piece, self.settings)
            if n % every and len(heard[-1].features):
                is_speech.append(SpeechStream(self.settings, bool(self.cleans)).push(steps)[1])
            else:
                heard.append(FrameStream(self).push(steps))
                is_speech.append(heard[-1].is_speech)
        features, bands, _ = zip(*heard, strict=True)
        return Frames(*map(np.concatenate, (features, bands, is_speech)))


class FrameStream:
    """One stream's way through the front end. Its state does not grow."""

    def __init__(self, frontend: FrontEnd) -> None:
        settings = frontend.settings
        self._speech = SpeechStream(settings, bool(frontend.cleans))
        self._centre_bands = RunningMean(frontend.band_mean, *_BAND_CENTRING).push
        self._to_cepstra = cepstral_transform(settings)
        self._compensate = _compensation(frontend)
        self._deltas = Deltas(settings.deltas, settings.delta_points, frontend.scale)
        self._no_features = np.empty((0, len(frontend.scale)), np.float32)

    def push(self, pcm: Pcm) -> Frames:
        """Return the frames of `pcm`, which holds a whole number of 20 ms steps."""
        powers, is_speech = self._speech.push(pcm)
        if not len(powers):
            return Frames(self._no_features, powers, is_speech)
        features = self._deltas.push(self._compensate(self._to_cepstra(powers)))
        return Frames(features, self._centre_bands(np.log(powers)), is_speech)


class SpeechStream:
    """The stages that need no background: samples to the band powers of speech."""

    def __init__(self, settings: FrontEndSettings, cleans: bool = True) -> None:
        self._cleans, self._step, self._offset = cleans, step_samples(settings), np.zeros(2)
        self._filterbank = FilterBank(settings)
        self._voicing, self._tones = Voicing(settings), Tones()
        self._gate = SpeechGate(settings.rate, settings.bands)

    def push(self, pcm: Pcm) -> tuple[Floats, Bools]:
        """Return the speech frames (n_frames, n_bands), and which of all the frames they are."""
        if self._cleans:
            pcm = without_offset(pcm, self._step, self._offset)
        spectra, powers = self._filterbank.push(pcm)
        voiced = self._voicing.push(spectra)
        tonal = self._tones.push(spectra) if self._cleans and self._gate.is_opening else _NO_TONES
        return self._gate.push(pcm, powers, voiced, tonal)


def cut_into_pieces(pcm: Pcm, rate: int) -> list[Pcm]:
    """Cut a recording into equal pieces of about PIECE_SECONDS."""
    return np.array_split(pcm, max(1, round(len(pcm) / rate / PIECE_SECONDS)))


def step_samples(settings: FrontEndSettings) -> int:
    """The number of samples in 20 ms, of which a stream takes any multiple."""
    return FRAMES_PER_VOTE * settings.rate // FRAMES_PER_SECOND


def _whole_steps(pcm: Pcm, settings: FrontEndSettings) -> Pcm:
    return pcm[: len(pcm) - len(pcm) % step_samples(settings)].copy()


def _compensation(frontend: FrontEnd) -> Callable[[Floats], Floats]:
    match frontend.settings.normalisation:
        case "mean":
            return RunningMean(frontend.cepstral_mean).push
        case "gaussian":
            return Gaussianiser(frontend.cepstral_mean, frontend.cepstral_deviation).push
        case "none":
            return lambda cepstra: cepstra
