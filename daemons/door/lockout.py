"""Bounding what persistence gains: a lockout for each name, and a stricter bound for all."""

import math

import msgspec

from ...speakers.store import key_of

NAMELESS = "nameless"  # in place of a key
FAILURES = 5
FIRST_SECONDS = 60.0
LONGEST_SECONDS = 900.0
HALF_LIFE_SECONDS = 4 * 3600.0  # of a strike
_RETRY_SECONDS = 60.0  # within which a near miss is taken for the owner's own first try
_LEAST_STRIKES = 0.01


class Streak(msgspec.Struct):
    """One name's failures at one door. A strike is a failure that had a chance of an accept."""

    failures: int = 0  # towards the next lockout
    next_seconds: float = FIRST_SECONDS
    locked_seconds: float = 0.0  # from `at`
    strikes: float = 0.0  # as of `at`
    near_misses: int = 0  # among the latest strikes
    at: float = 0.0

    def seconds_left(self, now: float) -> float:
        """Of the lockout."""
        return max(self.at + self.locked_seconds - now, 0.0)

    def strikes_left(self, now: float) -> float:
        """Strikes fade."""
        return self.strikes * math.exp2(min(self.at - now, 0) / HALF_LIFE_SECONDS)

    def fail(self, now: float, is_strike: bool, is_near_miss: bool = False) -> None:
        """Count an attempt that had speech and no accept."""
        self._bring_to(now)
        self.failures, self.strikes = self.failures + 1, self.strikes + is_strike
        self.near_misses += is_strike and is_near_miss
        if self.failures == FAILURES:
            self.failures, self.near_misses, self.locked_seconds = 0, 0, self.next_seconds
            self.next_seconds = min(2 * self.next_seconds, LONGEST_SECONDS)

    def succeed(self, now: float) -> None:
        """An accept ends the streak, but leaves the strikes that may be someone else's."""
        self._bring_to(now)
        self.strikes = max(self.strikes - self.near_misses, 0)
        self.failures, self.near_misses, self.next_seconds = 0, 0, FIRST_SECONDS

    def is_over(self, now: float) -> bool:
        """Whether it can be forgotten."""
        is_fresh = not self.failures and self.next_seconds == FIRST_SECONDS
        return self.strikes_left(now) < _LEAST_STRIKES and (is_fresh or now - self.at > 86_400)

    def _bring_to(self, now: float) -> None:
        if now - self.at > _RETRY_SECONDS:
            self.near_misses = 0
        self.strikes, self.locked_seconds = self.strikes_left(now), self.seconds_left(now)
        self.at = now


def stricter(strikes_here: float, strikes_elsewhere: float, rate: float) -> float:
    """By how much to divide the false-accept `rate`.

    It stops at 10 for a rate of 1% and at 3 for 0.1%, or failing would shut out a clear match too.
    """
    strikes = strikes_here + strikes_elsewhere / 4
    return min((1 + strikes / 2) ** 2, 100 * math.sqrt(rate))


def key_or_nameless(name: str | None) -> str:
    """What stands for a claim's name."""
    return key_of(name) if name else NAMELESS
