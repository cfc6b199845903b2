"""Landmarks, which are all that stores from before 0.4.0 kept of accepted and replaced audio.

A recording's landmarks are its locally loudest samples. The gaps between them and the ratios of
their heights survive cutting, scaling and resampling, but no other edit. No new ones are stored.
"""

import numpy as np

from .arrays import Floats, Pcm
from .kernel import kernel

_RATE = 16_000
_REACH = _RATE // 50  # a landmark is the loudest sample within 20 ms on either side
_RUN = 4  # this many matches in a row do not happen by chance
_GAP_TOLERANCE = 1.5  # samples
_HEIGHT_TOLERANCE = 0.08  # as a log ratio
_MIN_CONTRAST = 0.5  # summed over a run; hum and tones repeat themselves, but have none
_LOW_PASS = np.sinc(np.arange(-16, 16) * 4_000 / _RATE) * np.hanning(33)[:-1]
_LOW_PASS = (_LOW_PASS / np.abs(_LOW_PASS).sum()).astype(np.float32)  # so that it cannot overflow


def landmarks(pcm: Pcm) -> Floats:
    """The peaks of the part of the band that every sample rate keeps."""
    return _peaks(_smooth(pcm, _LOW_PASS))


@kernel
def _smooth(pcm: Pcm, taps: Floats) -> Pcm:
    """FIR filtering, without a float copy of what may be hours of audio."""
    smooth = np.empty(max(len(pcm) - len(taps) + 1, 0), np.int16)
    for n in range(len(smooth)):
        window, total = pcm[n:], np.float32(0)
        for k in range(len(taps)):
            total += taps[k] * window[k]
        smooth[n] = np.int16(np.rint(total))
    return smooth


@kernel
def _peaks(pcm: Pcm) -> Floats:
    """(n_landmarks, 2): the gap since the previous landmark, and the log of the heights' ratio."""
    found = np.empty((len(pcm) // _REACH + 1, 2), np.float32)
    n_found, previous, previous_height, at = 0, -1, 1.0, _REACH
    while at < len(pcm) - _REACH:
        height, ahead = abs(float(pcm[at])), 1
        while ahead <= _REACH and abs(float(pcm[at + ahead])) <= height:
            ahead += 1
        if ahead > _REACH and height > np.abs(pcm[at - _REACH : at].astype(np.int32)).max():
            if previous >= 0:
                found[n_found, 0] = at - previous
                found[n_found, 1] = np.log(height / previous_height)
                n_found += 1
            previous, previous_height = at, height
        at += ahead
    return found[:n_found].copy()


@kernel
def shares_run(heard: Floats, known: Floats) -> bool:
    """Whether _RUN successive landmarks of `heard` stand, in order, somewhere in `known`."""
    starts = [
        n
        for n in range(len(heard) - _RUN + 1)
        if np.abs(heard[n : n + _RUN, 1]).sum() >= _MIN_CONTRAST
    ]
    may_start = np.zeros((256, 256), np.bool_)  # by a run's first two gaps, modulo 256
    for start in starts:
        for first, second in np.ndindex(3, 3):
            may_start[
                int(heard[start, 0] + first - 1) & 255, int(heard[start + 1, 0] + second - 1) & 255
            ] = True
    for at in range(len(known) - _RUN + 1):
        if not may_start[int(known[at, 0]) & 255, int(known[at + 1, 0]) & 255]:
            continue
        for start in starts:
            n = 0
            while (
                abs(heard[start + n, 0] - known[at + n, 0]) < _GAP_TOLERANCE
                and abs(heard[start + n, 1] - known[at + n, 1]) < _HEIGHT_TOLERANCE
            ):
                n += 1
                if n == _RUN:
                    return True
    return False
