"""One door's rules: claims, deadlines, lockout and replay.

This is a synchronous state machine that is handed the time. Every attempt leaves it through
`_close`, once, and an accept must first get past `_objection`.
"""

import logging
import math
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

import numpy as np

from ...attempt import Attempt
from ...dsp.arrays import Floats
from ...errors import StreamverError, UnknownSpeakerError
from ...messages import AttemptId, Reason, Score, Update, Verdict
from ...scoring.step import Rescoring
from ...speakers.store import key_of
from ...verifier import Verifier
from .intake import Intake, Recent
from .listening import Listener
from .lockout import Lockout
from .packets import BadPacketError, Claim, Packet, read_claim
from .replay import ReplayGuard
from .visit import Visit

GRACE_SECONDS = 2.0
_REMEMBERED_IDS = 1_024
_ID_SECONDS = 600.0  # a board that counts its claims from one may have been restarted since

Reply = Callable[[Floats | None, float], None]  # the evidence, or None on failure; and the time

log = logging.getLogger(__name__)


class Outlet(Protocol):
    """Where a door's results go."""

    def score(self, door: str, score: Score) -> None:
        """Publish how an attempt is going."""

    def decide(self, door: str, attempt: AttemptId, update: Update, now: float) -> None:
        """Publish how it ended, as the door saw it at the time `now`."""

    def rescore(self, rescoring: Rescoring, reply: Reply) -> Future[Floats]:
        """Do the second stage's work elsewhere."""


@dataclass
class Memory:
    """What a door keeps through reconnections and reloads."""

    ids: Recent = field(default_factory=lambda: Recent(_REMEMBERED_IDS))
    lockout: Lockout = field(default_factory=Lockout)
    counts: Counter[str] = field(default_factory=Counter)


