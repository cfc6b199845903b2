"""Ways of copying a recording. All take and give floats at RATE."""

import io

import numpy as np
import soundfile
import soxr
from scipy import signal

from streamver.io.audio import RATE


def at_speed(samples, speed):
    return soxr.resample(samples, RATE * speed, RATE)


def high_passed(samples, hertz):
    return signal.sosfilt(signal.butter(4, hertz, "high", fs=RATE, output="sos"), samples)


def through_opus(samples):
    """At about 16 kbit/s."""
    file = io.BytesIO()
    soundfile.write(file, samples, RATE, "OPUS", format="OGG", compression_level=0.96)
    return soundfile.read(io.BytesIO(file.getvalue()), dtype="float32")[0]


def with_noise(samples, snr_db, rng):
    return samples + rng.normal(0, samples.std() * 10 ** (-snr_db / 20), len(samples))


def with_echo(samples, seconds, gain):
    delay = round(seconds * RATE)
    return samples + gain * np.r_[np.zeros(delay), samples[:-delay]]


def spliced(samples, rng, seconds=0.3):
    size = round(seconds * RATE)
    return rng.permutation(samples[: len(samples) // size * size].reshape(-1, size)).ravel()


def through(samples, response):
    heard = signal.fftconvolve(samples, response[np.abs(response).argmax() :][:RATE])[
        : len(samples)
    ]
    return heard * samples.std() / heard.std()


def edits(rng):
    """By name, a function that makes one such copy, each time a little differently."""
    return {
        "0.5 to 3% faster or slower": lambda own: at_speed(
            own, 1 + rng.choice([-1, 1]) * rng.uniform(0.005, 0.03)
        ),
        "high-passed at 300 to 800 Hz": lambda own: high_passed(own, rng.uniform(300, 800)),
        "through Opus": through_opus,
        "with noise at 10 to 25 dB": lambda own: with_noise(own, rng.uniform(10, 25), rng),
        "with an echo": lambda own: with_echo(own, rng.uniform(0.02, 0.2), rng.uniform(0.3, 0.7)),
        "spliced from 0.3 s pieces": lambda own: spliced(own, rng),
    }
