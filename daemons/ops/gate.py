"""The rules for hardware: which messages open a door."""

import time

import msgspec

from ...messages import AttemptId

_MAX_AHEAD_SECONDS = 5  # a decision lasts 3 s; one that claims more shows that a clock is wrong
_MEMORY_SECONDS = 600  # for as long as the daemon refuses to use an id again


class _Decision(msgspec.Struct):
    attempt: AttemptId
    door: str
    decision: str
    expires: float


class Gate:
    """Silence, like everything else, is refusal."""

    def __init__(self, door: str) -> None:
        self._door = door
        self._used: dict[AttemptId, float] = {}

    def opens(self, payload: bytes, retained: bool, now: float) -> bool:
        """True for an accept at this door that is fresh and has not been acted on."""
        return self.refusal(payload, retained, now) is None

    def refusal(self, payload: bytes, retained: bool, now: float) -> str | None:
        """None if the door is to open. Otherwise why not; that is empty unless it was an accept."""
        try:
            heard = msgspec.json.decode(payload, type=_Decision)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return ""
        if heard.decision != "accept":
            return ""
        if heard.door != self._door:
            return "it is for another door"
        if retained:
            return "it was retained"
        steady = time.monotonic()  # a clock that is set back must not revive an accept
        self._used = {attempt: until for attempt, until in self._used.items() if until > steady}
        if heard.attempt in self._used:
            return "it came before"
        if not 0 < (left := heard.expires - now) < _MAX_AHEAD_SECONDS:
            return f"it expires in {left:.1f} s; do the clocks agree?"
        self._used[heard.attempt] = steady + _MEMORY_SECONDS
        return None
