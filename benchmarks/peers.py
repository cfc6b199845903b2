"""The neural peers' equal error rates on the same trials, after 3 s of each clip."""

import numpy as np
import torch
from resemblyzer import VoiceEncoder, preprocess_wav

from streamver.evaluation.metrics import Detection
from streamver.models.embedder import Embedder

from .common import Peer


def run(bench):
    torch.set_num_threads(1)
    trials, encoder = bench.trials, VoiceEncoder("cpu", verbose=False)
    is_target = np.array([trial.is_target for trial in trials.trials])
    peers = {
        "Resemblyzer": lambda pcm: encoder.embed_utterance(preprocess_wav(pcm / np.float32(32768))),
        "CAM++": Embedder(bench.campplus).embed,
    }
    for name, embed in peers.items():
        scores = Peer(embed, trials).cosines(trials.trials, 3)
        bench.show(f"{name}, EER at 3 s", f"{Detection(scores, is_target).equal_error_rate():.2%}")
