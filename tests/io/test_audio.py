import numpy as np
import pytest
import soundfile
import soxr

from streamver import AudioError
from streamver.io.audio import read_file

from ..voices import OWNER, RATE, decide, visit


@pytest.mark.parametrize(
    ("suffix", "subtype", "rate", "channels"),
    [
        ("wav", "PCM_24", 96_000, 2),
        ("wav", "FLOAT", 22_050, 1),
        ("wav", "ULAW", 16_000, 1),
        ("flac", "PCM_16", 44_100, 6),
        ("mp3", None, 48_000, 2),
        ("ogg", "VORBIS", 32_000, 1),
    ],
)
def test_any_ordinary_file_gives_the_same_decision(
    verifier, tmp_path, suffix, subtype, rate, channels
):
    samples = soxr.resample(visit(OWNER) / 32768, RATE, rate)
    soundfile.write(
        path := tmp_path / f"clip.{suffix}", np.tile(samples[:, None], channels), rate, subtype
    )
    assert decide(verifier, "ana", read_file(path)).decision == "accept"


def test_other_projects_files_are_read_whole_or_refused_by_name(formats):
    refused = []
    for path in sorted(formats.rglob("*.wav")):
        try:
            seconds = len(read_file(path)) / RATE
        except AudioError as error:
            refused.append((path.name in str(error), path.name))
        else:
            assert seconds == pytest.approx(soundfile.info(path).duration, abs=0.001)
    assert refused == [
        (True, "test-44100Hz-le-1ch-4bytes-early-eof-no-data.wav"),
        (True, "test-44100Hz-le-1ch-4bytes-incomplete-chunk.wav"),
    ]
