"""Run trials as the daemon would, hearing each clip once for all of its trials."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np

from ..attempt import Attempt
from ..dsp.arrays import Ints, Pcm
from ..engine import Engine
from ..errors import EnrolmentError
from ..factory import EngineHandle
from ..io.audio import read_file, read_start
from ..io.parallel import Workers
from ..messages import Update
from ..scoring.gallery import Gallery, Others, Profile
from ..scoring.step import Span, Step
from ..settings import Settings
from .table import MARKS, Result
from .trials import Trial, TrialSet

_CLIPS_PER_JOB = 16

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Job:
    """Clips that are tried against the same speakers."""

    profiles: dict[str, Profile]
    site: Profile | None
    clips: list[tuple[Path, list[Trial]]]


def run_trials(
    trials: TrialSet, settings: Settings, workers: Workers, marks: Sequence[int] = MARKS
) -> list[Result]:
    """One result for each trial, in order. A refused enrolment's trials are undecided."""
    handle = EngineHandle(settings)
    engine = handle.engine()  # so that a faulty model is reported once, and at once
    if engine.why_uncalibrated:
        log.warning("no decisions, and the evidence is not calibrated: %s", engine.why_uncalibrated)
    made = workers.map(partial(_enrol, handle), list(trials.enrolments.values()), "enrolling")
    profiles = {}
    for name, profile in zip(trials.enrolments, made, strict=True):
        if isinstance(profile, str):
            log.warning("%s is not enrolled: %s", name, profile)
        else:
            profiles[name] = profile
    site = (
        engine.profiler.profile(*map(read_file, trials.site), is_site=True) if trials.site else None
    )
    jobs = _jobs(trials, profiles, site)
    heard = workers.map(partial(_hear, handle, marks), jobs, "scoring")
    done = {result.trial: result for results in heard for result in results}
    nothing = dict.fromkeys(marks)
    refused = Result(trials.trials[0], nothing, nothing, "undecided", "not_enrolled")
    return [done.get(trial) or refused._replace(trial=trial) for trial in trials.trials]


def run_clip(
    engine: Engine,
    gallery: Gallery,
    clip: tuple[Pcm, int],
    trials: Sequence[Trial],
    marks: Sequence[int] = MARKS,
) -> list[Result]:
    """Run the `trials` of one clip, given as samples and their rate."""
    deadline = engine.decision.max_seconds
    steps = _steps(engine, gallery, clip, deadline)
    longer = steps if deadline >= max(marks) else _steps(engine, gallery, clip, max(marks))
    marked = [step for step in longer if step.seconds in marks or step.is_last or step.rescoring]
    places, results = {name: place for place, name in enumerate(gallery.names)}, []
    for trial in trials:
        if not (names := [name for name in trial.speakers if name in places]):
            continue
        rows = np.array([places[name] for name in names])
        endless = Attempt(_Recorded(marked, rows), engine.endless_test(), names, None)
        result = _at_marks(trial, list(endless.run()), marks)
        if not engine.why_uncalibrated:
            test = engine.test(len(names), gallery.has_site)
            result = _decided(result, Attempt(_Recorded(steps, rows), test, names, None))
        results.append(result)
    return results


class _Recorded:
    """A clip's steps again, for one trial's candidates."""

    def __init__(self, steps: Sequence[Step], rows: Ints) -> None:
        self._steps = (step.only(rows) for step in steps)

    def push(self, pcm: Pcm, last: bool = False) -> bool:
        return True

    def step(self) -> Step | None:
        return next(self._steps, None)


def _steps(engine: Engine, gallery: Gallery, clip: tuple[Pcm, int], seconds: float) -> list[Step]:
    scorer = engine.online_scorer(gallery, clip[1], seconds)
    scorer.push(clip[0], last=True)
    return [step._replace(reports=True) for step in iter(scorer.step, None) if step.decides]


def _at_marks(trial: Trial, updates: Sequence[Update], marks: Sequence[int]) -> Result:
    latest = {mark: own for own in updates for mark in marks if own.seconds <= mark}
    scores = {mark: latest.get(mark, Update()).score for mark in marks}
    return Result(trial, scores, {mark: latest.get(mark, Update()).evidence for mark in marks})


def _decided(result: Result, attempt: Attempt) -> Result:
    updates, embedded = list(attempt.updates()), set[Span]()
    while rescoring := attempt.rescoring:
        embedded.update(rescoring.spans)
        updates += attempt.updates(rescoring.evidence())
    return result._replace(
        decision=attempt.latest.decision,
        reason=attempt.latest.reason,
        decided_at=attempt.latest.seconds,
        named=attempt.latest.speaker,
        confirmed_seconds=sum(end - start for start, end in embedded) / 1000,
        trace=np.array([(own.seconds, own.evidence) for own in updates], np.float32),
    )


def _enrol(handle: EngineHandle, files: tuple[Path, ...]) -> Profile | str:
    profiler = handle.engine().profiler
    try:
        return profiler.checked_profile([profiler.analyse(read_file(file)) for file in files])
    except EnrolmentError as error:
        return str(error)


def _jobs(trials: TrialSet, profiles: dict[str, Profile], site: Profile | None) -> list[_Job]:
    by_clip = defaultdict(list)
    for trial in dict.fromkeys(trials.trials):
        by_clip[trial.clip].append(trial)
    tried = {
        clip: sorted({name for trial in own for name in trial.speakers} & profiles.keys())
        for clip, own in by_clip.items()
    }
    jobs = []
    for names, group in groupby(sorted(tried, key=tried.__getitem__), tried.__getitem__):
        clips = [(trials.clips[clip], by_clip[clip]) for clip in group] if names else []
        for start in range(0, len(clips), _CLIPS_PER_JOB):
            own = {name: profiles[name] for name in names}
            jobs.append(_Job(own, site, clips[start : start + _CLIPS_PER_JOB]))
    return jobs


def _hear(handle: EngineHandle, marks: Sequence[int], job: _Job) -> list[Result]:
    engine = handle.engine()
    seconds, results = max(engine.decision.max_seconds, *marks) + 1, []
    everyone = engine.gallery(job.profiles, Others(job.site))
    for path, trials in job.clips:
        clip = read_start(path, seconds)
        if claimed := [trial for trial in trials if len(trial.speakers) == 1]:
            results += run_clip(engine, everyone, clip, claimed, marks)
        for trial in (trial for trial in trials if len(trial.speakers) > 1):
            # Each is normalised by the others in its own trial, so the clip is heard again.
            if enrolled := {n: job.profiles[n] for n in trial.speakers if n in job.profiles}:
                gallery = engine.gallery(enrolled, Others(job.site, peers=enrolled))
                results += run_clip(engine, gallery, clip, [trial], marks)
    return results
