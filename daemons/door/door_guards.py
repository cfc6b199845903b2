"""The guards as one door applies them: what they refuse, and what they learn from each visit."""

from collections.abc import Iterable

from ...dsp.voice import Voice
from ...messages import Reason, Update
from ...speakers.snapshot import Member
from .guards import Guards
from .ledger import Ledger
from .lockout import key_or_nameless
from .visit import Visit

FAINT_DB = 14.0  # under the usual level
_NO_CHANCE = ("wrong_words", "replay", "too_faint")  # of an accept, however the voice had scored


class DoorGuards:
    """`listens` says that passing remarks start the door's attempts."""

    def __init__(self, guards: Guards, door: str, listens: bool, min_speech_seconds: float) -> None:
        self._guards, self._door, self.replay = guards, door, guards.replay
        self._listens, self._min_speech_seconds = listens, min_speech_seconds

    @property
    def ledger(self) -> Ledger:
        """What this door has learnt."""
        return self._guards.ledgers[self._door]

    def stricter(self, rate: float, now: float) -> float:
        """By how much to divide the false-accept `rate` of an attempt that starts now."""
        return self._guards.stricter(self._door, rate, now)

    def objection(
        self, visit: Visit, speaker: Member, voice: Voice, peers: Iterable[Member]
    ) -> Reason | None:
        """Why this audio must not let `speaker` in, however well it matches."""
        members = {own.name: own for own in (*peers, speaker)}.values()
        usual = self.ledger.usual_db(speaker.name, self._door, members)
        if usual is not None and voice.levels_db()[0] < usual - FAINT_DB:
            return "too_faint"
        return "replay" if self.replay.is_copy(speaker, visit, voice) else None

    def scored(self, visit: Visit) -> None:
        """From a visit's first score on, cutting the power gains nothing."""
        self._changing().under_way = key_or_nameless(visit.name)

    def accepted(self, visit: Visit, speaker: str, level_db: float, now: float) -> None:
        """Learn from an accept that has been published."""
        ledger = self._changing()
        ledger.streak(visit.name).succeed(now)
        ledger.accept(speaker, level_db)
        ledger.under_way = None

    def failed(self, visit: Visit, update: Update, now: float) -> None:
        """Learn from a visit that has opened nothing."""
        if not visit.trace and update.reason != "wrong_words":
            return
        ledger = self._changing()
        ledger.under_way, ledger.listens = None, self._listens
        if update.reason != "unknown_speaker":  # of whom nothing may be kept
            is_enough = update.speech_seconds >= self._min_speech_seconds
            is_strike = is_enough and update.reason not in _NO_CHANCE
            ledger.streak(visit.name).fail(now, is_strike, update.reason != "mismatch")

    def _changing(self) -> Ledger:
        self._guards.changed.add(self._door)
        return self.ledger
