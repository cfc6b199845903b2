"""A corpus on disk, and the simulated recordings that training makes from it."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import soxr

from ..dsp.arrays import Floats, Pcm
from ..dsp.pcm import FULL_SCALE, as_pcm
from ..errors import AudioError
from ..io.audio import audio_files, convert, duration, read_start
from .channels import Channel, ChannelFactory

# Played a little slower or faster, a voice is as good as another person's.
SPEEDS = (1.0, 0.925, 1.08, 0.855, 1.16)
N_CHANNELS = 1_000
_MAX_FILE_SECONDS = 300
_MAX_FILES = 20


@dataclass(frozen=True)
class Talker:
    """One folder of a corpus: a person, with a file for each occasion."""

    number: int
    files: tuple[Path, ...]
    seconds: float
    sex: str  # "f" or "m" if the folder's name starts with "f-" or "m-", else empty

    def read(self, rate: int) -> list[Floats]:
        """The occasions, longest first."""
        return sorted((_read(path, rate) for path in self.files), key=len, reverse=True)


def find_talkers(corpus: Path) -> list[Talker]:
    """List a corpus that has one folder per speaker."""
    if not corpus.is_dir():
        raise AudioError(f"the corpus {corpus} is not a folder")
    folders = [folder for folder in sorted(corpus.absolute().iterdir()) if folder.is_dir()]
    talkers: list[Talker] = []
    for folder in folders:
        if files := audio_files(folder)[:_MAX_FILES]:
            sex = folder.name[0] if folder.name.startswith(("f-", "m-")) else ""
            talkers.append(
                Talker(
                    len(talkers),
                    files,
                    sum(min(duration(file), _MAX_FILE_SECONDS) for file in files),
                    sex,
                )
            )
    return talkers


@dataclass(frozen=True)
class Simulation:
    """A seeded set of channels. It is small enough to send to a worker, which builds the rest."""

    seed: int
    rate: int
    enabled: bool = True
    rooms: tuple[Path, ...] = ()
    noises: tuple[Path, ...] = ()

    def rng(self, *purpose: int) -> np.random.Generator:
        """Random numbers that depend on nothing but the seed and `purpose`."""
        return np.random.default_rng([self.seed, *purpose])

    def training_channel(self, rng: np.random.Generator) -> Channel | None:
        """One of the channels that models are trained through, or now and then none."""
        number = int(rng.integers(N_CHANNELS))
        return self.channel(number) if rng.random() < 0.85 else None

    def channel(self, number: int) -> Channel | None:
        """The same one for the same number. From N_CHANNELS on, none is used in training."""
        return _channel(self, number) if self.enabled else None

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
    return _factory(simulation).draw(simulation.rng(0, number))


@lru_cache(1)
def _factory(simulation: Simulation) -> ChannelFactory:
    rooms = [_read(path, simulation.rate) for path in simulation.rooms]
    noises = [_read(path, simulation.rate) for path in simulation.noises]
    return ChannelFactory(simulation.rate, rooms, noises)


def _read(path: Path, rate: int) -> Floats:
    pcm, own_rate = read_start(path, _MAX_FILE_SECONDS)
    return convert(pcm, own_rate, rate) * np.float32(1 / FULL_SCALE)
