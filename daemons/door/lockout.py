"""Slowing down someone who tries again and again."""

import math
from dataclasses import dataclass

FAILURES = 5
FIRST_SECONDS = 60.0
LONGEST_SECONDS = 900.0


@dataclass
class _Streak:
    failures: int = 0
    locked_until: float = -math.inf
    next_seconds: float = FIRST_SECONDS


class Lockout:
    """One door's failures by claimed name; None stands for all attempts without a name."""

    def __init__(self) -> None:
        self._streaks: dict[str | None, _Streak] = {}

    def is_locked(self, name: str | None, now: float) -> bool:
        """Whether attempts under `name` are refused."""
        return name in self._streaks and now < self._streaks[name].locked_until

    def fail(self, name: str | None, now: float) -> None:
        """Count an attempt that was scored and not accepted."""
        streak = self._streaks.setdefault(name, _Streak())
        streak.failures += 1
        if streak.failures == FAILURES:
            longer = min(2 * streak.next_seconds, LONGEST_SECONDS)
            self._streaks[name] = _Streak(0, now + streak.next_seconds, longer)

    def succeed(self, name: str | None) -> None:
        """An accept clears the slate."""
        self._streaks.pop(name, None)
