"""Chapter 7 of Cilliers (2005)."""

import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from ..evaluation.report import det_plot, new_axes, paragraph, picture, table, write_page
from ..models.growing import grow, refine
from ..papers.mixtures import exact_log_likelihood
from ..settings import FrontEndSettings, ModelSettings, ScoringSettings
from .laboratory import Laboratory, Measurement, shipped

_BEAMS = (0, 1, 3, 7, 10)
_COHORTS = (5, 20, 50, 100)
_TIMED_FRAMES = 100_000


def write(folder: Path, lab: Laboratory, quick: bool) -> Path:
    """Run the chapter's experiments and write their page."""
    best, model, scoring = shipped("thesis")
    baseline = replace(best, normalisation="none", deltas=0)  # section 6.5
    sizes = (2, 8, 32) if quick else (2, 8, 32, 128, 512, 2048)
    model, scoring = replace(model, cohort=20), replace(scoring, cohort_size=None)
    middling = replace(model, leaves=min(512, sizes[-1]))
    parts = [
        *_leaves_and_beams(lab, baseline, model, sizes),
        *_training(lab, baseline, replace(model, leaves=sizes[-1])),
        *_front_ends(lab, best, middling, scoring),
        *_variations(lab, best, middling, scoring),
    ]
    return write_page(folder, "Chapter 7 of the T-BAGMM thesis, repeated", parts)


def _leaves_and_beams(
    lab: Laboratory, frontend: FrontEndSettings, model: ModelSettings, sizes: Sequence[int]
) -> Iterator[str]:
    scorers = {"GMM": ScoringSettings(search="exact")}
    scorers |= {
        f"T-BAGMM, beam {beam}": ScoringSettings(search="own", beam=beam) for beam in _BEAMS
    }
    rows: dict[str, list[Measurement]] = {name: [] for name in scorers}
    for n_leaves in sizes:
        background = lab.train(frontend, replace(model, leaves=n_leaves))
        for name, scoring in scorers.items():
            rows[name].append(lab.measure(background, scoring))
    exact = np.array([measurement.cpu_seconds for measurement in rows["GMM"]])
    quantities = {
        "Equal error rate (%)": {n: [float(m.cells()[0]) for m in row] for n, row in rows.items()},
        "Misses at 1% false accepts (%)": {
            n: [float(m.cells()[1]) for m in row] for n, row in rows.items()
        },
        "Times faster than the GMM": {
            n: list(exact / [m.cpu_seconds for m in row]) for n, row in rows.items()
        },
    }
    yield paragraph("Leaves and beam width, on the baseline (tables 7.2 to 7.4)", "h2")
    for quantity, lines in quantities.items():
        cells = [(name, *(f"{value:.1f}" for value in line)) for name, line in lines.items()]
        yield table((quantity, *map(str, sizes)), cells)
        axes = new_axes("Leaves", quantity)
        for name, line in lines.items():
            axes.semilogx(sizes, line, "o-", base=2, label=name)
        yield picture(axes, f"{quantity} against leaves")


def _training(lab: Laboratory, frontend: FrontEndSettings, model: ModelSettings) -> Iterator[str]:
    """EM from one start at each beam. An unbounded beam visits every node, as a GMM would."""
    frames = np.concatenate(lab.features(frontend).background)
    frames = frames[:: -(-len(frames) // _TIMED_FRAMES)].copy()
    start, beams = grow(frames, model.leaves, model.beam, 0), (*_BEAMS, np.inf)
    spent, fits = [], []
    for beam in beams:
        tree, started = start, time.process_time()
        for _ in range(model.iterations):
            tree, _ = refine(tree, frames, beam)
        spent.append(time.process_time() - started)
        fits.append(exact_log_likelihood(tree, frames))
    shares = 100 * np.array(spent) / spent[-1]
    yield paragraph(f"Training against beam width, {len(start.leaves)} leaves (7.6)", "h2")
    rows = [(f"{b:g}", f"{s:.1f}", f"{f:.3f}") for b, s, f in zip(beams, shares, fits, strict=True)]
    yield table(("Beam", "Time (% of unbounded)", "Log-likelihood per frame"), rows)
    axes = new_axes("Beam", "Time (% of an unbounded beam's)")
    axes.plot(_BEAMS, shares[:-1], "o-", label="EM")
    yield picture(axes, "Training time against beam width")


def _front_ends(
    lab: Laboratory, best: FrontEndSettings, model: ModelSettings, scoring: ScoringSettings
) -> Iterator[str]:
    variants = {
        "Baseline": replace(best, normalisation="none", deltas=0),
        "CMS": replace(best, deltas=0),
        "Two-point deltas": replace(best, normalisation="none", deltas=1, delta_points=2),
        "CMS, two-point deltas": replace(best, deltas=1, delta_points=2),
        "CMS, five-point deltas": replace(best, deltas=1),
        "Gaussianisation, both five-point deltas": replace(best, normalisation="gaussian"),
        "CMS, both five-point deltas": best,
    }
    measured = {name: lab.measure(lab.train(own, model), scoring) for name, own in variants.items()}
    yield from _section(f"Front ends, {model.leaves} leaves (7.8)", measured)


def _variations(
    lab: Laboratory, frontend: FrontEndSettings, model: ModelSettings, scoring: ScoringSettings
) -> Iterator[str]:
    def trained(share: float = 1, **changes: object) -> Measurement:
        return lab.measure(lab.train(frontend, replace(model, **changes), share), scoring)

    background = lab.train(frontend, replace(model, cohort=_COHORTS[-1]))
    sizes = [size for size in _COHORTS if size <= len(background.cohort)]
    cohorts = {
        f"{n} impostors": lab.measure(background, replace(scoring, cohort_size=n)) for n in sizes
    }
    yield from _section("Cohort size (7.9)", cohorts)
    usual = trained()
    yield from _section("Background size (7.10)", {"Half the speakers": trained(0.5), "All": usual})
    adaptations = {
        "Means": usual,
        "Means and variances": trained(speaker="map-variances"),
        "Means and variances, relevance 72": trained(speaker="map-variances", relevance=72),
        "Structural MAP": trained(speaker="smap"),
    }
    yield from _section("Adaptation (7.11)", adaptations)
    scorers = {
        "Exact": ScoringSettings(search="exact", cohort_size=20),
        "Top 5 of the background": ScoringSettings(search="top", cohort_size=20),
        "Own search, beam 0": ScoringSettings(search="own", beam=0, cohort_size=20),
        "Shared search, beam 3": ScoringSettings(search="shared", beam=3, cohort_size=20),
    }
    yield from _section(
        "Scorers (4.1)", {n: lab.measure(background, s) for n, s in scorers.items()}
    )


def _section(title: str, measured: Mapping[str, Measurement]) -> Iterator[str]:
    yield paragraph(title, "h2")
    rows = [(name, *own.cells(), f"{own.cpu_seconds:.2f}") for name, own in measured.items()]
    yield table(("System", "EER (%)", "Misses at 1% (%)", "Scoring (s of CPU)"), rows)
    yield picture(det_plot({name: own.detection for name, own in measured.items()}), title)
