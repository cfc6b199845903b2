"""What to expect at a calibrated door, measured on the voices that calibrated it."""

from collections.abc import Sequence
from typing import NamedTuple

from ..dsp.arrays import Pcm
from ..engine import Engine
from ..io.audio import RATE
from ..scoring.gallery import Others, Profile
from .run import run_clip
from .trials import Trial

_MAX_CLIPS = 5  # of each voice


class Expectation(NamedTuple):
    """Counts of attempts, and of those that were accepted."""

    strangers: int
    strangers_accepted: int
    owners: int
    owners_accepted: int


def expect(engine: Engine, voices: Sequence[Pcm], enrolled: Sequence[Profile]) -> Expectation:
    """Let each voice claim to be itself and everyone else, while the rest calibrate the door.

    As an owner it is enrolled from all but its last clip, which it then speaks.
    """
    n_clip = int(engine.decision.max_seconds * RATE)
    outcomes: dict[bool | None, list[bool]] = {True: [], False: []}
    for n, voice in enumerate(voices):
        site = engine.profiler.profile(*voices[:n], *voices[n + 1 :], is_site=True)
        starts = range(0, max(len(voice) - n_clip, 0) + 1, n_clip)[:_MAX_CLIPS]
        attempts = [(profile, start, False) for profile in enrolled for start in starts]
        if len(voice) >= 3 * n_clip:
            attempts.append((engine.profiler.profile(voice[:-n_clip]), len(voice) - n_clip, True))
        for profile, start, is_owner in attempts:
            gallery, clip = (
                engine.gallery({"": profile}, Others(site)),
                voice[start : start + n_clip],
            )
            (result,) = run_clip(engine, gallery, (clip, RATE), [Trial(("",), "", is_owner)])
            outcomes[is_owner].append(result.decision == "accept")
    strangers, owners = outcomes[False], outcomes[True]
    return Expectation(len(strangers), sum(strangers), len(owners), sum(owners))
