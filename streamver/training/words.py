"""A corpus of single words: one recording per speaker, and a table of each word's place in it."""

import csv
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..dsp.arrays import Floats
from ..dsp.filterbank import FRAMES_PER_SECOND, PRE_EMPHASIS
from ..errors import AudioError
from ..io.parallel import progress
from ..models.recogniser import N_WORDS
from .corpus import find_talkers

_LEAST_SHARE = 0.5  # of the commonest word's takes; rarer words serve as other speech
_RANGE_DB, _ABOVE_NOISE_DB = 30.0, 9.0  # what belongs to a word
_LONGEST_SECONDS, _NARROW_RANGE_DB = 0.7, 18.0  # a longer sound has noise joined to the word
_MAX_HOLE = 15  # frames, as before the last sound of "cat"
_LEAST_SECONDS = 0.1
_LEAST_RISE_DB = 12.0  # of a word over its take's noise


class Take(NamedTuple):
    """A word as it was cut, and the samples between which it sounds."""

    speaker: str
    word: str
    audio: Floats
    start: int
    end: int


def read_takes(folder: Path, rate: int) -> list[Take]:
    """Read `folder`, with the columns speaker, start, end and word of `folder`.tsv."""
    files = {talker.files[0].parent.name: talker for talker in find_talkers(folder)}
    table = Path(f"{folder.absolute()}.tsv")
    try:
        with table.open(encoding="utf-8-sig", newline="") as file:
            rows = [
                (row["speaker"], row["word"], float(row["start"]), float(row["end"]))
                for row in csv.DictReader(file, delimiter="\t")
            ]
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise AudioError(f"cannot read speaker, start, end and word in {table}: {error}") from error
    audio = {name: talker.read(rate)[0] for name, talker in progress(files.items(), "words")}
    takes = []
    for speaker, word, start, end in rows:
        if speaker in audio and 0 <= start < end < np.inf:
            cut = audio[speaker][round(start * rate) : round(end * rate)]
            if len(cut) >= _LEAST_SECONDS * rate and _stands_out(cut, rate):
                first, last = sounding(cut, rate)
                if last - first > _LONGEST_SECONDS * rate:
                    first, last = sounding(cut, rate, _NARROW_RANGE_DB)
                takes.append(Take(speaker, word, cut, first, last))
    return takes


def choose_vocabulary(takes: Sequence[Take]) -> tuple[str, ...]:
    """The words that have enough takes."""
    counts = Counter(take.word for take in takes)
    least = _LEAST_SHARE * max(counts.values(), default=0)
    words = sorted(word for word, count in counts.items() if count >= least)
    if len(words) < N_WORDS:
        raise AudioError(f"a recogniser needs {N_WORDS} or more common words, but found {words}")
    return tuple(words)


def sounding(audio: Floats, rate: int, range_db: float = _RANGE_DB) -> tuple[int, int]:
    """The first and last sample of the sound around the loudest frame."""
    hop = rate // FRAMES_PER_SECOND
    plain, emphasised = decibels(audio, hop), decibels(audio[1:] - PRE_EMPHASIS * audio[:-1], hop)
    loud = np.zeros(len(emphasised), bool)
    for levels in plain[: len(loud)], emphasised:
        above_noise = min(np.percentile(levels, 5) + _ABOVE_NOISE_DB, levels.max() - 10)
        loud |= levels >= max(levels.max() - range_db, above_noise)
    frames = np.flatnonzero(loud)
    runs = np.split(frames, np.flatnonzero(np.diff(frames) > _MAX_HOLE) + 1)
    run = max(runs, key=lambda own: plain[own].max())
    return int(run[0]) * hop, int(run[-1] + 1) * hop


def _stands_out(audio: Floats, rate: int) -> bool:
    """Some takes hold only noise, which would teach the network to hear words in it."""
    levels = decibels(np.diff(audio), 3 * rate // FRAMES_PER_SECOND)
    return bool(np.ptp(levels) >= _LEAST_RISE_DB)


def decibels(audio: Floats, hop: int) -> Floats:
    """The power of each whole hop."""
    levels: Floats = 10 * np.log10(audio[: len(audio) // hop * hop].reshape(-1, hop).var(1) + 1e-12)
    return levels
