"""One self-contained HTML page of tables and plots."""

import html
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtri

from ..dsp.arrays import Floats
from .metrics import Detection, Outcomes, mcnemar
from .table import MARKS
from .trials import TrialsError

SIGNIFICANCE = 0.05
_TICKS = np.array([0.1, 0.5, 1, 2, 5, 10, 20, 40, 60, 80]) / 100
_N_TRACES = 40
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 64rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; margin: 1rem 0 }
td, th { padding: .2rem 1.5rem .2rem 0; text-align: left; border-bottom: 1px solid #ddd }
figure { display: inline-block; vertical-align: top; width: 31rem; max-width: 100%; margin: 1rem 0 }
figcaption { padding: 0 1.5rem; color: #555 } svg { width: 100%; height: auto }
"""


def write_report(folder: Path, name: str, outcomes: Outcomes) -> Path:
    """Write one system's page."""
    n_owners = int(outcomes.is_target.sum())
    summary = (
        f"{n_owners} attempts by owners and {len(outcomes.results) - n_owners} by strangers. "
        "Intervals hold 95% of resamplings of the claimed speakers."
    )
    rows = [figure.cells() for figure in outcomes.figures()]
    parts = [paragraph(summary), table(("Measure", "Value", "Interval"), rows)]
    curves = {f"{mark} s": outcomes.detection(mark) for mark in MARKS}
    parts += [picture(det_plot(curves), "DET curves of the evidence, by seconds of audio")]
    parts += [picture(_error_against_time(outcomes), "Equal error rate against seconds of audio")]
    if any(result.trace is not None for result in outcomes.results):
        parts += [picture(_traces(outcomes), "The evidence of some attempts, up to the decision")]
    return write_page(folder, f"streamver on {name}", parts)


def write_comparison(folder: Path, names: Sequence[str], one: Outcomes, other: Outcomes) -> Path:
    """Write a page that sets two systems side by side."""
    trials = [[result.trial[:3] for result in outcomes.results] for outcomes in (one, other)]
    if trials[0] != trials[1]:
        raise TrialsError("the two tables must hold the same trials, in the same order")
    theirs = {figure.name: figure.cells()[1] for figure in other.figures()}
    rows = [(*figure.cells()[:2], theirs.get(figure.name, "")) for figure in one.figures()]
    first, second = one.detection(3), other.detection(3)
    axes = det_plot({f"A: {names[0]}": first, f"B: {names[1]}": second})
    false_accepts, misses, chances = mcnemar(first, second)
    differ = chances < SIGNIFICANCE
    axes.plot(_probit(false_accepts[differ]), _probit(misses[differ]), "o", color="C0", ms=5)
    caption = (
        f"DET curves at 3 s. Dots mark the {differ.sum()} of {len(differ)} operating points at "
        f"which McNemar's test finds the two different (p < {SIGNIFICANCE})."
    )
    parts = [table(("Measure", *names), rows), picture(axes, caption)]
    return write_page(folder, "Two systems compared", parts)


def write_page(folder: Path, title: str, parts: Iterable[str]) -> Path:
    """Write `index.html` from parts that are HTML already."""
    title, path = html.escape(title), folder / "index.html"
    head = f'<meta charset="utf-8"><title>{title}</title><style>{_STYLE}</style>'
    folder.mkdir(parents=True, exist_ok=True)
    page = f'<!doctype html><html lang="en">{head}<h1>{title}</h1>{"".join(parts)}</html>'
    path.write_text(page, encoding="utf-8")
    return path


def paragraph(text: str, tag: str = "p") -> str:
    """Text as HTML."""
    return f"<{tag}>{html.escape(text)}</{tag}>"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Rows of text as HTML."""
    lines = [[paragraph(cell, "th") for cell in header]]
    lines += [[paragraph(cell, "td") for cell in row] for row in rows]
    return "<table>" + "".join(f"<tr>{''.join(line)}</tr>" for line in lines) + "</table>"


def new_axes(x_label: str, y_label: str) -> Axes:
    """An empty plot."""
    axes = Figure((5.5, 4.4), layout="constrained").subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.grid(alpha=0.3)
    return axes


def picture(axes: Axes, caption: str) -> str:
    """A plot as HTML."""
    for text in axes.legend().get_texts():
        text.set_parse_math(False)
    drawing = io.StringIO()
    figure = axes.get_figure(root=True)
    assert figure
    figure.savefig(
        drawing, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
    )
    svg = drawing.getvalue()
    return f"<figure>{svg[svg.index('<svg') :]}{paragraph(caption, 'figcaption')}</figure>"


def det_plot(curves: Mapping[str, Detection]) -> Axes:
    """Detection error trade-offs, on normal-deviate axes."""
    axes = new_axes("False accepts (%)", "Misses (%)")
    for label, detection in curves.items():
        axes.plot(*map(_probit, detection.curve()), label=label)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(_probit(_TICKS), [f"{100 * tick:g}" for tick in _TICKS])
    limits = tuple(_probit(np.array([0.0005, 0.85])))
    axes.set(xlim=limits, ylim=limits)
    return axes


def _probit(rates: Floats) -> Floats:
    deviates: Floats = ndtri(rates.clip(1e-6, 1 - 1e-6))
    return deviates


def _error_against_time(outcomes: Outcomes) -> Axes:
    axes = new_axes("Seconds of audio", "Equal error rate (%)")
    for kind, label in (("evidence", "Evidence"), ("scores", "T-normalised score")):
        figures = [outcomes.figure("", outcomes.detection(m, kind).equal_error_rate) for m in MARKS]
        value, low, high = 100 * np.array([figure[1:4] for figure in figures]).T
        axes.plot(MARKS, value, "o-", label=label)
        axes.fill_between(MARKS, low, high, alpha=0.15)
    axes.set_ylim(bottom=0)
    return axes


def _traces(outcomes: Outcomes) -> Axes:
    axes = new_axes("Seconds of audio", "Evidence (log-likelihood ratio)")
    for is_target, label, colour in ((True, "Owners", "g"), (False, "Strangers", "r")):
        own = (result for result in outcomes.results if result.trial.is_target == is_target)
        traces = [result.trace for result in own if result.trace is not None]
        for n, trace in enumerate(traces[:: -(-len(traces) // _N_TRACES) or 1]):
            axes.plot(*trace.T, f".-{colour}", lw=0.7, markevery=[-1], label="_" * n + label)
    return axes
