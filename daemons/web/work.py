"""What a task does. It is imported by the first one, since it brings the engine with it."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from ... import operations
from ...dsp.arrays import Pcm
from ...io.audio import read_file, resampled
from ...settings import Settings
from ...verifier import Verifier
from ..audio.live import live_audio
from .tasks import Task

Upload = tuple[bytes, str]  # a file's content and name


def enrol(
    task: Task, settings: Settings, name: str, mode: str, door: str | None, files: Sequence[Upload]
) -> list[str]:
    """From `files`, or else through a `door`, or else from the browser's microphone."""
    verifier, add, replace = Verifier(settings=settings), mode == "add", mode == "replace"
    if files:
        audio = [read_file(*file) for file in files]
    elif door:
        with live_audio(settings, door, task.say) as blocks:
            audio = [operations.record_speech(verifier, blocks, task)]
    else:
        audio = [operations.record_speech(verifier, _from_browser(task), task)]
    task.save()
    return operations.enrol(verifier, name, audio, add, replace, door)


def calibrate(
    task: Task, settings: Settings, door: str, n_guests: int, files: Sequence[Upload]
) -> list[str]:
    """From `files`, or else with guests at the door."""
    verifier, voices = Verifier(settings=settings), [read_file(*file) for file in files]
    if not files:
        with live_audio(settings, door, task.say) as blocks:
            voices = operations.record_guests(verifier, blocks, task, n_guests)
    task.save()
    return operations.calibrate(verifier, voices, door)


def _from_browser(task: Task) -> Iterator[Pcm]:
    first = next(blocks := task.browser_audio())
    return resampled((np.frombuffer(pcm, "<i2") for pcm, _ in chain([first], blocks)), first[1])
