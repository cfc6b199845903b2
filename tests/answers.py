"""Enrolments and spoken answers to a challenge, from the corpus' dev/words."""

import csv
from collections import defaultdict
from functools import cache

import numpy as np
import soundfile
from scipy import signal

RATE = 16_000
DOORS = {"porch": (9.0, 22.0), "lobby": (3.0, 15.0)}  # direct-to-reverberant dB, SNR dB
_LEVEL = 0.05


class Speaker:
    """One person. The last take of each word is kept for answers; the rest are the enrolment."""

    def __init__(self, folder, rows):
        self.name, self._folder, self._rows = folder.name, folder, rows
        self._last = {row["word"]: row for row in rows}

    def enrolment(self):
        """Floats at RATE, none of which are in an `answer`."""
        kept = [row for row in self._rows if row is not self._last[row["word"]]]
        return np.concatenate([self._cut(row) for row in kept])

    def answer(self, words, gap=0.2, lead=0.3, tail=0.6):
        """Floats at RATE: `words`, with so many seconds of silence between, before and after."""
        parts = [silence(lead)]
        for word in words:
            parts += [self._cut(self._last[word]), silence(gap)]
        return np.concatenate([*parts[:-1], silence(tail)])

    def takes(self, word):
        return [self._cut(row) for row in self._rows if row["word"] == word]

    def _cut(self, row):
        start, end = (round(float(row[edge]) * RATE) for edge in ("start", "end"))
        return read(next(self._folder.iterdir()))[start:end]


@cache
def speakers(corpus):
    """The 55 speakers, those with the longest enrolment first."""
    rows = defaultdict(list)
    with (corpus / "dev" / "words.tsv").open() as table:
        for row in csv.DictReader(table, delimiter="\t"):
            rows[row["speaker"]].append(row)
    names = sorted(rows, key=lambda name: len({r["word"] for r in rows[name]}) - len(rows[name]))
    return [Speaker(corpus / "dev" / "words" / name, rows[name]) for name in names]


@cache
def read(path):
    return soundfile.read(path, dtype="float32")[0]


def silence(seconds):
    return np.zeros(round(seconds * RATE), np.float32)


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
