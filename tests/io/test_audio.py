import subprocess

import numpy as np
import pytest
import soundfile
import soxr

from streamver import AudioError
from streamver.io.audio import read_file
from streamver.io.decoding import decoding

from ..daemons.rig import require
from ..voices import OWNER, RATE, cli, decide, visit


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
            expected = soundfile.read(path, always_2d=True)[0]
            with decoding(path) as decoder:
                np.testing.assert_allclose(
                    np.concatenate(list(decoder.blocks())), expected, atol=0.01
                )
    assert refused == [
        (True, "test-44100Hz-le-1ch-4bytes-early-eof-no-data.wav"),
        (True, "test-44100Hz-le-1ch-4bytes-incomplete-chunk.wav"),
    ]


def ffmpeg(*words):
    """Encode five seconds of the owner; return what is written to standard output."""
    command = [require("ffmpeg"), "-v", "error", "-f", "s16le", "-ar", "16000", "-i", "-", *words]
    return subprocess.check_output(list(map(str, command)), input=visit(OWNER).tobytes())


@pytest.mark.parametrize("suffix", ["m4a", "webm", "mp3", "flac", "wav", "ogg", "opus"])
def test_a_whole_file_is_read_whole_and_a_cut_one_says_so(verifier, tmp_path, caplog, suffix):
    ffmpeg("-b:a", "64k", "-movflags", "+faststart", path := tmp_path / f"memo.{suffix}")
    assert len(pcm := read_file(path)) / RATE == pytest.approx(5, abs=0.1)
    assert (decide(verifier, "ana", pcm).decision, caplog.text) == ("accept", "")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    assert 1 < len(read_file(path)) / RATE < 4.5
    assert f"memo.{suffix} ends early" in caplog.text


@pytest.mark.parametrize("form", ["mp3 -q:a 5", "flac", "wav", "webm", "adts"])
def test_a_file_that_was_written_to_a_pipe_is_read_whole(tmp_path, caplog, form):
    (path := tmp_path / "piped").write_bytes(ffmpeg("-f", *form.split(), "-"))
    assert (len(read_file(path)) / RATE, caplog.text) == (pytest.approx(5, abs=0.15), "")


def test_a_wav_whose_data_length_is_zero_is_read_whole(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", visit(OWNER), RATE)
    path.write_bytes(path.read_bytes()[:40] + bytes(4) + path.read_bytes()[44:])
    np.testing.assert_array_equal(read_file(path), visit(OWNER))


@pytest.mark.parametrize("suffix", ["m4a", "wav"])
def test_standard_input_is_read_from_a_pipe(store, tmp_path, suffix):
    ffmpeg(path := tmp_path / f"memo.{suffix}")
    with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as cat:
        done = cli("verify", "ana", "-", "--store", store, stdin=cat.stdout)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile a.wav\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:5\n#EXTINF:5,\n{}\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_opens_no_other_file(tmp_path, text):
    soundfile.write(tmp_path / "a.wav", visit(OWNER), RATE)
    (path := tmp_path / "list.m3u8").write_text(text.format(tmp_path / "a.wav"))
    with pytest.raises(AudioError, match="as audio"):
        read_file(path)


@pytest.mark.parametrize("gain", [-1, -0.6])
def test_stereo_in_opposite_phase_is_as_mono(verifier, tmp_path, gain):
    stereo = np.c_[visit(OWNER), gain * visit(OWNER)].astype(np.int16)
    soundfile.write(path := tmp_path / "a.wav", stereo, RATE)
    np.testing.assert_allclose(read_file(path), visit(OWNER) * (1 - gain) / 2, atol=2)
    attempt = verifier.attempt("ana", RATE)
    for chunk in np.array_split(stereo, 333):
        attempt.feed(chunk)
    assert attempt.finish() == decide(verifier, "ana", read_file(path))


def test_floats_beyond_full_scale_are_turned_down_evenly(tmp_path):
    loud = np.r_[visit(OWNER), 3.0 * visit(OWNER)]
    soundfile.write(path := tmp_path / "a.wav", loud, RATE, "FLOAT")
    np.testing.assert_allclose(read_file(path), loud / np.abs(loud).max() * 32768, atol=2)


def test_opus_is_decoded_as_the_reference_decoder_does(corpus):
    path = corpus / "background" / "m-p9649" / "1.opus"
    expected, found = soundfile.read(path)[0], read_file(path) / 32768
    assert len(found) == len(expected)
    assert np.abs(found).max() == pytest.approx(np.abs(expected).max(), rel=0.1)
