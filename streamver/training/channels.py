"""Simulated channels: the room, microphone, noise and faults that everyone at a door shares."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import fft, signal

from ..dsp.arrays import Floats
from .faults import VOICE_PRESERVING, Fault, log_uniform, looped

_TALKER_RMS = 0.05
_RESPONSE_SECONDS = 0.75
_NOISE_SECONDS = 5
_TALK_SHARE = 0.12  # of faults that are a voice in the background
_SECOND_FAULT_SHARE = 0.3  # of faulty channels
_DRY_SHARE = 0.3  # of faulty channels: a close microphone in a quiet room hides nothing of a fault


@dataclass(frozen=True)
class Channel:
    """What lies between a talker's mouth and the recorded samples."""

    response: Floats  # room and microphone together
    noise: Floats  # as recorded, next to a talker of average loudness
    gain: float
    faults: tuple[Fault, ...] = ()

    def record(self, speech: Floats, rng: np.random.Generator) -> Floats:
        """Return `speech` as this channel would deliver it. A fault may change its length."""
        heard = signal.oaconvolve(speech, self.response)[: len(speech)]
        heard *= _TALKER_RMS * _amplitude(rng.uniform(-5, 5)) / (heard.std() + 1e-9)
        heard += looped(self.noise, len(heard), rng)
        level = heard.std()
        for fault in self.faults:
            heard = fault(heard, rng).astype(np.float32)
            heard *= level / (heard.std() + 1e-9)
        recorded: Floats = np.clip(heard * self.gain, -1, 1)
        return recorded


