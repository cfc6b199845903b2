"""Enrolments and spoken answers to a challenge, from the corpus' dev/words."""

import csv
from collections import defaultdict
from functools import cache

import numpy as np
import soundfile
from scipy import signal

from streamver.models.recogniser import Recogniser
from streamver.training.words import sounding

RATE = 16_000
DOORS = {"porch": (9.0, 22.0), "lobby": (3.0, 15.0)}  # direct-to-reverberant dB, SNR dB
_LEVEL = 0.05


class Speaker:
    """One person. The last take of each word is kept for answers; the rest are the enrolment."""

    def __init__(self, folder, rows):
        self.name, self._file, self._rows = folder.name, next(folder.iterdir()), rows
        self._last = {row["word"]: row for row in rows}

    def enrolment(self):
        """Floats at RATE, none of which are in an `answer`."""
        kept = [row for row in self._rows if row is not self._last[row["word"]]]
        return np.concatenate([self._cut(row) for row in kept])

    def answer(self, words, gap=0.2, lead=0.3, tail=0.6, rng=None):
        """Floats at RATE: `words`, with so many seconds of silence between, before and after.

        With `rng`, any take may be used, even one from the enrolment.
        """
        parts = [silence(lead)]
        for word in words:
            takes = self.takes(word)
            parts += [takes[rng.integers(len(takes)) if rng else -1], silence(gap)]
        return np.concatenate([*parts[:-1], silence(tail)])

    def hurried(self, words):
        """An `answer` with no pause at all between the words."""
        takes = [self.takes(word)[-1] for word in words]
        cut = [take[slice(*sounding(take, RATE))] for take in takes]
        return np.concatenate([silence(0.3), *cut, silence(0.6)])

    def takes(self, word):
        return [self._cut(row) for row in self._rows if row["word"] == word]

    def _cut(self, row):
        start, end = (round(float(row[edge]) * RATE) for edge in ("start", "end"))
        return read(self._file)[start:end]


@cache
def speakers(corpus):
    """The 54 speakers who say the whole vocabulary, those with the most to enrol from first."""
    rows = defaultdict(list)
    with (corpus / "dev" / "words.tsv").open() as table:
        for row in csv.DictReader(table, delimiter="\t"):
            rows[row["speaker"]].append(row)
    vocabulary = set(Recogniser.load().vocabulary)
    said = {name: {row["word"] for row in own} for name, own in rows.items()}
    names = [name for name in rows if said[name] >= vocabulary]
    names.sort(key=lambda name: len(said[name]) - len(rows[name]))
    return [Speaker(corpus / "dev" / "words" / name, rows[name]) for name in names]


@cache
def read(path):
    return soundfile.read(path, dtype="float32")[0]


def silence(seconds):
    return np.zeros(round(seconds * RATE), np.float32)


def readers(corpus):
    """Ordinary talk: the largest file of each speaker in dev/books."""
    folders = sorted((corpus / "dev" / "books").iterdir())
    return [max(own.iterdir(), key=lambda file: file.stat().st_size) for own in folders]


def chime():
    seconds = np.arange(RATE) / RATE
    partials = sum(np.sin(2 * np.pi * 660 * k * seconds) / k for k in (1, 2, 3))
    return (0.2 * partials * np.exp(-4 * seconds)).astype(np.float32)


def over(answer, recording, decibels):
    """Both at once, the recording so much louder than the answer's words."""
    recording = np.resize(recording, len(answer))
    gain = answer[answer != 0].std() / recording.std() * 10 ** (decibels / 20)
    return levelled(answer + gain * recording)


def beside(speaker, words, recording, seconds=1.2):
    """The recording before, between and after the words."""
    pieces = np.split(
        np.resize(recording, round(seconds * RATE) * (len(words) + 1)), len(words) + 1
    )
    said = [speaker.answer([word], lead=0, tail=0) for word in words]
    parts = [part for pair in zip(pieces, said, strict=False) for part in pair]
    return np.concatenate([*map(levelled, parts), levelled(pieces[-1])])


def levelled(samples):
    return np.clip(samples * (_LEVEL / samples.std()), -1, 1)


def door(corpus, name, half=1):
    """The trials' "porch" or "lobby", or "clean". Enrol through half 0 of the noise."""
    if name == "clean":
        return lambda samples: samples
    direct_db, snr_db = DOORS[name]
    room, noise = (read(next(corpus.glob(f"dev/{kind}/{name}.*"))) for kind in ("rooms", "noise"))
    response = room[np.abs(room).argmax() :][: RATE * 3 // 4].copy()
    response[:32] = 0
    response *= 10 ** (-direct_db / 20) / np.linalg.norm(response)
    response[0] = 1
    microphone = signal.butter(2, [200, 6000], "band", fs=RATE, output="sos")
    noise = np.array_split(signal.sosfilt(microphone, noise), 2)[half]
    noise *= _LEVEL / noise.std() * 10 ** (-snr_db / 20)
    rng = np.random.default_rng(half)

    def channel(samples):
        heard = signal.sosfilt(microphone, signal.fftconvolve(samples, response)[: len(samples)])
        added = np.resize(np.roll(noise, rng.integers(len(noise))), len(heard))
        gain = _LEVEL / heard.std() * 10 ** (rng.uniform(-4, 4) / 20)
        return np.clip(heard * gain + added, -1, 1).astype(np.float32)

    return channel
