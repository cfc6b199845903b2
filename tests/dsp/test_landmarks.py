import numpy as np
import pytest

from streamver.dsp.landmarks import _peaks, landmarks, shares_run
from streamver.io.audio import audio_files, convert, read_file

from ..voices import OWNER, RATE, visit, voice


def test_landmarks_are_the_locally_loudest_samples():
    pcm = visit(OWNER)
    heights = np.abs(pcm.astype(float))
    peaks = [n for n in range(320, len(pcm) - 320) if heights[n - 320 : n + 321].argmax() == 320]
    np.testing.assert_allclose(
        _peaks(pcm), np.c_[np.diff(peaks), np.diff(np.log(heights[peaks]))], atol=1e-5
    )


def test_fresh_speech_is_never_taken_for_a_copy(trials):
    clips = [landmarks(read_file(path)) for path in audio_files(trials / "booth" / "test")]
    known = np.concatenate(
        [landmarks(read_file(path)) for path in audio_files(trials / "booth" / "enrol")]
    )
    assert not any(shares_run(clip, known) for clip in clips)
    assert all(shares_run(clip[3:], clip) for clip in clips)


@pytest.mark.parametrize("rate", [8_000, 11_025, 44_100])
def test_any_two_seconds_of_a_resampled_copy_are_recognised(rate):
    known = landmarks(voice(OWNER))
    for start in range(1_001, 18 * RATE, 20_011):
        copy = convert(convert(voice(OWNER)[start : start + 2 * RATE] // 5, RATE, rate), rate)
        assert shares_run(landmarks(copy), known)
