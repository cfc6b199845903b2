"""Table I and the identification errors of the ISIP paper: GMMs against kernel machines."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from ..dsp.arrays import Pcm
from ..evaluation.metrics import Detection
from ..evaluation.report import paragraph, table, write_page
from ..evaluation.trials import TrialsError
from ..factory import make_scorer
from ..settings import FrontEndSettings, ModelSettings, ScoringSettings
from .laboratory import TELEPHONE_RATE, Laboratory, shipped

_SECONDS = (5, 10, 20)


def write(folder: Path, lab: Laboratory, quick: bool) -> Path:
    """Run the paper's experiments and write their page."""
    frontend, model, scoring = shipped("isip")
    model = replace(model, cohort=2)  # the paper has no T-norm
    longer = replace(frontend, coefficients=16)
    systems = {
        "GMM, 39 MFCC": (frontend, model),
        "GMM, 39 PLP": (replace(frontend, cepstrum="plp"), model),
        "GMM, 48 MFCC with CMS": (replace(longer, normalisation="mean"), model),
        "GMM, 48 MFCC": (longer, model),
        "SVM, linear": (longer, replace(model, speaker="svm", kernel="linear")),
    }
    if not quick:
        systems["SVM, polynomial"] = longer, replace(model, speaker="svm", kernel="polynomial")
        for machine in ("svm", "rlsc", "rvm", "ivm"):
            systems[f"{machine.upper()}, RBF"] = longer, replace(model, speaker=machine)
    tests = _long_tests(lab)
    rows = [(name, *_measure(lab, tests, *system, scoring)) for name, system in systems.items()]
    header = [f"{kind}, {n} s (%)" for kind in ("EER", "Identification error") for n in _SECONDS]
    note = (
        f"{len(tests)} tests, each joined from one speaker's clips. Identification is closed-set."
    )
    return write_page(
        folder, "The ISIP paper, repeated", [paragraph(note), table(("System", *header), rows)]
    )


def _long_tests(lab: Laboratory) -> list[tuple[str, set[str], Pcm]]:
    """Each test's speaker, the claims that it is tried on, and its audio."""
    owners = {trial.clip: trial.owner for trial in lab.trials.trials if trial.owner}
    claims, clips = defaultdict(set), defaultdict(list)
    for trial in lab.trials.trials:
        claims[owners.get(trial.clip)].add(trial.speakers[0])
    for clip, owner in owners.items():
        clips[owner].append(lab.clips[clip])
    size = _SECONDS[-1] * TELEPHONE_RATE
    tests = [
        (owner, claims[owner], audio[start : start + size])
        for owner, audio in ((owner, np.concatenate(own)) for owner, own in clips.items())
        for start in range(0, len(audio) - size + 1, size)
    ]
    if not tests:
        raise TrialsError(f"no speaker has {_SECONDS[-1]} s of target clips")
    return tests


def _measure(
    lab: Laboratory,
    tests: list[tuple[str, set[str], Pcm]],
    frontend: FrontEndSettings,
    model: ModelSettings,
    scoring: ScoringSettings,
) -> list[str]:
    scorer = make_scorer(lab.train(frontend, model), scoring)
    models, hear = lab.enrol(scorer, frontend), lab.features(frontend).frontend.frames
    bank = scorer.bank(list(models.values()))

    def mean_scores(pcm: Pcm) -> list[object]:
        totals, n_frames, means = np.zeros(len(models)), 1e-9, []
        for part in np.split(pcm, np.array(_SECONDS[:-1]) * TELEPHONE_RATE):
            scorer.score(frames := hear(part).features, [bank], [totals])
            means.append(totals / (n_frames := n_frames + len(frames)))
        return list(means)

    scores = np.array(lab.map(mean_scores, [pcm for *_, pcm in tests], "scoring")).swapaxes(0, 1)
    is_owner = np.array([[name == owner for name in models] for owner, *_ in tests])
    tried = np.array([[name in claims for name in models] for _, claims, _ in tests])
    rates = [Detection(at[tried], is_owner[tried]).equal_error_rate() for at in scores]
    rates += [np.mean(at.argmax(1) != is_owner.argmax(1)) for at in scores]
    return [f"{100 * rate:.1f}" for rate in rates]
