"""Recognising a copy of audio that enrolled someone or let them in.

A recording's landmarks are its locally loudest samples. The gaps between them and the ratios of
their heights survive cutting, scaling and resampling; nobody repeats them by speaking again, and
no speech can be recovered from them. They do not survive a loudspeaker.
"""

import logging
import math
from collections.abc import Collection

import numpy as np

from ...dsp.arrays import Floats, Pcm
from ...dsp.kernel import kernel
from ...errors import StoreError
from ...io.audio import RATE, read_file
from ...io.files import replacing
from ...speakers.store import Store, key_of
from .packets import Packet
from .visit import Visit

MAX_REMEMBERED = 100_000  # landmarks per speaker: about a thousand visits

_REACH = RATE // 50  # a landmark is the loudest sample within 20 ms on either side
_RUN = 4  # this many matches in a row do not happen by chance
_GAP_TOLERANCE = 1.5  # samples
_HEIGHT_TOLERANCE = 0.08  # as a log ratio
_MIN_CONTRAST = 0.5  # summed over a run; hum and tones repeat themselves, but have none
_LOW_PASS = np.sinc(np.arange(-16, 16) * 4_000 / RATE) * np.hanning(33)[:-1]
_LOW_PASS = (_LOW_PASS / np.abs(_LOW_PASS).sum()).astype(np.float32)  # so that it cannot overflow
_NOTHING = np.empty((0, 2), np.float32)

log = logging.getLogger(__name__)


class ReplayGuard:
    """Each speaker's landmarks, for all of a daemon's doors. They outlive it in the store."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._enrolled: dict[str, tuple[object, Floats]] = {}
        self._accepted: dict[str, Floats] = {}
        self._unsaved: set[str] = set()
        self._running_on: dict[str, tuple[str, Visit]] = {}  # by door: who was last accepted

    def admit(self, door: str, speaker: str, visit: Visit) -> bool:
        """Whether none of the visit has been heard before. If so, it is refused from now on."""
        key, heard = key_of(speaker), landmarks(visit.recording())
        known = [self.load(key), self._accepted[key]]
        known += [landmarks(own.recording()) for k, own in self._running_on.values() if k == key]
        if any(_shares_run(heard, own) for own in known):
            return False
        self._remember(key, heard)
        visit.audio.clear()
        self._running_on[door] = key, visit
        return True

    def run_on(self, door: str, packet: Packet) -> None:
        """What the owner says after an early accept would open the door just as well."""
        if door in self._running_on and (visit := self._running_on[door][1]).takes(packet):
            visit.keep(packet)

    def end_run_on(self, door: str, now: float = math.inf) -> None:
        """Remember what has been said since an accept, if that visit's deadline has passed."""
        if door in self._running_on and now > self._running_on[door][1].deadline:
            key, visit = self._running_on.pop(door)
            self._remember(key, landmarks(visit.recording()))

    def _remember(self, key: str, heard: Floats) -> None:
        known = self._accepted.get(key, _NOTHING)
        self._accepted[key] = np.concatenate([known, heard])[-MAX_REMEMBERED:]
        self._unsaved.add(key)

    def load(self, key: str) -> Floats:
        """Bring a speaker up to date with the store; return their enrolment's landmarks."""
        stamp = self._store.stamp(key)
        if key not in self._enrolled or self._enrolled[key][0] != stamp:
            with self._store.open(key) as (_, wavs):
                enrolled = np.concatenate([landmarks(read_file(wav)) for wav in wavs])
            path = self._store.heard_path(key)
            try:
                saved = np.fromfile(path, np.float32).reshape(-1, 2) if path.exists() else _NOTHING
            except (OSError, ValueError) as error:
                raise StoreError(f"{path} is damaged ({error}); delete it") from error
            self._accepted.setdefault(key, saved)
            self._enrolled[key] = stamp, enrolled
        return self._enrolled[key][1]

    def forget_all_but(self, keys: Collection[str]) -> None:
        """Keep nothing of those who have been removed."""
        for known in (self._enrolled, self._accepted):
            for key in known.keys() - keys:
                known.pop(key, None)

    @property
    def has_unsaved(self) -> bool:
        """Whether `save` has anything to do."""
        return bool(self._unsaved)

    def save(self) -> None:
        """Write what is new. It waits for the disk, so call it off the event loop."""
        while self._unsaved:
            key = self._unsaved.pop()
            try:
                with self._store.locked():
                    if (
                        self._store.stamp(key) and key in self._accepted
                    ):  # not removed in the meantime
                        with replacing(self._store.heard_path(key)) as file:
                            file.write(self._accepted[key].tobytes())
            except StoreError as error:
                log.warning("a restart will forget accepted audio: %s", error)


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
def _shares_run(heard: Floats, known: Floats) -> bool:
    """Whether _RUN successive landmarks of `heard` stand, in order, somewhere in `known`."""
    for start in range(len(heard) - _RUN + 1):
        run = heard[start : start + _RUN]
        if np.abs(run[:, 1]).sum() < _MIN_CONTRAST:
            continue
        for at in range(len(known) - _RUN + 1):
            n = 0
            while (
                abs(run[n, 0] - known[at + n, 0]) < _GAP_TOLERANCE
                and abs(run[n, 1] - known[at + n, 1]) < _HEIGHT_TOLERANCE
            ):
                n += 1
                if n == _RUN:
                    return True
    return False


def warm_up(speech: Pcm) -> None:
    """Compile the kernels before a door needs them."""
    _shares_run(landmarks(speech), _NOTHING)
