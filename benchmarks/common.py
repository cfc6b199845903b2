"""What the parts share: the material, and ways of timing."""

import os
import resource
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from streamver import EnrolmentError, Verifier
from streamver.evaluation.trials import read_trials
from streamver.io.audio import RATE, convert, read_file
from streamver.training.corpus import find_talkers
from tests import answers


@dataclass
class Bench:
    corpus: Path
    trials_folder: Path
    campplus: Path
    kaldi: Path
    scratch: Path
    ratios: dict = field(default_factory=dict)

    @cached_property
    def trials(self):
        return read_trials(self.trials_folder)

    @cached_property
    def clips(self):
        """(owner, samples) of every target trial."""
        targets = [trial for trial in self.trials.trials if trial.is_target]
        return [(trial.owner, read_file(self.trials.clips[trial.clip])) for trial in targets]

    @cached_property
    def verifier(self):
        verifier = Verifier(self.scratch / "store")
        for name, files in self.trials.enrolments.items():
            verifier.enrol_recordings(name, [read_file(file) for file in files])
        return verifier

    @cached_property
    def answerers(self):
        """Enrolled people who can answer a challenge, from dev/words beside the corpus."""
        enrolled = []
        for own in answers.speakers(self.corpus.parent)[:24]:
            with suppress(EnrolmentError):
                self.verifier.enrol(own.name, own.enrolment(), RATE)
                enrolled.append(own)
        return enrolled

    @property
    def installed(self):
        """The settings that `streamver install` adds, but for the challenge."""
        model = self.campplus.absolute()
        return f'[decision]\nfalse_accept_rate = 0.001\n[confirm]\nmodel = "{model}"\n'

    @cached_property
    def features(self):
        """The default features of each speaker in the corpus."""
        frontend = self.verifier.engine.background.frontend
        speech = (np.concatenate(talker.read(RATE)) for talker in find_talkers(self.corpus))
        return [frontend.frames(convert(own, RATE)).features for own in speech]

    def show(self, name, value):
        print(f"  {name:62} {value}", flush=True)

    def compare(self, name, ours, theirs, unit):
        self.ratios[name] = theirs / ours
        self.show(name, f"{ours:.3g} against {theirs:.3g} {unit}: {theirs / ours:.1f} times")

    def run_kaldi(self, program, *words):
        """Return the CPU seconds that one of Kaldi's programs took."""
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        subprocess.run(
            [self.kaldi / program, *map(str, words)],
            check=True,
            capture_output=True,
            env=environment,
        )
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    def kaldi_features(self, name, frames):
        """Write a binary archive of one matrix; return the words that read it."""
        sizes = b"".join(b"\4" + size.to_bytes(4, "little") for size in frames.shape)
        (path := self.scratch / f"{name}.ark").write_bytes(
            b"frames \0BFM " + sizes + frames.tobytes()
        )
        return f"ark:{path}"


class Peer:
    """An embedding model, with every speaker of the trials enrolled."""

    def __init__(self, embed, trials):
        self.embed, self._clips = embed, trials.clips
        self._enrolled = {name: embed(read_file(own[0])) for name, own in trials.enrolments.items()}

    def cosines(self, trials, seconds):
        clips = {trial.clip for trial in trials}
        heard = {clip: self.embed(read_file(self._clips[clip])[: seconds * RATE]) for clip in clips}
        return np.array([self._enrolled[trial.speakers[0]] @ heard[trial.clip] for trial in trials])


def cpu_seconds(*jobs, rounds=3):
    """Each job's least CPU time on one thread. They take turns, so that drift hits all alike."""
    spent = np.zeros((rounds, len(jobs)))
    with threadpool_limits(1):
        for turn, n in np.ndindex(spent.shape):
            started = time.process_time()
            jobs[n]()
            spent[turn, n] = time.process_time() - started
    return spent.min(0)


def wall_seconds(job):
    started = time.perf_counter()
    result = job()
    return time.perf_counter() - started, result
