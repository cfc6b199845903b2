import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, signal

from streamver.dsp import copies, fingerprint
from streamver.dsp.copies import copy_score
from streamver.dsp.fingerprint import FineStructure, Fingerprinter, query_of
from streamver.dsp.frontend import SpeechStream
from streamver.dsp.pcm import as_pcm
from streamver.dsp.voice import Voice
from streamver.settings import FrontEndSettings

from .. import answers, copying
from ..intruders import Condition
from ..voices import OWNER, RATE, visit


def marked(samples, seconds=6):
    pcm = as_pcm(np.clip(samples, -1, 1))[: seconds * RATE]
    pcm = pcm[: len(pcm) // 320 * 320]
    return Voice(pcm, RATE, SpeechStream(FrontEndSettings()).push(pcm)[1])


def stored(*audio):
    return np.concatenate([Fingerprinter(RATE).push(as_pcm(own)) for own in audio])


def test_the_fine_structure_is_as_the_equations_say():
    pcm = visit(OWNER, seconds=1)
    frames = np.lib.stride_tricks.sliding_window_view(pcm, 1024)[::512] * np.hanning(1024)
    logs = np.log(np.abs(np.fft.rfft(frames)) ** 2 + 1)
    envelope = ndimage.uniform_filter1d(logs, 17)[:, 24:248]
    ripple, mean = logs[:, 24:248] - envelope, 0
    for t in range(len(ripple)):
        mean = mean + max(1 / (t + 1), 0.032 / 0.15) * (ripple[t] - mean)
        ripple[t] -= mean
    cepstra = np.fft.rfft(ripple[1:])
    powers = np.abs(cepstra) ** 2
    nearby = ndimage.uniform_filter1d(powers, 3, mode="constant")
    cepstra /= (1 + nearby / powers.mean(1, keepdims=True)) ** (3 / 8)
    cepstra *= np.sqrt(powers.sum(1) / (np.abs(cepstra) ** 2).sum(1))[:, None]
    fine, own_envelope = FineStructure(RATE, 0.032).push(pcm)
    np.testing.assert_allclose(own_envelope, envelope, atol=0.01)
    np.testing.assert_allclose(fine[1:], np.fft.irfft(cepstra), atol=0.05)


def test_the_noise_is_the_envelopes_opening():
    envelope = np.random.default_rng(0).uniform(1, 9, (200, 224)).astype(np.float32)
    smooth = ndimage.uniform_filter1d(envelope, 3, axis=0)
    expected = smooth - ndimage.grey_opening(smooth, (45, 1))
    np.testing.assert_allclose(fingerprint._rise(envelope)[46:-46], expected[46:-46], atol=1e-4)


def test_bits_are_compared_as_numpy_would():
    bits, masks, frames = np.random.default_rng(0).integers(0, 2**64, (3, 1, 9, 2), np.uint64)
    n_bits, n_differing = (
        np.bitwise_count(own).sum()
        for own in (masks[0, 3], (bits[0, 3] ^ frames[0, 5]) & masks[0, 3])
    )
    assert copies._compare(bits, masks, 0, 3, frames[0], 5) == (
        n_bits,
        int(n_bits) - 2 * int(n_differing),
    )


@given(st.lists(st.integers(0, 2 * RATE), max_size=8))
def test_it_does_not_matter_how_the_audio_is_cut(cuts):
    pcm, fingerprinter = visit(OWNER, seconds=2), Fingerprinter(RATE)
    pieces = np.concatenate([fingerprinter.push(own) for own in np.split(pcm, sorted(cuts))])
    assert np.bitwise_count(pieces ^ stored(pcm)).sum() <= 2  # rounding may turn a bit


@pytest.mark.parametrize("n_samples", [0, 160, 1_120, 3 * RATE])
def test_silence_and_scraps_are_no_copy_of_anything(n_samples):
    silence = Voice(np.zeros(n_samples, np.int16), RATE, np.ones(n_samples // 160, bool))
    assert len(stored(silence.pcm)) < 12
    for memory in stored(silence.pcm), stored(visit(OWNER)):
        assert copy_score(query_of(silence), memory) == 0


def test_other_vowels_leave_the_same_fingerprint():
    """So the words cannot be read from it."""
    speech, vowels = visit(OWNER) / 32768, [(300, 2_300), (700, 1_200), (450, 800), (550, 1_900)]
    hertz, _, spectra = signal.stft(speech, RATE, nperseg=1024, noverlap=768)
    for t in range(spectra.shape[1]):
        spectra[:, t] *= 0.03 + sum(
            np.exp(-(((hertz - f) / 350) ** 2)) for f in vowels[t // 12 % 4]
        )
    changed = signal.istft(spectra, nperseg=1024, noverlap=768)[1][: len(speech)]
    first, second = (FineStructure(RATE, 0.032).push(as_pcm(own))[0] for own in (speech, changed))
    assert ((first > 0) == (second > 0)).mean() > 0.85


def test_copies_of_real_speech_are_known_and_fresh_speech_is_not(corpus, trials):
    porch, rng = Condition(trials / "porch"), np.random.default_rng(2)
    room, loudspeakers = answers.door(corpus, "porch"), sorted(corpus.glob("loudspeakers/*"))
    edited, played, fresh = [], [], []
    for name, (first, *others) in porch.clips.items():
        memory, clip = stored(porch.enrolments[name], *others), others[0] / 32768
        fresh.append(copy_score(query_of(marked(first / 32768)), memory))
        edited += [
            copy_score(query_of(marked(edit(clip), 4)), memory)
            for edit in copying.edits(rng).values()
        ]
        for path in loudspeakers:
            copy = room(copying.through(clip, answers.read(path)))
            played.append(copy_score(query_of(marked(copy, 4)), memory))
    assert np.mean(np.array(edited) >= 1) >= 0.98
    assert np.mean(np.array(played) >= 1) >= 0.9
    assert max(fresh) < 1


def test_levels_are_those_of_the_speech_and_of_the_noise_whatever_the_offset():
    rng, is_speech = np.random.default_rng(0), np.arange(200) % 4 > 0
    pcm = rng.normal(-1_800, np.where(is_speech, 3_277, 32.8).repeat(160)).astype(np.int16)
    assert Voice(pcm, RATE, is_speech).levels_db() == pytest.approx((-20, -60), abs=0.6)


def test_owners_who_speak_as_they_enrolled_are_hardly_ever_far_fainter(trials):
    """A floor against slipping back: today it is 1 of 132."""
    booth, drops = Condition(trials / "booth"), []
    for name, clips in booth.clips.items():
        usual = marked(booth.enrolments[name] / 32768, 20).levels_db()[0]
        voices = [marked(clip / 32768, seconds) for clip in clips for seconds in (2, 3)]
        drops += [usual - own.levels_db()[0] for own in voices if own.is_speech.sum() > 80]
    assert np.mean(np.array(drops) > 14) < 0.01
