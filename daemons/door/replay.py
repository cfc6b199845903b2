"""Refusing a copy of audio that enrolled someone, or that was heard at a door."""

import math
from collections.abc import Collection, Mapping

import numpy as np

from ...dsp.copies import copy_score
from ...dsp.fingerprint import Fingerprinter, from_bytes, query_of
from ...dsp.landmarks import landmarks, shares_run
from ...dsp.voice import Voice
from ...io.audio import convert
from ...speakers.snapshot import Member
from ...speakers.store import key_of
from .packets import Packet
from .tapes import NAMELESS, Tape, TapeId, Tapes
from .visit import Visit


class ReplayGuard:
    """Puts every visit's audio on a tape, and what follows it until the visit's deadline."""

    def __init__(self, tapes: Tapes) -> None:
        self._tapes = tapes
        self._running_on: dict[str, tuple[TapeId, Visit, Fingerprinter]] = {}  # by door

    def heard_so_far(self, name: str | None) -> Mapping[TapeId, Tape]:
        """The tapes, for a visit under `name` that starts now."""
        self._catch_up((key_of(name), NAMELESS) if name else None)
        return self._tapes.all.copy()

    def is_copy(self, speaker: Member, visit: Visit, voice: Voice) -> bool:
        """Whether `voice` has been heard from `speaker` before.

        What was refused during the visit does not count: the next door may have overheard it.
        """
        self._catch_up([key := key_of(speaker.name)])
        tapes = [visit.heard_before.get((own, "refused"), Tape()) for own in (key, NAMELESS)]
        tapes.append(self._tapes.all.get((key, "accepted"), Tape()))
        stored = [speaker.acoustics.fingerprint, *(from_bytes(tape.content) for tape in tapes)]
        if copy_score(query_of(voice), np.concatenate(stored)) >= 1:
            return True
        old = np.frombuffer(self._tapes.all.get((key, "f32"), Tape()).content, np.float32)
        known = np.concatenate([speaker.acoustics.landmarks, old.reshape(-1, 2)])
        return len(known) > 0 and shares_run(landmarks(convert(voice.pcm, voice.rate)), known)

    def remember(self, door: str, visit: Visit, accepted: str | None) -> None:
        """Take over a visit that has ended, with or without someone `accepted`."""
        self.end_run_on(door)
        if visit.rate:
            name = accepted or visit.name
            tape = key_of(name) if name else NAMELESS, "accepted" if accepted else "refused"
            visit.run_on()
            self._running_on[door] = tape, visit, Fingerprinter(visit.rate)

    def run_on(self, door: str, packet: Packet) -> None:
        """What the owner says after an early decision would open the door just as well."""
        if door in self._running_on and (visit := self._running_on[door][1]).takes(packet):
            visit.keep(packet)

    def end_run_on(self, door: str, now: float = math.inf) -> None:
        """Put what has come on its tape, and take no more if the visit's deadline has passed."""
        if door in self._running_on:
            self._record(*self._running_on[door])
            if now > self._running_on[door][1].deadline:
                del self._running_on[door]

    def _catch_up(self, keys: Collection[str] | None) -> None:
        for tape, visit, fingerprinter in self._running_on.values():
            if keys is None or tape[0] in keys:
                self._record(tape, visit, fingerprinter)

    def _record(self, tape: TapeId, visit: Visit, fingerprinter: Fingerprinter) -> None:
        if len(pcm := visit.unread()) and len(frames := fingerprinter.push(pcm)):
            self._tapes.append(tape, frames.tobytes())


def warm_up(voice: Voice) -> None:
    """Compile the kernels before a door needs them."""
    copy_score(query_of(voice), Fingerprinter(voice.rate).push(voice.pcm))
    shares_run(marks := landmarks(voice.pcm), marks)
    voice.levels_db()
