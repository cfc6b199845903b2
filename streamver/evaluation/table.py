"""Results, and the tab-separated table that holds them."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..dsp.arrays import Floats
from .trials import Trial, TrialsError

MARKS = (1, 2, 3, 6)  # seconds of audio after which scores are noted
_LABELS = {None: "", True: "target", False: "nontarget"}


class Result(NamedTuple):
    """What came of one trial. Scores and evidence are by mark."""

    trial: Trial
    scores: dict[int, float | None]
    evidence: dict[int, float | None]
    decision: str | None = None  # None: the model is not calibrated
    reason: str | None = None
    decided_at: float | None = None
    named: str | None = None
    confirmed_seconds: float = 0.0  # of audio that the second stage had to embed
    trace: Floats | None = None  # (n_steps, 2): seconds and evidence; not in the table


def write_table(path: Path, results: Sequence[Result]) -> None:
    """Write one row per trial."""
    rows = map(_row, results)
    first = next(rows)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(first), delimiter="\t", lineterminator="\n")
        writer.writeheader()
        writer.writerow(first)
        writer.writerows(rows)


def read_table(path: Path) -> list[Result]:
    """Read what `write_table` wrote."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            return [_result(row) for row in csv.DictReader(file, delimiter="\t")]
    except OSError as error:
        raise TrialsError(f"cannot read {path}: {error.strerror}") from error
    except (KeyError, ValueError, csv.Error) as error:
        raise TrialsError(f"{path} is not a table from `evaluate --scores`: {error}") from error


def _row(result: Result) -> dict[str, object]:
    trial = result.trial
    row: dict[str, object] = {"speaker": "+".join(trial.speakers), "clip": trial.clip}
    row["label"] = _LABELS[trial.is_target]
    for name, values in (("score", result.scores), ("evidence", result.evidence)):
        row |= {f"{name}_{mark}s": v if v is None else f"{v:.6f}" for mark, v in values.items()}
    return row | {
        "decision": result.decision,
        "reason": result.reason,
        "decided_at": result.decided_at,
        "named": result.named,
        "confirmed_seconds": f"{result.confirmed_seconds:g}",
    }


def _result(row: dict[str, str]) -> Result:
    def number(column: str) -> float | None:
        return float(row[column]) if row[column] else None

    is_target = {label: value for value, label in _LABELS.items()}[row["label"]]
    named = row["named"] or None
    # Among several speakers, the owner stands first.
    is_owner = named and f"{row['speaker']}+".startswith(f"{named}+")
    owner = (named if is_owner else row["speaker"]) if is_target else None
    return Result(
        Trial((row["speaker"],), row["clip"], is_target, owner),
        {mark: number(f"score_{mark}s") for mark in MARKS},
        {mark: number(f"evidence_{mark}s") for mark in MARKS},
        row["decision"] or None,
        row["reason"] or None,
        number("decided_at"),
        named,
    )
