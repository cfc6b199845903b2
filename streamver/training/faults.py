"""What a device or a sender can do to audio after the microphone, as random families.

Each public function draws one fault's settings, which then hold for everyone at that door.
"""

from collections.abc import Callable
from typing import cast

import av
import numpy as np
import soxr
from scipy import ndimage, signal

from ..dsp.arrays import Floats

Fault = Callable[[Floats, np.random.Generator], Floats]

_CODECS = (  # FFmpeg's name, the sample rate, and bits per second
    ("pcm_mulaw", 8_000, 64_000),
    ("libopus", 8_000, 12_000),
    ("g722", 16_000, 64_000),
    ("libopus", 16_000, 8_000),
    ("libmp3lame", 16_000, 16_000),
)
_FRAME = 512  # samples, for the faults that work on spectra
_TINY = 1e-9


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """A number whose logarithm is uniform."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def speech_codec(rate: int, rng: np.random.Generator) -> Fault:
    """A real codec of intercoms and cameras."""
    name, coded_rate, bit_rate = _CODECS[int(rng.integers(len(_CODECS)))]
    peak = log_uniform(rng, 0.05, 0.9)

    def apply(audio: Floats, _: np.random.Generator) -> Floats:
        scaled = soxr.resample(audio * (peak / _peak(audio)), rate, coded_rate).astype(np.float32)
        return _through_codec(scaled, name, coded_rate, bit_rate, rate)

    return apply


def transform_codec(rate: int, rng: np.random.Generator) -> Fault:
    """A starved perceptual codec: coarse spectra with holes, and noise or nothing for treble."""
    coarseness, width = rng.uniform(0.7, 3), int(rng.integers(6, 40))
    top, fill = int(_FRAME * rng.uniform(0.15, 0.5)), rng.choice([0, 0.7])

    def apply(audio: Floats, rng: np.random.Generator) -> Floats:
        def quantise(heights: Floats) -> Floats:
            envelope = ndimage.uniform_filter1d(heights, width) + _TINY
            coded: Floats = np.rint(heights / (coarseness * envelope)) * coarseness * envelope
            coded[:, top:] = fill * envelope[:, top:] * rng.normal(size=coded[:, top:].shape)
            return coded

        return _reshape_spectra(audio, quantise)

    return apply


def quantisation(rate: int, rng: np.random.Generator) -> Fault:
    """Too few bits, spaced evenly or by a power law."""
    levels, power = log_uniform(rng, 6, 100), rng.choice([1, 1, 0.5])

    def apply(audio: Floats, _: np.random.Generator) -> Floats:
        steps = np.rint(np.abs(audio / _peak(audio)) ** power * levels)
        coarse: Floats = np.sign(audio) * steps ** (1 / power)
        return coarse

    return apply


def distortion(rate: int, rng: np.random.Generator) -> Fault:
    """Hard or soft clipping, perhaps one-sided, or an amplifier that drops small signals."""
    limit, skew = log_uniform(rng, 0.6, 4), log_uniform(rng, 0.3, 3)
    is_hard, dead_zone = rng.random() < 0.5, rng.choice([0, 0, rng.uniform(0.05, 0.4)])

    def apply(audio: Floats, _: np.random.Generator) -> Floats:
        audio = audio / (audio.std() + _TINY)
        audio -= audio.clip(-dead_zone, dead_zone)
        limits = np.where(audio > 0, limit, limit * skew)
        bent: Floats = audio.clip(-limits, limits) if is_hard else limits * np.tanh(audio / limits)
        return bent

    return apply


def gain_control(rate: int, rng: np.random.Generator) -> Fault:
    """A compressor that pumps the noise up, or a gate that shuts between syllables."""
    memory = np.exp(-1 / (rate * log_uniform(rng, 0.005, 0.5)))
    is_gate, strength, knee = rng.random() < 0.3, rng.uniform(0.5, 1), log_uniform(rng, 0.002, 0.2)

    def apply(audio: Floats, _: np.random.Generator) -> Floats:
        power = signal.lfilter([1 - memory], [1, -memory], audio**2 / (audio.var() + _TINY), zi=[1])
        gain = power[0] / (power[0] + knee) if is_gate else (power[0] + knee) ** -0.5
        controlled: Floats = audio * gain**strength
        return controlled

    return apply


def noise_suppression(rate: int, rng: np.random.Generator) -> Fault:
    """Spectral subtraction, with its musical noise and its loss of weak sounds."""
    percentile, excess = rng.uniform(15, 50), rng.uniform(1, 3)
    floor, n_smoothed = log_uniform(rng, 0.02, 0.3), int(rng.integers(1, 4))

    def subtract(heights: Floats) -> Floats:
        noise = excess * np.percentile(heights, percentile, axis=0)
        smooth = ndimage.uniform_filter1d(heights, n_smoothed, axis=0) + _TINY
        kept: Floats = heights * np.maximum(1 - noise / smooth, floor)
        return kept

    return lambda audio, _: _reshape_spectra(audio, subtract)


def interference(rate: int, rng: np.random.Generator) -> Fault:
    """Mains hum, a radio's buzz or a converter's whine: the harmonics of one frequency."""
    pitch = rng.choice([50, 60, 100, 120, log_uniform(rng, 20, 400), log_uniform(rng, 400, 4000)])
    harmonics = np.arange(1, max(2, int(rate / 2 / pitch)))
    heights = harmonics ** -rng.uniform(0, 1.5) * rng.lognormal(0, 0.7, len(harmonics))
    spectrum = np.zeros(rate // 2 + 1, complex)
    bins = (harmonics * round(pitch)).clip(max=rate // 2)
    spectrum[bins] = heights * np.exp(1j * rng.choice([0, 7]) * rng.random(len(harmonics)))
    second = np.fft.irfft(spectrum).astype(np.float32)
    second *= 10 ** (-rng.uniform(3, 25) / 20) / second.std()
    return lambda audio, rng: audio + audio.std() * looped(second, len(audio), rng)


def lost_blocks(rate: int, rng: np.random.Generator) -> Fault:
    """Blocks that are zeroed, skipped, repeated or turned to clicks, at random or in a rhythm."""
    size, share = int(log_uniform(rng, 1, 0.04 * rate)), log_uniform(rng, 0.02, 0.25)
    is_regular, damage = rng.random() < 0.5, int(rng.integers(4))

    def apply(audio: Floats, rng: np.random.Generator) -> Floats:
        blocks = _blocks(audio, size)
        hit = rng.random(len(blocks)) < share
        if is_regular:
            hit = np.arange(1, len(blocks) + 1) % round(1 / share) == 0
        if damage == 0:
            return blocks[~hit].ravel()
        stand_ins = 0 * blocks, np.roll(blocks, 1, axis=0), -blocks
        return np.where(hit[:, None], stand_ins[damage - 1], blocks).ravel()

    return apply


def misplaced_samples(rate: int, rng: np.random.Generator) -> Fault:
    """Every few samples are reordered, repeated or scaled alike, which mirrors the spectrum."""
    size = int(rng.choice([2, 2, 3, 4, 4, 6, 8]))
    reach = min(size, 4)
    order = np.arange(size)
    gains = np.ones(size, np.float32)
    if rng.random() < 0.2:
        gains[0] = rng.uniform(-0.5, 0.5)
    else:
        while (order == np.arange(size)).all():
            order[:reach] = rng.integers(reach, size=reach)
    return lambda audio, _: (_blocks(audio, size)[:, order] * gains).ravel()


def aliasing(rate: int, rng: np.random.Generator) -> Fault:
    """Resampling to a lower rate and back without a filter."""
    stride, is_held = rng.uniform(1.05, 3.2), rng.random() < 0.6

    def apply(audio: Floats, _: np.random.Generator) -> Floats:
        kept = audio[np.arange(0, len(audio) - 1, stride).astype(int)]
        places = np.arange(len(audio)) / stride
        rough: Floats = np.interp(places // 1 if is_held else places, np.arange(len(kept)), kept)
        return rough

    return apply


def housing(rate: int, rng: np.random.Generator) -> Fault:
    """A cavity's few sharp resonances, or a tube's row of them."""
    response = signal.unit_impulse(rate // 16)
    if rng.random() < 0.4:
        delay, feedback = int(rate * log_uniform(rng, 3e-4, 8e-3)), rng.uniform(0.5, 0.9)
        response[::delay] = (rng.choice([-1, 1]) * feedback) ** np.arange(len(response[::delay]))
    else:
        for _ in range(rng.integers(1, 5)):
            peak = signal.iirpeak(log_uniform(rng, 0.02, 0.35), log_uniform(rng, 2, 25), fs=1)
            response += log_uniform(rng, 2, 12) * signal.lfilter(*peak, response)
    taps = response.astype(np.float32)
    return lambda audio, _: signal.oaconvolve(audio, taps)[: len(audio)]


def narrow_band(rate: int, rng: np.random.Generator) -> Fault:
    """A steep band-pass, as of an intercom or a covered microphone."""
    band = log_uniform(rng, 100, 700), min(log_uniform(rng, 2_000, 5_000), 0.45 * rate)
    sections = signal.butter(rng.integers(3, 10), band, "band", fs=rate, output="sos")
    return lambda audio, _: signal.sosfilt(sections, audio)


def wrong_rate(rate: int, rng: np.random.Generator) -> Fault:
    """Samples taken at one rate and declared as another. It changes who seems to speak."""
    speed = log_uniform(rng, 1.08, 1.6) ** rng.choice([-1, 1])
    return lambda audio, _: soxr.resample(audio, speed, 1)


# These leave a voice its pitch and formants, so a network may learn to see through them.
VOICE_PRESERVING = (
    speech_codec,
    transform_codec,
    quantisation,
    distortion,
    gain_control,
    noise_suppression,
    interference,
    lost_blocks,
    misplaced_samples,
    aliasing,
    housing,
    narrow_band,
)


def looped(sound: Floats, n_samples: int, rng: np.random.Generator) -> Floats:
    """`n_samples` of `sound`, played round and round from a random start."""
    return np.resize(np.roll(sound, rng.integers(len(sound))), n_samples)


def _peak(audio: Floats) -> float:
    return float(np.abs(audio).max()) + _TINY


def _blocks(audio: Floats, size: int) -> Floats:
    return np.pad(audio, (0, -len(audio) % size)).reshape(-1, size)


def _reshape_spectra(audio: Floats, change: Callable[[Floats], Floats]) -> Floats:
    """Replace the short-time magnitudes (n_frames, n_bins), and keep the phases."""
    hop = _FRAME // 2
    window = np.sqrt(signal.get_window("hann", _FRAME)).astype(np.float32)
    halves = _blocks(np.pad(audio, hop), hop)
    spectra = np.fft.rfft(np.hstack([halves[:-1], halves[1:]]) * window)
    heights = np.abs(spectra)
    frames = np.fft.irfft(spectra * (change(heights) / (heights + _TINY))) * window
    joined: Floats = (frames[:-1, hop:] + frames[1:, :hop]).ravel()[: len(audio)]
    return joined


def _through_codec(audio: Floats, name: str, rate: int, bit_rate: int, out_rate: int) -> Floats:
    encoder = cast("av.AudioCodecContext", av.CodecContext.create(name, "w"))
    decoder = cast(
        "av.AudioCodecContext", av.CodecContext.create(encoder.codec.canonical_name, "r")
    )
    for coder in (encoder, decoder):
        coder.sample_rate, coder.layout, coder.bit_rate = rate, "mono", bit_rate
    encoder.format = next(iter(encoder.codec.audio_formats or ()))
    frame = av.AudioFrame.from_ndarray(np.asarray(audio[None], np.float32), "flt", "mono")
    frame.sample_rate = rate
    packets, restore = (
        encoder.encode(frame) + encoder.encode(None),
        av.AudioResampler("flt", "mono", out_rate),
    )
    frames = [own for packet in packets for own in decoder.decode(packet)]
    return np.concatenate(
        [part.to_ndarray()[0] for own in frames for part in restore.resample(own)]
    )
