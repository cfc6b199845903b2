"""Holds a stream's audio until a block is full, so results cannot depend on how it was cut."""

import math

import numpy as np

from ..dsp.arrays import Pcm
from ..dsp.pcm import Resampler


class BlockBuffer:
    """The intake of a scorer. It keeps `limit` samples at `own_rate`, and ignores the rest."""

    def __init__(self, rate: int, own_rate: int, block: int, limit: int) -> None:
        self._resampler, self._block = Resampler(rate, own_rate), block
        self._most_at_once = math.ceil((limit / own_rate + 1) * rate)
        self._audio = np.empty(limit, np.int16)
        self._n_held = self._n_heard = 0
        self._ended = False

    def push(self, pcm: Pcm, last: bool = False) -> bool:
        """Take in samples at the stream's rate; return whether there is a step to take."""
        if not self._ended:
            pcm = self._resampler.push(pcm[: self._most_at_once], last)
            start, end = self._n_held, self._n_held + len(pcm)
            if end >= len(self._audio):
                pcm, end, last = pcm[: len(self._audio) - start], len(self._audio), True
            self._audio[start:end] = pcm
            self._n_held, self._ended = end, last
        return self._ended or self._n_held - self._n_heard >= self._block
