"""What intruders try with the trials' speech, for the tests and the benchmarks alike."""

from collections import defaultdict

import numpy as np

from streamver import Settings, Verifier
from streamver.evaluation.trials import read_trials
from streamver.io.audio import RATE, read_file

from .daemons.door.rig import Building


class Condition:
    """One folder of trials, by speaker."""

    def __init__(self, folder):
        trials, self.clips = read_trials(folder), defaultdict(list)
        self.enrolments = {name: read_file(own[0]) for name, own in trials.enrolments.items()}
        self.site = [read_file(file) for file in trials.site]
        for trial in trials.trials:
            if trial.is_target:
                self.clips[trial.owner].append(read_file(trials.clips[trial.clip]))

    def verifier(self, store, names, confirm=None, door="front"):
        """With `names` enrolled through the door."""
        verifier = Verifier(store, settings=Settings(confirm=confirm))
        for name in names:
            verifier.enrol_recordings(name, [self.enrolments[name]], door=door)
        return verifier

    def all_said_by(self, name):
        """Their clips, and their enrolment in stretches of a clip's length."""
        own = self.enrolments[name]
        starts = range(0, len(own) - 6 * RATE + 1, 3 * RATE)
        return [*self.clips[name], *(own[at : at + 6 * RATE] for at in starts)]


def day_of_trying(verifier, clips, rng):
    """Try each clip under each name and none, at two doors; return the building, and success."""
    building, names = Building(verifier), [*verifier.speakers(), None]
    tries = [(clip, name) for clip in clips for name in names]
    for n in rng.permutation(len(tries)):
        door, wait = rng.choice(["front", "back"]), 8 * 3600 / len(tries)
        if building.attempt(*tries[n], door, wait=wait) == "match":
            return building, True
    return building, False


def fainter(pcm, decibels, rng):
    """As from the next room: the noise of the microphone stays."""
    return (pcm * 10 ** (-decibels / 20) + rng.normal(0, 2, len(pcm))).astype(np.int16)
