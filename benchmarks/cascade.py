"""A door with both stages and its guards against CAM++ alone.

There are as many owners' as strangers' attempts. CAM++ alone looks once a second and stops at the
first look outside its bounds. Those are fitted on these very trials, which flatters it: streamver
has one bound for every door.
"""

from functools import partial

import numpy as np
from streamver.daemons.door.packets import Packet

from streamver import Settings, Verifier
from streamver.dsp.pcm import as_pcm
from streamver.evaluation.trials import read_trials
from streamver.io.audio import RATE, read_file
from streamver.models.embedder import Embedder
from streamver.settings import ConfirmSettings, DecisionSettings
from streamver.training.fitting import fit_logistic
from tests.daemons.door.rig import Building

from .common import Peer, cpu_seconds

CONDITIONS = "books", "porch", "lobby", "mismatch", "booth", "phones"
N_CLIPS = 30
N_LOOKS = 6
REJECT_BELOW = -3.0


def looks_needed(peer, trials, rate):
    is_target = np.array([trial.is_target for trial in trials])
    cosines = np.array([peer.cosines(trials, 1 + n) for n in range(N_LOOKS)]).T
    slopes, biases = np.transpose([fit_logistic(own[:, None], is_target) for own in cosines.T])
    evidence = cosines * slopes + biases
    accept_above = np.quantile(evidence.max(1)[~is_target], 1 - rate)
    decided = (evidence >= accept_above) | (evidence <= REJECT_BELOW)
    counts = np.where(decided.any(1), 1 + decided.argmax(1), N_LOOKS)
    return dict(zip(trials, counts, strict=True))


def stream(building, name, pcm):
    """One attempt at a door with all its guards, in 100 ms packets. `pcm` may take the words."""
    door, outlet = building.front, building.outlet
    outlet.now, n_before = outlet.now + 1e6, len(outlet.decisions)  # so that no failure lingers
    door.claim(name.encode(), outlet.now)
    pcm = pcm(outlet.prompts[-1].words) if callable(pcm) else pcm
    for start in range(0, len(pcm), 1_600):
        door.audio(
            Packet(
                start, RATE, pcm[start : start + 1_600].tobytes(), end=start + 1_600 >= len(pcm)
            ),
            outlet.now,
        )
        while outlet.rescorings:
            outlet.finish_rescoring()
        if len(outlet.decisions) > n_before:
            return door.tick(outlet.now)
    return None


def compare(bench, condition, settings):
    """CPU seconds for both, and the number of attempts."""
    every = read_trials(bench.trials_folder.parent / condition)
    clips = {name: read_file(path) for name, path in list(every.clips.items())[:N_CLIPS]}
    trials = [trial for trial in every.trials if trial.clip in clips]
    peer = Peer(Embedder(bench.campplus).embed, every)
    n_looks = looks_needed(peer, trials, settings.decision.false_accept_rate)
    owners = [trial for trial in trials if trial.is_target]
    strangers = [trial for trial in trials if not trial.is_target]
    drawn = np.random.default_rng(0).choice(len(strangers), len(owners), replace=False)
    attempts = [strangers[n] for n in drawn] + owners
    verifier = Verifier(
        bench.scratch / f"{condition}-{settings.decision.false_accept_rate}", settings=settings
    )
    for name in {trial.speakers[0] for trial in attempts}:
        verifier.enrol_recordings(name, [read_file(every.enrolments[name][0])])
    fresh = [Building(verifier) for _ in range(4)]  # in which no clip has been heard

    def together():
        for some in attempts[: len(drawn)], owners:
            building = fresh.pop()
            for trial in some:
                stream(building, trial.speakers[0], clips[trial.clip])

    def alone():
        for trial in attempts:
            for n in range(n_looks[trial]):
                peer.embed(clips[trial.clip][: (1 + n) * RATE])

    return *cpu_seconds(together, alone, rounds=2), len(attempts)


def run(bench):
    confirm = ConfirmSettings(model=bench.campplus)
    for rate in 0.01, 0.001:
        settings = Settings(confirm=confirm, decision=DecisionSettings(false_accept_rate=rate))
        *spent, n_attempts = np.sum([compare(bench, own, settings) for own in CONDITIONS], axis=0)
        name = f"Both stages at {rate}, against CAM++ alone"
        bench.compare(name, *np.array(spent) * 1000 / n_attempts, "ms per attempt")

    speakers, embed = bench.answerers, Embedder(bench.campplus).embed
    verifier, said = Verifier(bench.verifier.store.root, settings=settings), []
    fresh = [Building(verifier, challenge=True) for _ in range(2)]

    def answer(speaker, words):
        said.append(as_pcm(speaker.answer(words)))
        return said[-1]

    def challenged():
        building = fresh.pop()
        said.clear()
        for speaker, other in zip(speakers, speakers[::-1], strict=True):
            for name in speaker.name, other.name:
                stream(building, name, partial(answer, speaker))

    spent = (
        cpu_seconds(challenged, lambda: [embed(own) for own in said], rounds=2) * 1000 / len(said)
    )
    bench.compare("With a challenge, against one look at the answer", *spent, "ms per attempt")
