"""What the recogniser learns from: words, pauses and talk, strung together at simulated doors."""

from collections.abc import Iterator, Sequence

import numpy as np
import soxr

from ..dsp.arrays import Floats, Ints
from ..dsp.levelling import STEP_MS, LevelledBands, n_inputs
from ..errors import AudioError
from ..io.parallel import progress
from ..models.recogniser import FIRST_WORD, N_STATES, OTHER, PAUSE, WordsHeader
from .clutter import Clutter
from .corpus import Simulation, Talker, at_speed, excerpt
from .words import Take, decibels

_N_STEPS = 120  # in a scene
_TALK_SECONDS = 20  # from each talker
_TALK_SHARE = 0.06  # of the sounds in a scene
_TIGHT_SHARE = 0.25  # of scenes, in which one word runs into the next
_OVERLAP_SHARE = 0.08  # of scenes, in which a second voice makes every word other speech
_OVERLAP_DB = -5.0, 8.0  # the second voice against the first
_NARROW_SHARE = 0.15  # of scenes, sampled at 8 kHz
_CUT_SHARE = 0.2  # of scenes, whose audio ends with the last word
_BURST_SHARE = 0.5  # of scenes, with clicks and breaths
_GATED_SHARE, _GATED_DB = 0.25, (-30.0, -8.0)  # of scenes, with noise around each word only
_OVERDRIVEN_SHARE = 0.12  # of scenes, spoken too close to the microphone
_TWICE_SHARE = 0.25  # of scenes, sent through two channels: one alone is seldom as bad as a hall
_SPEEDS = 0.85, 1.18
_LEVEL, _LEVEL_SPREAD_DB = 0.05, 4.0

Sound = tuple[Floats, Ints]  # samples, and the class of each


