"""What a day of trying gains a stranger, what it costs the owners, and faint voices."""

from unittest.mock import patch

import numpy as np
from streamver.daemons.door import lockout

from streamver.settings import ConfirmSettings
from tests.daemons.door.rig import Building
from tests.intruders import Condition, day_of_trying, fainter

N_ENROLLED = 10
N_OFFICES = 3  # each with ten other people enrolled


def office(bench, booth, number, confirm):
    names = list(np.random.default_rng(0).permutation(list(booth.enrolments)))
    enrolled = names[number * N_ENROLLED :][:N_ENROLLED]
    verifier = booth.verifier(bench.scratch / f"office-{number}-{bool(confirm)}", enrolled, confirm)
    return verifier, [name for name in names if name not in enrolled]


def owners(booth, verifier, building=None, change=lambda clip: clip):
    """The reason for each clip of those enrolled. One's failure does not count against the next."""
    for name in verifier.speakers():
        for clip in booth.clips[name]:
            own = Building(verifier)
            if building:
                own.guards.ledgers["back"] = building.guards.ledgers["back"]
                own.outlet.now = building.outlet.now
            yield own.attempt(change(clip), name)


def run(bench):
    booth, rng = Condition(bench.trials_folder.parent / "booth"), np.random.default_rng(0)
    for stages, confirm in ("one stage", None), ("two", ConfirmSettings(model=str(bench.campplus))):
        got_in, unbounded, before, after, faint = [], [], [], [], []
        for number in range(N_OFFICES):
            verifier, strangers = office(bench, booth, number, confirm)
            with patch.object(lockout, "MAX_STRICTER", 1):
                unbounded += [
                    day_of_trying(verifier, booth.all_said_by(n), rng)[1] for n in strangers
                ]
            days = [day_of_trying(verifier, booth.all_said_by(name), rng) for name in strangers]
            got_in += [is_in for _, is_in in days]
            before += owners(booth, verifier)
            after += owners(booth, verifier, next(own for own, is_in in days if not is_in))
            faint += owners(
                booth, verifier, change=lambda own: fainter(own, rng.uniform(20, 30), rng)
            )
        shown = {
            "strangers in after a day, with a fixed bound": (sum(unbounded), len(unbounded)),
            "strangers in after a day": (sum(got_in), len(got_in)),
            "owners in before it": (before.count("match"), len(before)),
            "owners in right after it": (after.count("match"), len(after)),
            "owners taken for too faint": (before.count("too_faint"), len(before)),
            "owners in, 20 to 30 dB fainter": (faint.count("match"), len(faint)),
        }
        for name, (count, total) in shown.items():
            bench.show(f"{stages}: {name}", f"{count} of {total}")