@dataclass(frozen=True)
class ChannelFactory:
    """Draws channels from a wide range. Recorded rooms, noises and voices widen it further."""

    rate: int
    rooms: Sequence[Floats] = ()
    noises: Sequence[Floats] = ()
    voices: Sequence[Floats] = ()  # who may talk in the background

    def draw(self, rng: np.random.Generator, fault_share: float) -> Channel:
        """Return a random channel, from a quiet booth to a noisy hall with a broken sender."""
        n_faults = 0
        if rng.random() < fault_share:
            n_faults = 1 + int(rng.random() < _SECOND_FAULT_SHARE)
        is_dry = n_faults > 0 and rng.random() < _DRY_SHARE
        microphone = self._microphone(rng)
        response = microphone if is_dry else signal.fftconvolve(self._room(rng), microphone)
        noise = signal.oaconvolve(self._noise(rng), microphone, mode="same")
        snr_db = rng.uniform(25, 45) if is_dry else rng.uniform(9, 36)
        noise *= _TALKER_RMS * _amplitude(-snr_db) / noise.std()
        gain = _amplitude(rng.uniform(-14, 4))
        faults = tuple(self._fault(response, rng) for _ in range(n_faults))
        return Channel(response.astype(np.float32), noise.astype(np.float32), gain, faults)

    def _fault(self, response: Floats, rng: np.random.Generator) -> Fault:
        if self.voices and rng.random() < _TALK_SHARE:
            return self._talk(response, rng)
        return VOICE_PRESERVING[int(rng.integers(len(VOICE_PRESERVING)))](self.rate, rng)

    def _talk(self, response: Floats, rng: np.random.Generator) -> Fault:
        """One voice behind everyone who speaks, as from a television."""
        voice = self.voices[int(rng.integers(len(self.voices)))]
        talk = signal.oaconvolve(voice, response.astype(np.float32))[: len(voice)]
        talk *= _amplitude(-rng.uniform(7, 20)) / (talk.std() + 1e-9)
        return lambda audio, rng: audio + audio.std() * looped(talk, len(audio), rng)

    def _room(self, rng: np.random.Generator) -> Floats:
        if self.rooms and rng.random() < 0.5:
            room = self.rooms[int(rng.integers(len(self.rooms)))]
            # Stretching a response gives the same room at another size.
            room = signal.resample_poly(room[np.abs(room).argmax() :], rng.integers(15, 27), 20)
        else:
            room = self._synthetic_echo(rng)
        echo: Floats = room[: int(_RESPONSE_SECONDS * self.rate)].copy()
        echo[: self.rate // 500] = 0
        echo *= _amplitude(-rng.uniform(-1, 18)) / (np.linalg.norm(echo) + 1e-9)
        echo[0] = 1
        return echo

    def _synthetic_echo(self, rng: np.random.Generator) -> Floats:
        """Coloured noise whose treble dies away sooner than its bass, plus early reflections."""
        seconds = np.arange(int(_RESPONSE_SECONDS * self.rate)) / self.rate
        bass_rt60 = log_uniform(rng, 0.2, 2.0)
        noise = self._coloured(len(seconds), rng, slope_db=rng.uniform(-3, 1))
        bass = signal.sosfilt(signal.butter(1, 1500, fs=self.rate, output="sos"), noise)
        echo: Floats = bass * _amplitude(-60 * seconds / bass_rt60)
        echo += (noise - bass) * _amplitude(-60 * seconds / (bass_rt60 * rng.uniform(0.4, 1)))
        echo /= np.linalg.norm(echo)
        echo[rng.integers(self.rate // 30, size=6)] += rng.normal(0, rng.uniform(0, 0.3), 6)
        return echo

    def _microphone(self, rng: np.random.Generator) -> Floats:
        """The impulse response of a band-pass with a tilt and a few resonances."""
        nyquist = self.rate / 2
        band = log_uniform(rng, 50, 400), rng.uniform(0.5, 0.99) * nyquist
        sections = signal.butter(rng.integers(1, 4), band, "band", fs=self.rate, output="sos")
        colour = fft.irfft(self._shape(129, rng, rng.uniform(-1.5, 1.5), rng.uniform(0, 4)))
        response: Floats = signal.sosfilt(sections, np.pad(np.roll(colour, 64)[:128], (0, 384)))
        return response

    def _noise(self, rng: np.random.Generator) -> Floats:
        n_samples = _NOISE_SECONDS * self.rate
        noise = self._coloured(n_samples, rng, slope_db=rng.uniform(-8, 1))
        if rng.random() < 0.3:  # rotors, engines and traffic pulse
            phase = np.arange(n_samples) * (2 * np.pi * np.exp(rng.uniform(-2, 3)) / self.rate)
            noise *= 1 + rng.uniform(0.2, 0.8) * np.sin(phase)
        if self.noises and rng.random() < 0.4:
            event = self.noises[int(rng.integers(len(self.noises)))]
            event = looped(event, n_samples, rng)
            noise = noise * _amplitude(rng.uniform(-20, 0)) + event / (event.std() + 1e-9)
        return noise

    def _coloured(self, n_samples: int, rng: np.random.Generator, slope_db: float) -> Floats:
        spectrum = fft.rfft(rng.standard_normal(n_samples, np.float32))
        spectrum *= self._shape(len(spectrum), rng, slope_db, ripple_db=4)
        noise: Floats = fft.irfft(spectrum, n_samples)
        noise /= noise.std()
        return noise

    def _shape(
        self, n_bins: int, rng: np.random.Generator, slope_db: float, ripple_db: float
    ) -> Floats:
        """A magnitude response with `slope_db` per octave and random bumps of `ripple_db`."""
        octaves = np.log2(np.linspace(0, self.rate / 2, n_bins, dtype=np.float32) + 150)
        knots = np.linspace(octaves[0], octaves[-1], rng.integers(5, 16))
        bumps = np.interp(octaves, knots, rng.normal(0, ripple_db, len(knots)))
        shape: Floats = _amplitude(slope_db * (octaves - 10) + bumps).astype(np.float32)
        return shape


def _amplitude(decibels: Any) -> Any:
    return 10 ** (decibels / 20)