class Door:
    """Turns claims and audio into exactly one decision per attempt."""

    def __init__(
        self, name: str, verifier: Verifier, guard: ReplayGuard, outlet: Outlet, memory: Memory
    ) -> None:
        self.name, self.settings = name, verifier.settings.door(name)
        self.counts, self.intake = memory.counts, Intake(memory.counts)
        self._verifier, self._guard, self._outlet, self._memory = verifier, guard, outlet, memory
        self._max_seconds = verifier.settings.decision.max_seconds
        listens = self.settings.mode == "listen"
        self._listener = Listener(verifier.engine.background.header.frontend) if listens else None
        self._visit: Visit | None = None
        self.barred: Reason | None = None

    def claim(self, payload: bytes, now: float) -> None:
        """Handle a message on the claim topic."""
        try:
            claim, sound = read_claim(payload), True
        except BadPacketError as error:
            claim, sound = Claim(attempt=error.attempt), False
        if now - self._memory.ids.when(claim.attempt) < _ID_SECONDS:
            self.counts["repeated_claims"] += 1
        elif not sound or (claim.speaker is None and self.settings.require_name):
            self._refuse(claim, "undecided", "bad_claim", now)
        elif visit := self._start(claim, now, overheard=False):
            for packet in self.intake.release(visit.id, now):
                self._hear(packet, now)

    def audio(self, packet: Packet, now: float) -> None:
        """Handle a packet from the door's source."""
        visit = self._visit
        if not self.intake.is_new(packet, now, may_restart=not (visit and visit.audio)):
            return
        if packet.attempt is not None and self._listener:
            self._listener.disarm(now)
        if packet.attempt is not None and not (visit and visit.id == packet.attempt):
            self.intake.hold(packet, now)
            self._guard.run_on(self.name, packet)
        elif self._listener and packet.attempt is None:
            self._listen(self._listener, packet, now)
        else:
            self._hear(packet, now)

    def tick(self, now: float) -> None:
        """Let time pass."""
        paused = self._listener and self._listener.in_pause(now)
        self._guard.end_run_on(self.name, math.inf if paused else now)
        if visit := self._visit:
            if now > visit.deadline:
                self.abandon("timeout" if visit.audio else "no_audio", now)
            elif visit.overheard and paused:
                self._hear(Packet(None, visit.rate, b"", end=True), now)

    def bar(self, reason: Reason | None, now: float) -> None:
        """Serve nobody for `reason`, until called with None."""
        self.barred = reason
        if reason:
            self.abandon(reason, now)

    def abandon(self, reason: Reason, now: float) -> None:
        """End the running attempt, if there is one, without a verdict on the voice."""
        self._guard.end_run_on(self.name)
        if visit := self._visit:
            self._close(visit, visit.update._replace(decision="undecided", reason=reason), now)

    def _start(self, claim: Claim, now: float, overheard: bool) -> Visit | None:
        if not (refusal := self._refusal(claim.speaker, now)):
            self.abandon("superseded", now)
            refusal = self._refusal(claim.speaker, now)  # that may have been the fifth failure
        if refusal:
            self._refuse(claim, *refusal, now)
            return None
        deadline = now + self._max_seconds + GRACE_SECONDS
        update = Update(claim.speaker)
        self._visit = Visit(
            self._id_for(claim, now), claim.speaker, deadline, self._max_seconds, overheard, update
        )
        self.intake.begin_attempt()
        return self._visit

    def _refusal(self, name: str | None, now: float) -> tuple[Verdict, Reason] | None:
        """Why no attempt under `name` can succeed just now."""
        if self.barred:
            return "undecided", self.barred
        store = self._verifier.store
        try:
            if store.is_enrolling_at(self.name):
                return "undecided", "enrolling"
            if not (store.stamp(key_of(name)) if name else self._verifier.profiles.everyone()):
                return "reject", "unknown_speaker"
        except StreamverError as error:
            log.error("%s: %s", self.name, error)
            return "undecided", "fault"
        if name and not self.settings.admits(name):
            return "reject", "not_allowed"
        return ("reject", "locked_out") if self._memory.lockout.is_locked(name, now) else None

    def _listen(self, listener: Listener, packet: Packet, now: float) -> None:
        slices = listener.slices(packet, now)
        self.counts["too_fast"] += not slices
        for part in slices:
            remark = listener.hear(part, now)
            if remark and not self._visit and not self.barred:
                self._start(Claim(), now, overheard=True)
            else:
                remark = [part]
            for heard in remark:
                self._hear(heard, now)
            self.tick(now)

    def _hear(self, packet: Packet, now: float) -> None:
        if not (visit := self._visit):
            self._guard.run_on(self.name, packet)
        elif not visit.takes(packet):
            self.counts["malformed"] += 1
        else:
            with self._failing_closed(now):
                if not visit.attempt:
                    visit.attempt = self._verifier.attempt(visit.name, packet.rate, door=self.name)
                    site = self._verifier.site(self.name)
                    visit.stamps = self._verifier.candidates(visit.name, self.settings, site).stamps
                pcm = visit.keep(packet)
                visit.attempt.push(np.frombuffer(pcm, "<i2"), packet.end or pcm != packet.pcm)
                self._advance(visit, visit.attempt, now)

    def _advance(
        self, visit: Visit, attempt: Attempt, now: float, rescored: Floats | None = None
    ) -> None:
        for update in attempt.updates(rescored):
            visit.update = update
            if update.decision == "accept" and (objection := self._objection(visit, now)):
                verdict, reason = objection
                update = update._replace(speaker=visit.name, decision=verdict, reason=reason)
            bounds = attempt.test.reject_below, attempt.test.accept_above
            self._outlet.score(self.name, Score(visit.id, *update[:4], *bounds))
            if update.decision:
                self._close(visit, update, now)
        if attempt.rescoring and not visit.rescoring:
            reply = partial(self._rescored, visit, attempt)
            visit.rescoring = self._outlet.rescore(attempt.rescoring, reply)

    def _rescored(
        self, visit: Visit, attempt: Attempt, evidence: Floats | None, now: float
    ) -> None:
        if visit is not self._visit:
            return
        if evidence is None:
            self.abandon("fault", now)
            return
        with self._failing_closed(now):
            visit.rescoring = None
            self._advance(visit, attempt, now, evidence)

    def _objection(self, visit: Visit, now: float) -> tuple[Verdict, Reason] | None:
        """The last checks on an accept: the world may have changed since the claim."""
        speaker = visit.update.speaker
        if now > visit.deadline:
            return "undecided", "timeout"
        member = speaker and self._verifier.profiles.get(key_of(speaker))
        if not (speaker and member and member.stamp == visit.stamps[speaker]):
            return "reject", "unknown_speaker"
        if refusal := self._refusal(speaker, now):
            return refusal
        return None if self._guard.admit(self.name, speaker, visit) else ("reject", "replay")

    def _close(self, visit: Visit, update: Update, now: float) -> None:
        self._visit = None
        if visit.rescoring:
            visit.rescoring.cancel()  # or other doors would queue behind it
        if update.decision == "accept" and update.speaker:
            self._memory.lockout.succeed(visit.name)
        elif visit.attempt and visit.update.score is not None:
            self._memory.lockout.fail(visit.name, now)
        if self._listener and not self._listener.in_pause(now):
            self._listener.disarm(now)
        self._publish(visit.id, update, now)

    def _refuse(self, claim: Claim, verdict: Verdict, reason: Reason, now: float) -> None:
        self._publish(
            self._id_for(claim, now), Update(claim.speaker, decision=verdict, reason=reason), now
        )

    def _publish(self, attempt: AttemptId, update: Update, now: float) -> None:
        self.counts[str(update.decision)] += 1
        self._outlet.decide(self.name, attempt, update, now)

    def _id_for(self, claim: Claim, now: float) -> AttemptId:
        attempt = uuid.uuid4().hex if claim.attempt is None else claim.attempt
        self._memory.ids.add(attempt, now)
        return attempt

    @contextmanager
    def _failing_closed(self, now: float) -> Iterator[None]:
        try:
            yield
        except UnknownSpeakerError:  # removed between the claim and the audio
            if visit := self._visit:
                self._close(
                    visit, Update(visit.name, decision="reject", reason="unknown_speaker"), now
                )
        except Exception as error:
            log.error("%s: %s", self.name, error, exc_info=not isinstance(error, StreamverError))
            self.abandon("fault", now)
