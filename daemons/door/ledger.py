"""What one door has learnt, and must not forget in a power cut."""

import math
import statistics
import time
from collections.abc import Collection, Iterable

import msgspec

from ...speakers.snapshot import Member
from ...speakers.store import key_of
from .lockout import Streak
from .tapes import NAMELESS

FAINT_DB = 14.0  # under the usual level
_MAX_LEVELS = 200


class Ledger(msgspec.Struct, kw_only=True):
    """People appear in it by key. Its times are the monotonic clock's."""

    streaks: dict[str, Streak] = {}
    under_way: str | None = None  # an attempt that a restart would cut short counts as failed
    listens: bool = False  # to passing remarks, so its strikes say nothing about other doors
    levels_db: list[tuple[str, float]] = []  # of the latest accepts
    relearnt_at: float = 0.0  # levels from before this Unix time are void
    saved_at: tuple[float, float] = (0.0, 0.0)  # by the monotonic clock and the wall's

    def streak(self, name: str | None) -> Streak:
        """The failures under a name, or under none."""
        return self.streaks.setdefault(key_or_nameless(name), Streak())

    def locked_seconds(self, name: str | None, now: float) -> int:
        """For how long attempts under `name` are refused."""
        return math.ceil(self.streaks.get(key_or_nameless(name), Streak()).seconds_left(now))

    def strikes(self, now: float) -> float:
        """Under all names."""
        return sum(streak.strikes_left(now) for streak in self.streaks.values())

    def usual_db(self, name: str | None, enrolled_here: Iterable[Member]) -> float | None:
        """The median level of `name` at this door, or if that is not known, of everyone's."""
        levels = self.levels_db + [
            (key_of(member.name), float(level))
            for member in enrolled_here
            if member.record.time > self.relearnt_at
            for level in member.acoustics.levels_db
        ]
        key = key_or_nameless(name)
        known = [level for own, level in levels if own == key] or [level for _, level in levels]
        return statistics.median_low(known) if known else None

    def accept(self, name: str, level_db: float) -> None:
        """Learn from an accept."""
        self.levels_db = [*self.levels_db[1 - _MAX_LEVELS :], (key_of(name), level_db)]

    def forget(self, keys: Collection[str]) -> None:
        """Keep nothing of those who have been removed."""
        self.streaks = {key: own for key, own in self.streaks.items() if key not in keys}
        self.levels_db = [(NAMELESS if key in keys else key, own) for key, own in self.levels_db]

    def encode(self, now: float) -> bytes:
        """The file's content."""
        self.streaks = {key: own for key, own in self.streaks.items() if not own.is_over(now)}
        self.saved_at = now, time.time()
        return msgspec.json.encode(self)

    @staticmethod
    def decode(content: bytes, now: float) -> "Ledger":
        """A board without a clock may start in the past, which counts as no time at all."""
        ledger = msgspec.json.decode(content, type=Ledger)
        shift = now - ledger.saved_at[0] - max(time.time() - ledger.saved_at[1], 0)
        for streak in ledger.streaks.values():
            streak.at += shift
        if ledger.under_way:
            ledger.streaks.setdefault(ledger.under_way, Streak()).fail(now, is_strike=True)
        ledger.under_way = None
        return ledger


def key_or_nameless(name: str | None) -> str:
    """What stands for a claim's name."""
    return key_of(name) if name else NAMELESS
