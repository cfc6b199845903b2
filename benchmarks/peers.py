"""The neural peers' equal error rates on the same trials, after 3 s of each clip.

And what CAM++ alone would spend, looking once a second under an early-decision rule. Its bounds
are fitted on these very trials, which flatters it.
"""

import numpy as np
import torch
from resemblyzer import VoiceEncoder, preprocess_wav

from streamver.audio import RATE, read_file
from streamver.confirm.embedder import Embedder
from streamver.evaluation.metrics import Detection
from streamver.scoring.calibration import REJECT_BELOW
from streamver.training.fitting import fit_ratio

N_CLIPS_LOOKED_AT = 60


def cosines(trials, chosen, embed, enrolled, seconds):
    clips = {trial.clip for trial in chosen}
    heard = {clip: embed(read_file(trials.clips[clip])[: seconds * RATE]) for clip in clips}
    return np.array([enrolled[trial.speakers[0]] @ heard[trial.clip] for trial in chosen])


def run(bench):
    torch.set_num_threads(1)
    trials, encoder = bench.trials, VoiceEncoder("cpu", verbose=False)
    is_target = np.array([trial.is_target for trial in trials.trials])
    peers = {
        "Resemblyzer": lambda pcm: encoder.embed_utterance(preprocess_wav(pcm / np.float32(32768))),
        "CAM++": Embedder(bench.campplus).embed,
    }
    for name, embed in peers.items():
        enrolled = {own: embed(read_file(files[0])) for own, files in trials.enrolments.items()}
        scores = cosines(trials, trials.trials, embed, enrolled, 3)
        bench.show(f"{name}, EER at 3 s", f"{Detection(scores, is_target).equal_error_rate():.1%}")

    some = set(list(trials.clips)[:N_CLIPS_LOOKED_AT])
    chosen = [trial for trial in trials.trials if trial.clip in some]
    is_target = np.array([trial.is_target for trial in chosen])
    looks = np.array([cosines(trials, chosen, embed, enrolled, n) for n in range(1, 7)]).T
    fits = np.array([fit_ratio(own[:, None], is_target) for own in looks.T])
    evidence = looks * fits[:, 0] + fits[:, 1]
    decided = (evidence >= np.quantile(evidence.max(1)[~is_target], 0.99)) | (
        evidence <= REJECT_BELOW
    )
    n_looks = np.where(decided.any(1), decided.argmax(1) + 1, 6)
    embedded = n_looks * (n_looks + 1) / 2
    mean = (embedded[is_target].mean() + embedded[~is_target].mean()) / 2
    bench.show("CAM++ alone, audio embedded per attempt", f"{mean:.2f} s")
