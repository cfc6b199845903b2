"""Both stages together against CAM++ alone, over as many owners' as strangers' attempts.

CAM++ alone looks once a second and stops at the first look outside its bounds. Those are fitted on
these very trials, which flatters it: streamver has one bound for every door.
"""

import numpy as np

from streamver import Settings, Verifier
from streamver.io.audio import RATE, read_file
from streamver.models.embedder import Embedder
from streamver.settings import ConfirmSettings
from streamver.training.fitting import fit_logistic

from .common import Peer, cpu_seconds

N_CLIPS = 80
N_LOOKS = 6
REJECT_BELOW = -3.0


def looks_needed(peer, trials):
    is_target = np.array([trial.is_target for trial in trials])
    cosines = np.array([peer.cosines(trials, 1 + n) for n in range(N_LOOKS)]).T
    slopes, biases = np.transpose([fit_logistic(own[:, None], is_target) for own in cosines.T])
    evidence = cosines * slopes + biases
    accept_above = np.quantile(evidence.max(1)[~is_target], 0.99)
    decided = (evidence >= accept_above) | (evidence <= REJECT_BELOW)
    counts = np.where(decided.any(1), 1 + decided.argmax(1), N_LOOKS)
    return dict(zip(trials, counts, strict=True))


def run(bench):
    clips = {name: read_file(path) for name, path in list(bench.trials.clips.items())[:N_CLIPS]}
    trials = [trial for trial in bench.trials.trials if trial.clip in clips]
    peer = Peer(Embedder(bench.campplus).embed, bench.trials)
    n_looks = looks_needed(peer, trials)
    owners = [trial for trial in trials if trial.is_target]
    strangers = [trial for trial in trials if not trial.is_target]
    drawn = np.random.default_rng(0).choice(len(strangers), len(owners), replace=False)
    attempts = owners + [strangers[n] for n in drawn]
    settings = Settings(confirm=ConfirmSettings(model=bench.campplus))
    verifier = Verifier(bench.verifier.store.root, settings=settings)
    verifier.profiles.snapshot()  # so that no attempt pays for an enrolment

    def together():
        for trial in attempts:
            attempt, pcm = verifier.attempt(trial.speakers[0], RATE), clips[trial.clip]
            chunks = (pcm[start : start + 320] for start in range(0, len(pcm), 320))
            if not any(attempt.feed(chunk).decision for chunk in chunks):
                attempt.finish()

    def alone():
        for trial in attempts:
            for n in range(n_looks[trial]):
                peer.embed(clips[trial.clip][: (1 + n) * RATE])

    spent = cpu_seconds(together, alone, rounds=2) * 1000 / len(attempts)
    bench.compare("Both stages against CAM++ alone", *spent, "ms per attempt")