class Scenes:
    """Makes labelled recordings. The same seed gives the same ones."""

    def __init__(
        self,
        header: WordsHeader,
        takes: Sequence[Take],
        talkers: Sequence[Talker],
        simulation: Simulation,
    ) -> None:
        self._header, self._simulation, self._rng = header, simulation, simulation.rng(7)
        self._rate, self._step = simulation.rate, simulation.rate * STEP_MS // 1000
        talk = [own.read_start(self._rate, _TALK_SECONDS) for own in progress(talkers, "talk")]
        self._talk = [own / own.std() for own in talk if len(own) >= self._rate and own.std()]
        if not self._talk:
            raise AudioError("a recogniser needs a corpus of ordinary talk too, but found none")
        self._takes, self._clutter = self._by_speaker(takes), Clutter(self._rate, self._rng)

    def record(self, n_scenes: int) -> tuple[Floats, Ints]:
        """Inputs (n_scenes, n_steps, n_inputs), and the class of each step."""
        frontend = self._header.frontend
        inputs = np.empty((n_scenes, _N_STEPS, n_inputs(frontend)), np.float16)
        labels = np.full((n_scenes, _N_STEPS), PAUSE, np.int16)
        for n in progress(range(n_scenes), "doors"):
            audio, classes = self._scene()
            channel = self._simulation.training_channel(self._rng)
            if channel and self._rng.random() < _TWICE_SHARE:
                audio = np.resize(channel.record(audio, self._rng), len(audio))
                channel = self._simulation.training_channel(self._rng)
            pcm = self._simulation.record(audio, channel, self._rng)
            if self._rng.random() < _NARROW_SHARE:
                narrow = soxr.resample(pcm.astype(np.float32), self._rate, 8_000)
                pcm = soxr.resample(narrow, 8_000, self._rate).clip(-32_768, 32_767)
            pcm = np.resize(pcm, len(audio)).astype(np.int16)
            if self._rng.random() < _CUT_SHARE and classes.any():
                pcm[np.flatnonzero(classes)[-1] + self._samples(0, 0.1) :] = 0
            inputs[n] = LevelledBands(frontend).push(pcm)
            labels[n] = classes[self._step // 2 :: self._step]
        return inputs, labels

    def _scene(self) -> Sound:
        rng, n_samples = self._rng, _N_STEPS * self._step
        speed = rng.uniform(*_SPEEDS)
        audio, classes = self._sounds(int(n_samples * speed) + 2)
        if rng.random() < _OVERLAP_SHARE:
            other, its_classes = (
                self._some_talk(len(audio)) if rng.random() < 0.7 else self._sounds(len(audio))
            )
            audio[: len(other)] += other * 10 ** (rng.uniform(*_OVERLAP_DB) / 20)
            classes[: len(other)] |= its_classes
            classes[classes != PAUSE] = OTHER
        if rng.random() < _BURST_SHARE:
            self._clutter.add_bursts(audio)
        if rng.random() < _OVERDRIVEN_SHARE:
            audio = np.tanh(audio * np.float32(rng.uniform(0.5, 2.5)))
        played = at_speed(audio * np.float32(_LEVEL * 10 ** rng.uniform(-1, 0.2)), speed)
        return played[:n_samples], classes[(np.arange(n_samples) * speed).astype(int)]

    def _sounds(self, n_samples: int) -> Sound:
        """As many words and snatches of talk as fit, with pauses."""
        rng = self._rng
        audio, classes = np.zeros(n_samples, np.float32), np.full(n_samples, PAUSE, np.int16)
        is_tight = rng.random() < _TIGHT_SHARE
        longest_pause = 0 if is_tight else rng.choice([0, 0.1, 0.3, 0.6])
        gated_db = rng.uniform(*_GATED_DB) if rng.random() < _GATED_SHARE and not is_tight else None
        at = self._samples(0, rng.choice([0, 0.4, 1.0]))
        while True:
            if rng.random() < _TALK_SHARE:
                sound, own = self._some_talk(self._samples(0.3, 2))
            else:
                sound, own = self._word(next(self._takes), is_tight)
            if gated_db is not None:
                margins = self._samples(0, 0.25), self._samples(0, 0.15)
                sound, own = np.pad(sound, margins), np.pad(own, margins, constant_values=PAUSE)
                self._clutter.add_gated_noise(sound, gated_db)
            if at + len(sound) > n_samples:
                return audio, classes
            audio[at : at + len(sound)] = sound * 10 ** (rng.normal(0, _LEVEL_SPREAD_DB) / 20)
            classes[at : at + len(sound)] = own
            at += len(sound) + self._samples(0, longest_pause)

    def _word(self, take: Take, is_tight: bool) -> Sound:
        vocabulary, n_samples = self._header.vocabulary, take.end - take.start
        classes = np.full(len(take.audio), PAUSE, np.int16)
        classes[take.start : take.end] = OTHER
        if take.word in vocabulary:
            first = FIRST_WORD + N_STATES * vocabulary.index(take.word)
            classes[take.start : take.end] = first + np.arange(n_samples) * N_STATES // n_samples
        kept = slice(take.start, take.end) if is_tight else slice(None)
        return take.audio[kept] / (take.audio[take.start : take.end].std() + 1e-9), classes[kept]

    def _some_talk(self, n_samples: int) -> Sound:
        talk = excerpt(self._talk[self._rng.integers(len(self._talk))], n_samples, self._rng)
        levels = decibels(talk, self._step)
        classes = np.where(levels > -20, OTHER, PAUSE).astype(np.int16).repeat(self._step)
        return talk[: len(classes)], classes

    def _by_speaker(self, takes: Sequence[Take]) -> Iterator[Take]:
        """Every take, again and again, each speaker's together."""
        speakers: dict[str, list[Take]] = {}
        for take in takes:
            speakers.setdefault(take.speaker, []).append(take)
        groups = list(speakers.values())
        while True:
            for n in self._rng.permutation(len(groups)):
                yield from (groups[n][k] for k in self._rng.permutation(len(groups[n])))

    def _samples(self, least_seconds: float, most_seconds: float) -> int:
        return int(self._rng.uniform(least_seconds, most_seconds) * self._rate)
