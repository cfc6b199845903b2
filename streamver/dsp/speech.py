"""Silence removal and power normalisation (thesis 5.2.1), with running percentiles."""

import numpy as np
import webrtcvad

from .arrays import Bools, Floats, Ints, Pcm, Records
from .filterbank import FRAMES_PER_SECOND
from .kernel import kernel

FRAMES_PER_VOTE = 2  # webrtcvad judges 20 ms at a time
_VAD_MODE = 2  # modes 0 and 1 take hiss for speech
_VAD_PEAK = 12_000.0  # webrtcvad goes by loudness, so it hears every door at this peak
_MAX_GAIN = 100.0

_N_BINS = 160  # of one decibel each
_FLOOR_PERCENTILE = 0.02
_FLOOR_MARGIN_DB = 4.0
_LEVEL_PERCENTILE = 0.75
_HANGOVER = 20  # frames kept after the power drops, so that a phrase stays in one piece
_ARMED = 70  # frames after a voiced one in which speech is believed
_LEAD = 30  # frames before the gate opens that pass too: it is slow to believe
_OPENING = 20  # frames, until which tones are taken for a chime
_LOG_FLOOR = np.float32(1e-7)  # 70 dB under the speech level

_STATE = np.dtype(
    [
        ("heard", "i4", _N_BINS),
        ("spoken", "i4", _N_BINS),
        ("peak", "i4"),
        ("armed", "i4"),
        ("hangover", "i4"),
        ("n_held", "i8"),
    ]
)


class SpeechGate:
    """Passes the frames that webrtcvad takes for speech and that stand above the noise floor.

    Rain, wind and traffic can satisfy both, so a frame must also follow a voiced one closely.
    Its state is two histograms of frame power and the last frames held back. It adds no delay.
    """

    def __init__(self, rate: int, n_bands: int) -> None:
        self._rate = rate
        self._vote_bytes = 2 * FRAMES_PER_VOTE * rate // FRAMES_PER_SECOND
        self._is_speech = webrtcvad.Vad(_VAD_MODE).is_speech
        self._state = np.zeros(1, _STATE)
        self._n_passed = 0
        self._held = np.empty((_LEAD, n_bands), np.float32)

    @property
    def is_opening(self) -> bool:
        """Whether speech has yet to get under way."""
        return self._n_passed < _OPENING

    def push(self, pcm: Pcm, powers: Floats, voiced: Bools, tonal: Bools) -> tuple[Floats, Bools]:
        """Return the frames that pass, scaled to the speech level, and which were speech.

        While it `is_opening`, `tonal` frames are ignored: a chime may announce the attempt.
        """
        size, rate = self._vote_bytes, self._rate
        loud = _amplify(pcm, size // 2, self._state).tobytes()
        votes = [
            self._is_speech(loud[at : at + size], rate, size // 2)
            for at in range(0, len(loud), size)
        ]
        passed, is_speech = _select(powers, bytes(votes), voiced, tonal, self._state, self._held)
        self._n_passed += len(passed)
        return passed, is_speech


@kernel
def _amplify(pcm: Pcm, n_per_vote: int, state: Records) -> Pcm:
    """Scale each vote's samples by the loudest sample so far."""
    loud = np.empty_like(pcm)
    for start in range(0, len(pcm), n_per_vote):
        source, target = pcm[start : start + n_per_vote], loud[start : start + n_per_vote]
        peak = state[0]["peak"]
        for n in range(n_per_vote):
            peak = max(peak, abs(np.int32(source[n])))
        state[0]["peak"] = peak
        gain = np.float32(_VAD_PEAK / max(peak, _VAD_PEAK / _MAX_GAIN))
        for n in range(n_per_vote):
            target[n] = np.int16(source[n] * gain)
    return loud


@kernel
def _percentile(histogram: Ints, fraction: float) -> float:
    """The decibels below which `fraction` of the histogram's frames lie."""
    total, index = np.int32(0), 0
    for n in range(len(histogram)):
        total = np.int32(total + histogram[n])  # stays 32-bit, and so vectorises
    wanted, below = fraction * total, 0
    while below + histogram[index] < wanted:
        below += histogram[index]
        index += 1
    return float(index + (wanted - below) / max(histogram[index], 1))


@kernel
def _decibels(frame: Floats) -> float:
    return float(min(10 * np.log10(frame.mean() + 1), _N_BINS - 1))


@kernel
def _is_open(gate: Records, decibels: float, vote: bool, voiced: bool) -> bool:
    """Take one frame into account; the floor is the 2nd percentile of all power so far."""
    gate["heard"][int(decibels)] += 1
    floor = _percentile(gate["heard"], _FLOOR_PERCENTILE)
    audible = vote and decibels > floor + _FLOOR_MARGIN_DB
    gate["armed"] = _ARMED if audible and voiced else max(gate["armed"] - 1, 0)
    gate["hangover"] = _HANGOVER if audible and gate["armed"] else max(gate["hangover"] - 1, 0)
    return bool(gate["hangover"])


@kernel
def _normalise(gate: Records, frame: Floats, scaled: Floats) -> None:
    """Divide a frame by the 75th percentile of the power of all that have passed."""
    gate["spoken"][int(_decibels(frame))] += 1
    gain = np.float32(np.exp(_percentile(gate["spoken"], _LEVEL_PERCENTILE) * np.log(0.1) / 10))
    for band in range(len(frame)):
        scaled[band] = frame[band] * gain + _LOG_FLOOR


@kernel
def _select(
    powers: Floats, votes: bytes, voiced: Bools, tonal: Bools, state: Records, held: Floats
) -> tuple[Floats, Bools]:
    """Pass speech, each run of it after the frames that led up to it."""
    gate, is_speech = state[0], np.zeros(len(powers), np.bool_)
    passed, n_passed = np.empty((len(powers) + _LEAD, powers.shape[1]), np.float32), 0
    for t in range(len(powers)):
        decibels = _decibels(powers[t])
        if decibels < 1:  # digital silence says nothing about the noise floor
            continue
        if len(tonal) and tonal[t] and gate["spoken"].sum() < _OPENING:
            gate["heard"][int(decibels)] += 1  # it may be a hum, and so the noise floor
            continue
        for band in range(powers.shape[1]):
            held[gate["n_held"] % _LEAD, band] = powers[t, band]
        gate["n_held"] += 1
        is_speech[t] = _is_open(gate, decibels, votes[t // FRAMES_PER_VOTE] != 0, voiced[t])
        if is_speech[t]:
            for n in range(max(gate["n_held"] - _LEAD, 0), gate["n_held"]):
                _normalise(gate, held[n % _LEAD], passed[n_passed])
                n_passed += 1
            gate["n_held"] = 0
    return passed[:n_passed], is_speech
