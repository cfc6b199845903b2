"""A corpus on disk, and the simulated recordings that training makes from it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Self

import numpy as np
import soxr

from ..dsp.arrays import Floats, Pcm
from ..dsp.pcm import FULL_SCALE, as_pcm
from ..errors import AudioError
from ..io.audio import audio_files, convert, duration, read_start
from .channels import Channel, ChannelFactory

# Played a little slower or faster, a voice is as good as another person's.
SPEEDS = (1.0, 0.925, 1.08, 0.855, 1.16)
N_CHANNELS = 2_000
_FAULT_SHARE = 0.4  # of the channels that models are trained through
_VOICE_SECONDS = 30
_MAX_FILE_SECONDS = 300
_MAX_FILES = 20


@dataclass(frozen=True)
class Talker:
    """One folder of a corpus: a person, with a file for each occasion."""

    number: int
    files: tuple[Path, ...]
    seconds: float
    sex: str  # "f" or "m" if the folder's name starts with "f-" or "m-", else empty
    group: str = ""  # the letter after that, if digits follow it: "c" in "f-c12", for a child

    @property
    def is_child(self) -> bool:
        """No model of an individual child is kept."""
        return self.group == "c"

    @property
    def kind(self) -> tuple[str, str]:
        """People of one kind are the hardest to tell apart."""
        return self.sex, self.group

    def read_start(self, rate: int, seconds: float) -> Floats:
        """The start of the first occasion."""
        return _read(self.files[0], rate, seconds)

    def read(self, rate: int) -> list[Floats]:
        """The occasions, longest first."""
        return sorted((_read(path, rate) for path in self.files), key=len, reverse=True)


def find_talkers(corpus: Path, first_number: int = 0) -> list[Talker]:
    """List a corpus that has one folder per speaker."""
    if not corpus.is_dir():
        raise AudioError(f"the corpus {corpus} is not a folder")
    folders = [folder for folder in sorted(corpus.absolute().iterdir()) if folder.is_dir()]
    talkers: list[Talker] = []
    for folder in folders:
        if files := audio_files(folder)[:_MAX_FILES]:
            label = re.match(r"([fm])-(?:([a-z])\d)?", folder.name)
            sex, group = label.groups("") if label else ("", "")
            seconds = sum(min(duration(file), _MAX_FILE_SECONDS) for file in files)
            talkers.append(Talker(first_number + len(talkers), files, seconds, sex, group))
    return talkers


@dataclass(frozen=True)
class Simulation:
    """A seeded set of channels. It is small enough to send to a worker, which builds the rest."""

    seed: int
    rate: int
    enabled: bool = True
    rooms: tuple[Path, ...] = ()
    noises: tuple[Path, ...] = ()
    voices: tuple[Path, ...] = ()  # who may talk in the background

    def with_voices(self, talkers: Sequence[Talker]) -> Self:
        """Let some of the adults among `talkers` talk in the background."""
        adults = [own for own in talkers if not own.is_child and own.seconds >= _VOICE_SECONDS]
        return replace(self, voices=tuple(own.files[0] for own in adults[:: 1 + len(adults) // 60]))

    def rng(self, *purpose: int) -> np.random.Generator:
        """Random numbers that depend on nothing but the seed and `purpose`."""
        return np.random.default_rng([self.seed, *purpose])

    def training_channel(self, rng: np.random.Generator) -> Channel | None:
        """One of the channels that models are trained through, or now and then none."""
        number = int(rng.integers(N_CHANNELS))
        return _channel(self, number) if rng.random() < 0.85 and self.enabled else None

    def draw(self, rng: np.random.Generator, fault_share: float) -> Channel | None:
        """A channel that no model was trained through."""
        return _factory(self).draw(rng, fault_share) if self.enabled else None

    def record(self, speech: Floats, channel: Channel | None, rng: np.random.Generator) -> Pcm:
        """What `channel` delivers of `speech`."""
        return as_pcm(channel.record(speech, rng) if channel else speech)


def at_speed(speech: Floats, speed: float) -> Floats:
    """Play `speech` faster, which raises its pitch and formants."""
    played: Floats = speech if speed == 1 else soxr.resample(speech, speed, 1)
    return played


def excerpt(speech: Floats, n_samples: int, rng: np.random.Generator) -> Floats:
    """A random stretch of `speech`, or all of it if it is short."""
    start = rng.integers(max(1, len(speech) - n_samples))
    return speech[start : start + n_samples]


@lru_cache(N_CHANNELS)
def _channel(simulation: Simulation, number: int) -> Channel:
    return _factory(simulation).draw(simulation.rng(0, number), _FAULT_SHARE)


@lru_cache(1)
def _factory(simulation: Simulation) -> ChannelFactory:
    rooms = [_read(path, simulation.rate) for path in simulation.rooms]
    noises = [_read(path, simulation.rate) for path in simulation.noises]
    voices = [_read(path, simulation.rate, _VOICE_SECONDS) for path in simulation.voices]
    return ChannelFactory(simulation.rate, rooms, noises, voices)


def _read(path: Path, rate: int, seconds: float = _MAX_FILE_SECONDS) -> Floats:
    pcm, own_rate = read_start(path, seconds)
    return convert(pcm, own_rate, rate) * np.float32(1 / FULL_SCALE)
