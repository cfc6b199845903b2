"""Each stage against an independent reference."""

import kaldi_native_fbank
import numpy as np
import pytest
from scipy import fft, linalg, ndimage, signal, stats

from streamver import AudioError
from streamver.dsp.cepstra import cepstral_transform
from streamver.dsp.channel import PRIOR_FRAMES, WARP_FRAMES, Gaussianiser, RunningMean
from streamver.dsp.deltas import Deltas
from streamver.dsp.filterbank import FilterBank, band_edges
from streamver.dsp.pcm import as_pcm
from streamver.dsp.speech import _percentile
from streamver.dsp.voicing import Voicing
from streamver.settings import FrontEndSettings

from ..voices import OWNER, RATE, hiss, visit

TELEPHONE = FrontEndSettings(
    rate=8000,
    frame_ms=20,
    low_hz=300,
    high_hz=3300,
    bands=22,
    bands_per_filter=1,
    require_voicing=False,
    coefficients=12,
)
RNG = np.random.default_rng(0)


@pytest.mark.parametrize("settings", [FrontEndSettings(bands_per_filter=1), TELEPHONE])
def test_mfccs_agree_with_kaldi(settings):
    pcm = (visit(OWNER, seconds=2) + hiss(2))[:: RATE // settings.rate].copy()
    ours = cepstral_transform(settings)(FilterBank(settings).push(pcm)[1])

    options = kaldi_native_fbank.MfccOptions()
    frame, mel = options.frame_opts, options.mel_opts
    frame.samp_freq, frame.frame_length_ms = settings.rate, settings.frame_ms
    frame.dither, frame.preemph_coeff, frame.remove_dc_offset = 0, 0, False
    frame.window_type = "hamming"
    mel.num_bins, mel.low_freq, mel.high_freq = settings.bands, settings.low_hz, settings.high_hz
    options.num_ceps, options.use_energy, options.cepstral_lifter = settings.coefficients, False, 0
    kaldi = kaldi_native_fbank.OnlineMfcc(options)
    silence = np.zeros(settings.rate * (settings.frame_ms - 10) // 1000)
    kaldi.accept_waveform(
        settings.rate, signal.lfilter([1, -0.98], 1, np.r_[silence, pcm]).tolist()
    )
    theirs = [kaldi.get_frame(n) for n in range(kaldi.num_frames_ready)]

    np.testing.assert_allclose(ours, theirs, atol=0.01)


def test_plp_is_the_cepstrum_of_the_all_pole_fit():
    settings = FrontEndSettings(cepstrum="plp", bands=24, bands_per_filter=1, coefficients=13)
    powers = FilterBank(settings).push(visit(OWNER, seconds=1) + hiss(1))[1]
    ours = cepstral_transform(settings)(powers)

    omega = 2 * np.pi * band_edges(settings)[1:-1]
    loudness = omega**4 * (omega**2 + 56.8e6) / ((omega**2 + 6.3e6) ** 2 * (omega**2 + 0.38e9))
    for bands, cepstrum in zip(powers[::9], ours[::9], strict=True):
        spectrum = (bands * loudness) ** (1 / 3)
        lags = [
            np.mean(spectrum * np.cos(np.pi * k * (np.arange(24) + 0.5) / 24)) for k in range(13)
        ]
        predictor = linalg.solve_toeplitz(lags[:-1], lags[1:])
        error = lags[0] - predictor @ lags[1:]
        log_spectrum = np.log(error / np.abs(np.fft.rfft(np.r_[1, -predictor], 4096)) ** 2)
        np.testing.assert_allclose(cepstrum, np.fft.irfft(log_spectrum)[:13], atol=0.005)


def test_neighbouring_bands_are_summed_before_the_logarithm():
    powers = RNG.uniform(1, 9, (5, 80)).astype("f4")
    expected = fft.dct(np.log(powers[:, ::2] + powers[:, 1::2]), norm="ortho")[:, :20]
    np.testing.assert_allclose(cepstral_transform(FrontEndSettings())(powers), expected, atol=1e-4)


def test_log_energy_takes_the_place_of_the_zeroth_coefficient():
    powers = np.full((3, 80), 2, np.float32)
    cepstra = cepstral_transform(FrontEndSettings(log_energy=True))(powers)
    np.testing.assert_allclose(cepstra[:, 0], np.log(160), rtol=1e-5)


def test_running_mean_starts_from_the_background():
    frames, prior = RNG.normal(3, 1, (500, 4)).astype("f4"), np.ones(4, "f4")
    means = (PRIOR_FRAMES * prior + frames.cumsum(0)) / (PRIOR_FRAMES + np.arange(1, 501)[:, None])
    np.testing.assert_allclose(RunningMean(prior).push(frames), frames - means, atol=1e-4)


def test_gaussianisation_maps_ranks_to_normal_quantiles():
    frames = RNG.exponential(5, (700, 2)).astype("f4")
    warped = Gaussianiser(np.zeros(2, "f4"), np.ones(2, "f4")).push(frames)
    for t in range(WARP_FRAMES, 700, 37):
        rank = stats.rankdata(frames[t + 1 - WARP_FRAMES : t + 1], axis=0)[-1]
        np.testing.assert_allclose(warped[t], stats.norm.ppf((rank - 0.5) / WARP_FRAMES), atol=1e-5)


@pytest.mark.parametrize(
    ("points", "taps", "delay"), [(2, [-1, 1, 0], 0), (5, [-0.125, -0.25, 0, 0.25, 0.125], 2)]
)
@pytest.mark.parametrize("order", [0, 1, 2])
def test_deltas_follow_the_thesis(order, points, taps, delay):
    frames = RNG.normal(size=(60, 3)).astype("f4")
    columns = [np.r_[frames[[0] * 8], frames]]
    for _ in range(order):
        columns.append(ndimage.correlate1d(columns[-1], taps, axis=0))
    expected = 2 * np.hstack(columns)[8 : 68 - order * delay]
    deltas = Deltas(order, points, np.full(3 * order + 3, 2, "f4"))
    pushed = np.concatenate([deltas.push(part) for part in np.split(frames, [1, 2, 30])])
    np.testing.assert_allclose(pushed, expected, atol=1e-5)


@pytest.mark.parametrize("fraction", [0.02, 0.75])
def test_running_percentile_is_within_a_bin_of_numpys(fraction):
    decibels = RNG.uniform(20, 90, 3000)
    histogram = np.bincount(decibels.astype(int), minlength=160).astype(np.int32)
    assert _percentile(histogram, fraction) == pytest.approx(np.quantile(decibels, fraction), abs=1)


@pytest.mark.parametrize("pitch", [90, 140, 250])
def test_a_buzz_is_voiced_and_hiss_is_not(pitch):
    def voiced(pcm):
        return Voicing(FrontEndSettings()).push(FilterBank(FrontEndSettings()).push(pcm)[0])

    buzz = as_pcm(0.3 * signal.sawtooth(2 * np.pi * pitch * np.arange(RATE // 4) / RATE))
    assert voiced(buzz + hiss(0.25))[10:].all()
    assert not voiced(hiss(5, 3000)).any()


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        (np.array([0.1, np.nan]), "finite"),
        (np.array([0.0, 20000.0]), r"\[-1, 1\]"),
        (np.zeros(9, np.int32), "int32"),
        (np.zeros((2, 16000)), "n_channels"),
        (b"bytes", "n_samples"),
    ],
)
def test_samples_that_would_be_misread_are_refused(samples, cause):
    with pytest.raises(AudioError, match=cause):
        as_pcm(samples)
