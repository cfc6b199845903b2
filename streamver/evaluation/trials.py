"""Trial lists: who claims to be whom in which clip, and where the audio is."""

import csv
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import StreamverError
from ..io.audio import audio_files

_LABELS = {"target": True, "nontarget": False}


class TrialsError(StreamverError, ValueError):
    """A trial list or score table that cannot be read."""


class Trial(NamedTuple):
    """One attempt. With several `speakers`, none is claimed and any of them may be accepted."""

    speakers: tuple[str, ...]
    clip: str
    is_target: bool | None  # None: not labelled
    owner: str | None = None  # which of the speakers is heard in a target trial


@dataclass(frozen=True)
class TrialSet:
    """Trials, with the files that their names stand for."""

    trials: list[Trial]
    enrolments: dict[str, tuple[Path, ...]]
    clips: dict[str, Path]
    site: tuple[Path, ...] = ()

    def nameless(self, n_enrolled: int) -> "TrialSet":
        """Regroup each clip's trials into attempts with no claim and `n_enrolled` people.

        A clip's strangers are dealt into groups; its owner joins a copy of the first group.
        """
        by_clip = defaultdict(list)
        for trial in self.trials:
            if trial.is_target is None:
                raise TrialsError("attempts with no claim need labelled trials")
            by_clip[trial.clip].append(trial)
        rng, trials = np.random.default_rng(0), []
        for clip, own in by_clip.items():
            others = rng.permutation([t.speakers[0] for t in own if not t.is_target]).tolist()
            for start in range(0, len(others) - n_enrolled + 1, n_enrolled):
                trials.append(Trial(tuple(others[start : start + n_enrolled]), clip, False))
            for owner in (t.owner for t in own if t.owner and len(others) >= n_enrolled - 1):
                trials.append(Trial((owner, *others[: n_enrolled - 1]), clip, True, owner))
        if not trials:
            raise TrialsError(f"no clip is tried against {n_enrolled} speakers")
        return replace(self, trials=trials)


def read_trials(path: Path, audio: Path | None = None, site: bool = False) -> TrialSet:
    """Read a trial list, or a folder that holds one as `trials.txt`."""
    listing = path / "trials.txt" if path.is_dir() else path
    folder = (audio or listing.parent).absolute()
    rows = list(read_rows(listing))
    if not rows:
        raise TrialsError(f"{listing} has no trials")
    # VoxCeleb's lists put a 0 or 1 first; all others end in a label, or have two columns.
    voxceleb = all(len(r) == 3 and r[0] in ("0", "1") and r[2] not in _LABELS for _, r in rows)
    trials = [_trial(row, voxceleb, f"{listing}, line {number}") for number, row in rows]
    if len({trial.is_target is None for trial in trials}) > 1:
        raise TrialsError(f"{listing} labels some trials and not others")
    files = _Files(folder)
    utterances = {row[0]: row[1:] for _, row in files.table("spk2utt")}
    enrolments = {
        name: tuple(files.find(part, "enrol") for part in utterances.get(name, [name]))
        for name in dict.fromkeys(trial.speakers[0] for trial in trials)
    }
    clips = {name: files.find(name, "test") for name in dict.fromkeys(t.clip for t in trials)}
    voices = audio_files(folder / "site") if site else ()
    if site and not voices:
        raise TrialsError(f"--site needs other voices in {folder / 'site'}")
    return TrialSet(trials, enrolments, clips, voices)


def read_rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """The line number and fields of each line that is neither blank nor a comment."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except OSError as error:
        raise TrialsError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise TrialsError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    for number, line in enumerate(map(str.strip, lines), 1):
        if line and not line.startswith("#"):
            fields = next(csv.reader([line], delimiter="\t")) if "\t" in line else line.split()
            yield number, [field.strip() for field in fields if field.strip()]


def _trial(row: list[str], voxceleb: bool, where: str) -> Trial:
    if voxceleb:
        row = [*row[1:], "target" if row[0] == "1" else "nontarget"]
    if len(row) not in (2, 3) or (row[2:] and row[2].lower() not in _LABELS):
        raise TrialsError(
            f"{where}: expected `speaker clip [target|nontarget]`, parted by spaces or tabs, "
            f"but found {' '.join(row)[:80]!r}"
        )
    is_target = _LABELS[row[2].lower()] if row[2:] else None
    return Trial((row[0],), row[1], is_target, row[0] if is_target else None)


class _Files:
    """Finds a name in Kaldi's `wav.scp`, in `enrol/` or `test/`, or as a path."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._scp = {row[0]: " ".join(row[1:]) for _, row in self.table("wav.scp")}
        self._stems = cache(lambda part: {path.stem: path for path in audio_files(folder / part)})

    def table(self, name: str) -> Iterator[tuple[int, list[str]]]:
        if (self._folder / name).exists():
            yield from read_rows(self._folder / name)

    def find(self, name: str, part: str) -> Path:
        if self._scp.get(name, "").endswith("|"):
            raise TrialsError(f"wav.scp gives a command for {name!r}; only files are read")
        path = self._stems(part).get(name) or self._folder / self._scp.get(name, name)
        if name in self._scp and not path.is_file():  # Kaldi starts at the working directory
            path = Path(self._scp[name]).absolute()
        if not path.is_file():
            raise TrialsError(f"no audio for {name!r} in {self._folder / part}, nor at {path}")
        return path
