"""Recordings of a speaker, and the speech in them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..dsp.arrays import Bools, Pcm
from ..dsp.filterbank import FRAMES_PER_SECOND
from ..dsp.frontend import PIECE_SECONDS, Frames, SpeechStream, cut_into_pieces, step_samples
from ..dsp.pcm import Resampler
from ..dsp.voice import Voice
from ..io.audio import RATE
from ..settings import FrontEndSettings


@dataclass(frozen=True)
class Recording:
    """Audio at the store's rate, and the speech in it."""

    pcm: Pcm
    frames: Frames

    @property
    def speech_seconds(self) -> float:
        """How much of it is speech."""
        return int(self.frames.is_speech.sum()) / FRAMES_PER_SECOND

    @property
    def level_db(self) -> float:
        """How loud the speech is: the median over its pieces."""
        voices = (
            Voice(pcm, RATE, is_speech[: len(pcm) * FRAMES_PER_SECOND // RATE])
            for is_speech, pcm in self._pieces()
        )
        return float(np.median([own.levels_db()[0] for own in voices if own.is_speech.any()]))

    def pieces(self) -> list[tuple[int, Pcm]]:
        """The pieces in which the front end heard it, each after its number of speech frames."""
        return [(int(is_speech.sum()), pcm) for is_speech, pcm in self._pieces()]

    def _pieces(self) -> Iterator[tuple[Bools, Pcm]]:
        pieces = cut_into_pieces(self.pcm, RATE)
        return zip(np.array_split(self.frames.is_speech, len(pieces)), pieces, strict=True)


class SpeechMeter:
    """Counts the speech in a live stream at the store's rate, much as an enrolment later will."""

    def __init__(self, settings: FrontEndSettings) -> None:
        self._settings, self._pending = settings, np.empty(0, np.int16)
        self._speech, self._age = SpeechStream(settings), 0.0
        self._resampler = Resampler(RATE, settings.rate)
        self.seconds = 0.0

    def push(self, pcm: Pcm) -> bool:
        """Take in any number of samples; return whether there was speech in them."""
        pcm = np.concatenate([self._pending, self._resampler.push(pcm)])
        ready, self._pending = np.split(pcm, [len(pcm) - len(pcm) % step_samples(self._settings)])
        n_frames = int(self._speech.push(ready)[1].sum()) if len(ready) else 0
        self.seconds += n_frames / FRAMES_PER_SECOND
        # The noise floor is meant for an attempt's length, not for a day's weather.
        self._age += len(ready) / self._settings.rate
        if self._age > PIECE_SECONDS * (3 if n_frames else 1):
            self._speech, self._age = SpeechStream(self._settings), 0.0
        return n_frames > 0
