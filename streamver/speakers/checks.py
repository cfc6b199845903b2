"""Whether recordings are fit to enrol with: enough speech, not clipped, one person."""

from collections.abc import Sequence

import numpy as np

from ..dsp.arrays import Floats
from ..errors import EnrolmentError
from ..io.audio import RATE
from ..models.constants import Constants
from .formats import likely_format
from .recording import Recording

MIN_SPEECH_SECONDS = 8.0
ENOUGH_SPEECH_SECONDS = 20.0
MAX_CLIPPED_SHARE = 0.02

_MIN_PRINTS = 2  # a second person must speak for this many, of two seconds each


def check_sound(recordings: Sequence[Recording], least_seconds: float = MIN_SPEECH_SECONDS) -> None:
    """Refuse samples in another format, clipped audio, or too little speech."""
    for recording in recordings:
        if likely := likely_format(recording.pcm):
            raise EnrolmentError(
                f"the samples look like {likely} audio that was taken for signed 16-bit "
                "little-endian; check the sender's sample format"
            )
        if recording.speech_seconds and (share := _clipped_share(recording)) > MAX_CLIPPED_SHARE:
            raise EnrolmentError(
                f"the audio is clipped: {min(share, 1):.0%} of the speech is at the peak level; "
                "lower the microphone's gain or stand further back"
            )
    seconds = sum(recording.speech_seconds for recording in recordings)
    if seconds < least_seconds:
        raise EnrolmentError(
            f"too little speech: {seconds:.1f} s, of the {least_seconds:.0f} s that are needed "
            "(silence and noise do not count)"
        )


def check_speed(speed: float, constants: Constants) -> None:
    """Refuse audio whose voice is far too low or too high: all such voices sound alike."""
    if not constants.speed_range[0] < speed < constants.speed_range[1]:
        how = "slowed down" if speed < 1 else "sped up"
        raise EnrolmentError(
            f"the audio sounds {how}, and no calibration covers that; check that the sender "
            "declares its true sample rate and channel count"
        )


def check_one_voice(prints: Sequence[Floats], constants: Constants) -> None:
    """Refuse two people, given the voiceprints of each recording's segments."""
    for own in prints:
        if _separation(own) > constants.max_separation:
            raise EnrolmentError("two different people seem to speak in this recording")
    total = sum(own.sum(0) for own in prints)
    for own in prints if len(prints) > 1 else ():
        if _cosine(own.sum(0), total - own.sum(0)) < constants.same_person_cosine:
            raise EnrolmentError("these recordings seem to be of two different people")


def _clipped_share(recording: Recording) -> float:
    """The share of the speech near its peak, which also finds clipping that was turned down."""
    heights, offset = np.zeros(1 << 16), round(recording.pcm.mean())  # some microphones have one
    for block in np.array_split(recording.pcm, 1 + len(recording.pcm) // (1 << 18)):
        heights += np.bincount(np.abs(block.astype(np.int32) - offset), minlength=len(heights))
    louder = heights[::-1].cumsum()[::-1] / (recording.speech_seconds * RATE)
    peak = np.flatnonzero(louder >= 0.001)[-1]
    return float(louder[int(0.85 * peak)])


def _separation(prints: Floats) -> float:
    """By how much prints are more alike within two groups than between them, at the best cut."""
    centred, n = prints - prints.mean(0), len(prints)
    axis = np.linalg.svd(centred, full_matrices=False)[2][0]
    sums, least, widest = (
        prints[np.argsort(centred @ axis)].cumsum(0),
        max(_MIN_PRINTS, n // 10),
        0.0,
    )
    for k in range(least, n - least + 1):
        one, other = sums[k - 1], sums[-1] - sums[k - 1]
        within = (one @ one + other @ other - n) / (k * (k - 1) + (n - k) * (n - k - 1))
        widest = max(widest, within - one @ other / (k * (n - k)))
    return widest


def _cosine(one: Floats, other: Floats) -> float:
    return float(one @ other / (np.linalg.norm(one) * np.linalg.norm(other)))
