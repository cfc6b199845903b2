"""The whole engine through the API, against one look by each neural peer."""

from functools import partial

import numpy as np
import soxr
import torch
from resemblyzer import VoiceEncoder, preprocess_wav

from streamver.io.audio import RATE
from streamver.models.embedder import Embedder

from .common import cpu_seconds

N_CLIPS = 40


def stream(engine, start, clips):
    """Feed every clip to its end: no early decision may save work."""
    for owner, chunks in clips:
        attempt = start(owner)
        attempt.test = engine.endless_test()
        for chunk in chunks:
            attempt.feed(chunk)
        attempt.finish()


def chunked(clips, size):
    return [(owner, np.split(pcm, range(size, len(pcm), size))) for owner, pcm in clips]


def run(bench):
    torch.set_num_threads(1)
    verifier, clips = bench.verifier, bench.clips[:N_CLIPS]
    floats = [(owner, pcm / np.float32(32768)) for owner, pcm in clips]
    studio = [(owner, soxr.resample(pcm, RATE, 48_000)) for owner, pcm in clips]
    encoder, campplus = VoiceEncoder("cpu", verbose=False), Embedder(bench.campplus)
    claimed = partial(verifier.attempt, rate=RATE)
    ours, as_floats, resampled, resemblyzer, neural = cpu_seconds(
        partial(stream, verifier.engine, claimed, chunked(clips, 320)),
        partial(stream, verifier.engine, claimed, chunked(floats, 320)),
        partial(
            stream, verifier.engine, partial(verifier.attempt, rate=48_000), chunked(studio, 960)
        ),
        lambda: [encoder.embed_utterance(preprocess_wav(own)) for _, own in floats],
        lambda: [campplus.embed(pcm) for _, pcm in clips],
    ) / (sum(len(pcm) for _, pcm in clips) / RATE / 1000)
    bench.compare("Engine against Resemblyzer", ours, resemblyzer, "ms per s")
    bench.compare("Engine against CAM++", ours, neural, "ms per s")
    bench.show("Engine, float chunks; 48 kHz chunks", f"{as_floats:.2f}; {resampled:.2f} ms per s")

    profiles = [member.profile for member in verifier.profiles.snapshot().speakers.values()]
    for n in (10, 100, 1000):
        gallery = verifier.engine.gallery({str(k): profiles[k % len(profiles)] for k in range(n)})
        start = partial(verifier.engine.attempt, gallery, rate=RATE)
        (spent,) = cpu_seconds(partial(stream, verifier.engine, start, chunked(clips[:10], 320)))
        seconds = sum(len(pcm) for _, pcm in clips[:10]) / RATE
        bench.show(f"Engine, anyone of {n}", f"{1000 * spent / seconds:.2f} ms per s")
