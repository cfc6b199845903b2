"""Run trials as the daemon would, hearing each clip once for all of its trials."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np

from ..arrays import Ints, Pcm
from ..audio import read_file, read_start
from ..confirm.consultation import Offer, Span
from ..enrolment import analyse, check_one_voice, check_sound
from ..errors import EnrolmentError
from ..judging import Judge, JudgeOrder
from ..parallel import Workers
from ..scoring.comparison import Lineup, Profile
from ..scoring.decision import Look, Ruling, SequentialTest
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
    order = JudgeOrder(settings)
    judge = order.judge()  # so that a faulty model is reported once, and at once
    if judge.why_uncalibrated:
        log.warning("no decisions, and the evidence is not calibrated: %s", judge.why_uncalibrated)
    made = workers.map(partial(_enrol, order), list(trials.enrolments.values()), "enrolling")
    profiles = {}
    for name, profile in zip(trials.enrolments, made, strict=True):
        if isinstance(profile, str):
            log.warning("%s is not enrolled: %s", name, profile)
        else:
            profiles[name] = profile
    site = judge.profile(map(read_file, trials.site)) if trials.site else None
    jobs = _jobs(trials, profiles, site)
    heard = workers.map(partial(_hear, order, marks), jobs, "scoring")
    done = {result.trial: result for results in heard for result in results}
    nothing = dict.fromkeys(marks)
    refused = Result(trials.trials[0], nothing, nothing, "undecided", "not_enrolled")
    return [done.get(trial) or refused._replace(trial=trial) for trial in trials.trials]


def hear_clip(
    judge: Judge,
    lineup: Lineup,
    names: Sequence[str],
    clip: tuple[Pcm, int],
    trials: Sequence[Trial],
    marks: Sequence[int] = MARKS,
) -> list[Result]:
    """Run the `trials` of one clip, given as samples and their rate."""
    deadline = judge.settings.decision.max_seconds
    deciding = _Trace(judge, lineup, clip, deadline)
    marking = deciding if deadline >= max(marks) else _Trace(judge, lineup, clip, max(marks))
    places, results = {name: place for place, name in enumerate(names)}, []
    for trial in trials:
        present = [name for name in trial.speakers if name in places]
        if not present:
            continue
        columns = np.array([places[name] for name in present])
        test = partial(judge.test, len(present), lineup.has_site)
        rulings = marking.at_marks(columns, None if judge.why_uncalibrated else test(), marks)
        scores = {mark: ruling.score for mark, ruling in rulings.items()}
        result = Result(trial, scores, {mark: ruling.evidence for mark, ruling in rulings.items()})
        if not judge.why_uncalibrated:
            result = deciding.decide(result, columns, present, test())
        results.append(result)
    return results


class _Trace:
    """All the looks at one clip, with the second stage's opinions as they are needed."""

    def __init__(self, judge: Judge, lineup: Lineup, clip: tuple[Pcm, int], seconds: float) -> None:
        hearing = judge.hearing(lineup, clip[1], seconds)
        hearing.push(clip[0], last=True)
        consultation = judge.consultation(hearing, lineup)
        self._looks = [
            (look, consultation.offer(look) if consultation else None)
            for look in iter(hearing.look, None)
            if look.decides
        ]

    def decide(
        self, result: Result, columns: Ints, names: Sequence[str], test: SequentialTest
    ) -> Result:
        trace, embedded = [], set[Span]()
        for look, offer in self._looks:
            ruling, spans = _judge(look, offer, columns, test)
            trace.append(ruling.evidence)
            embedded.update(spans)
            if ruling.verdict:
                break
        return result._replace(
            decision=ruling.verdict,
            reason=ruling.reason,
            decided_at=look.seconds,
            named=names[ruling.candidate] if ruling.verdict == "accept" else None,
            confirmed_seconds=sum(end - start for start, end in embedded) / 1000,
            trace=np.array(trace, np.float32),
        )

    def at_marks(
        self, columns: Ints, test: SequentialTest | None, marks: Sequence[int]
    ) -> dict[int, Ruling]:
        """The leading candidate after each of `marks` seconds, as if nothing had been decided."""
        rulings: dict[int, Ruling] = {}
        for look, offer in self._looks:
            if look.seconds in marks or look.is_last or offer:
                ruling = (
                    _judge(look, offer, columns, test)[0] if test else look.only(columns).leader()
                )
                rulings |= {mark: ruling for mark in marks if mark >= look.seconds}
        return {mark: rulings.get(mark, Ruling()) for mark in marks}


def _judge(
    look: Look, offer: Offer | None, columns: Ints, test: SequentialTest
) -> tuple[Ruling, Sequence[Span]]:
    """One trial's ruling at a look, and the audio behind any opinion that it took."""
    look = look.only(columns)
    if not (offer and test.refers(look)):
        return test.judge(look), ()
    return test.judge(look, offer.ask()[columns]), offer.spans


def _enrol(order: JudgeOrder, files: tuple[Path, ...]) -> Profile | str:
    judge = order.judge()
    recordings = [analyse(judge.engine.frontend, read_file(file)) for file in files]
    try:
        check_sound(recordings)
        check_one_voice(judge.engine, recordings)
    except EnrolmentError as error:
        return str(error)
    return judge.profile_of(recordings)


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


def _hear(order: JudgeOrder, marks: Sequence[int], job: _Job) -> list[Result]:
    judge = order.judge()
    lineup = judge.engine.lineup(list(job.profiles.values()), job.site)
    seconds = max(order.settings.decision.max_seconds, *marks) + 1
    return [
        result
        for path, trials in job.clips
        for result in hear_clip(
            judge, lineup, list(job.profiles), read_start(path, seconds), trials, marks
        )
    ]
