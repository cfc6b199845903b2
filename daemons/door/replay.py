"""Refusing a copy of audio that enrolled someone, or that was heard at a door."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ...dsp.copies import copy_score
from ...dsp.fingerprint import Fingerprinter, from_bytes, query_of
from ...dsp.landmarks import landmarks, shares_run
from ...dsp.voice import Voice
from ...io.audio import convert
from ...speakers.snapshot import Member
from ...speakers.store import key_of
from .packets import Packet
from .tapes import RECENT, Tape, TapeId, Tapes
from .visit import Visit


@dataclass
class _RunOn:
    """A visit that has had its decision, and still takes audio."""

    visit: Visit
    tape: TapeId | None  # besides RECENT
    fingerprinter: Fingerprinter | None = None  # until any audio has been recorded


class ReplayGuard:
    """Puts every visit's audio on tapes, and what follows it until the visit's deadline."""

    def __init__(self, tapes: Tapes) -> None:
        self._tapes = tapes
        self._running_on: dict[str, _RunOn] = {}  # by door

    def heard_so_far(self, name: str | None) -> Mapping[TapeId, Tape]:
        """What has been refused, for a visit under `name` that starts now."""
        self._catch_up(key := key_of(name) if name else None)
        tapes = self._tapes.all.copy()
        refused = [(key, "refused")] if key else [own for own in tapes if own[1] == "refused"]
        return {own: tapes[own] for own in (RECENT, *refused) if own in tapes}

    def is_copy(self, speaker: Member, visit: Visit, voice: Voice) -> bool:
        """Whether `voice` has been heard before.

        What was refused during the visit does not count: the next door may have overheard it.
        """
        self._catch_up(key := key_of(speaker.name))
        tapes = [visit.heard_before.get(own, Tape()) for own in (RECENT, (key, "refused"))]
        tapes.append(self._tapes.all.get((key, "accepted"), Tape()))
        stored = [speaker.acoustics.fingerprint, *(from_bytes(tape.content) for tape in tapes)]
        if copy_score(query_of(voice), np.concatenate(stored)) >= 1:
            return True
        old = np.frombuffer(self._tapes.all.get((key, "f32"), Tape()).content, np.float32)
        known = np.concatenate([speaker.acoustics.landmarks, old.reshape(-1, 2)])
        return len(known) > 0 and shares_run(landmarks(convert(voice.pcm, voice.rate)), known)

    def remember(self, door: str, visit: Visit, name: str | None, is_accepted: bool) -> None:
        """Take over a visit that has ended, as speech under `name`."""
        self.end_run_on(door)
        visit.run_on()
        tape = (key_of(name), "accepted" if is_accepted else "refused") if name else None
        self._running_on[door] = _RunOn(visit, tape)

    def run_on(self, door: str, packet: Packet) -> None:
        """What the owner says after an early decision would open the door just as well."""
        if (own := self._running_on.get(door)) and own.visit.takes(packet):
            own.visit.keep(packet)

    def turned_away(self, door: str, visit: Visit) -> None:
        """An enrolled person whose claim was refused unheard may well talk anyway."""
        before = self._running_on.get(door)
        self.remember(door, visit, None, is_accepted=False)
        self._running_on[door].tape = before.tape if before else None  # they may still be talking

    def tick(self, door: str, now: float) -> None:
        """Put what has come on the tapes, and take no more once the deadline has passed."""
        if own := self._running_on.get(door):
            self._record(own)
            if now > own.visit.deadline:
                del self._running_on[door]

    def end_run_on(self, door: str) -> None:
        """Take no more."""
        if own := self._running_on.pop(door, None):
            self._record(own)

    def _catch_up(self, key: str | None) -> None:
        """Others' run-ons are a tick behind at most, and with many doors not worth the time."""
        for own in self._running_on.values():
            if not own.fingerprinter or (own.tape and own.tape[0] == key):
                self._record(own)

    def _record(self, own: _RunOn) -> None:
        if own.visit.has_unread:
            own.fingerprinter = own.fingerprinter or Fingerprinter(own.visit.rate)
            if frames := own.fingerprinter.push(own.visit.unread()).tobytes():
                for tape in filter(None, [RECENT, own.tape]):
                    self._tapes.append(tape, frames)


def warm_up(voice: Voice) -> None:
    """Compile the kernels before a door needs them."""
    copy_score(query_of(voice), Fingerprinter(voice.rate).push(voice.pcm))
    shares_run(marks := landmarks(voice.pcm), marks)
    voice.levels_db()
