"""One door's rules: claims, deadlines and guards.

This is a synchronous state machine that is handed the time. Every attempt leaves it through
`_close`, once, and there an accept must get past `_last_check`.
"""

import logging
import uuid
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from ...attempt import Attempt
from ...dsp.arrays import Floats
from ...dsp.voice import Voice
from ...errors import StreamverError
from ...messages import Prompt, Reason, Score, Update, Verdict
from ...speakers.store import key_of
from ...verifier import Verifier
from .door_guards import DoorGuards
from .guards import Guards
from .intake import Intake, Recent
from .listening import Listener
from .outlet import Outcome, Outlet
from .packets import BadPacketError, Claim, Packet, read_claim
from .view import View
from .visit import Visit

GRACE_SECONDS = 2.0
LOADING_SECONDS = 1.0  # that an attempt waits for a change in the store to reach the door
_REMEMBERED_IDS = 1_024
_ID_SECONDS = 600.0  # a board that counts its claims from one may have been restarted since

Refusal = tuple[Verdict, Reason]

log = logging.getLogger(__name__)


@dataclass
class Memory:
    """What a door keeps through reconnections and reloads."""

    ids: Recent = field(default_factory=lambda: Recent(_REMEMBERED_IDS))
    counts: Counter[str] = field(default_factory=Counter)


class Door:
    """Turns claims and audio into exactly one decision per attempt.

    It scores those in its `view`. Of the store itself it only ever reads file stamps.
    """

    def __init__(
        self, name: str, verifier: Verifier, guards: Guards, outlet: Outlet, memory: Memory
    ) -> None:
        self.name, self.verifier, self.settings = name, verifier, verifier.settings.door(name)
        self.counts, self.intake = memory.counts, Intake(memory.counts)
        self._outlet, self._memory, self._replay = outlet, memory, guards.replay
        engine, listens = verifier.engine, self.settings.mode == "listen"
        self.guards = DoorGuards(guards, name, listens, engine.decision.min_speech_seconds)
        self._listener = Listener(engine.background.header.frontend) if listens else None
        self._hush: Callable[[], object] | None = None  # while the door itself is speaking
        self._visit: Visit | None = None
        self.view = View()
        self.barred: Reason | None = None

    def is_unchanged_in(self, verifier: Verifier) -> bool:
        """Whether `verifier` would make this very door."""
        new = verifier.settings.doors.get(self.name), verifier.engine, verifier.store.root
        return new == (self.settings, self.verifier.engine, self.verifier.store.root)

    def claim(self, payload: bytes, now: float) -> None:
        """Handle a message on the claim topic."""
        try:
            claim, sound = read_claim(payload), True
        except BadPacketError as error:
            claim, sound = Claim(attempt=error.attempt), False
        if now - self._memory.ids.when(claim.attempt) < _ID_SECONDS:
            self.counts["repeated_claims"] += 1
        elif not sound or (claim.speaker is None and self.settings.require_name):
            self._refuse(claim, ("undecided", "bad_claim"), now)
        elif visit := self._start(self._by_card(claim), now, overheard=False):
            for packet in self.intake.release(visit.id, now):
                self._hear(packet, now)

    def audio(self, packet: Packet, now: float) -> None:
        """Handle a packet from the door's source."""
        visit = self._visit
        if not self.intake.is_new(packet, now, may_restart=not (visit and visit.audio)):
            return
        if self._hush:
            return
        if packet.attempt is not None and self._listener:
            self._listener.disarm(now)
        if packet.attempt is not None and not (visit and visit.id == packet.attempt):
            self.intake.hold(packet, now)
            self._replay.run_on(self.name, packet)
        elif self._listener and packet.attempt is None:
            self._listen(self._listener, packet, now)
        else:
            self._hear(packet, now)

    def tick(self, now: float) -> None:
        """Let time pass, and take note of a new view."""
        paused = self._listener and self._listener.in_pause(now)
        if paused:
            self._replay.end_run_on(self.name)
        self._replay.tick(self.name, now)
        if visit := self._visit:
            if now > visit.deadline:
                self.abandon("timeout" if visit.audio else "no_audio", now)
            elif visit.ends_at_pause and paused:
                self._hear(Packet(None, visit.rate, b"", end=True), now)
            elif not visit.attempt:
                self._advance(visit, now)

    def bar(self, reason: Reason | None, now: float) -> None:
        """Serve nobody for `reason`, until called with None."""
        self.barred = reason
        if reason:
            self.abandon(reason, now)

    def abandon(self, reason: Reason, now: float) -> None:
        """End the running attempt, if there is one, without a verdict on the voice."""
        self._replay.end_run_on(self.name)
        if visit := self._visit:
            self._close(visit, now, ("undecided", reason))

    def _by_card(self, claim: Claim) -> Claim:
        """A card stands for its owner, unless someone has that name or the card has just gone."""
        snapshot, text = self.view.snapshot, claim.speaker or ""
        if (owner := snapshot.cards.get(text)) and not snapshot.stamp(key_of(text)):
            with suppress(StreamverError):
                if self.verifier.store.stamp(key := key_of(owner)) == snapshot.stamp(key):
                    return Claim(owner, claim.attempt)
        return claim

    def _start(self, claim: Claim, now: float, overheard: bool) -> Visit | None:
        if not (refusal := self._refusal(claim.speaker, now)):
            self.abandon("superseded", now)
            refusal = self._refusal(claim.speaker, now)  # that may have been the fifth failure
        if refusal:
            self._refuse(claim, refusal, now)
            return None
        self._visit = visit = self._new_visit(claim, now)
        visit.words = self.verifier.engine.recogniser.draw() if self.settings.challenge else ()
        visit.ends_at_pause = overheard and not visit.words
        visit.heard_before = self._replay.heard_so_far(visit.name)
        self.intake.begin_attempt()
        self._advance(visit, now)
        if self._visit:
            self._outlet.prompt(self.name, Prompt(visit.id, visit.words))
            if (device := self.settings.own_loudspeaker) is not None:
                self._hush = self._outlet.speak(device, visit.words, partial(self._spoken, visit))
        return self._visit

    def _new_visit(self, claim: Claim, now: float) -> Visit:
        engine = self.verifier.engine
        attempt = uuid.uuid4().hex if claim.attempt is None else claim.attempt
        self._memory.ids.add(attempt, now)
        seconds = (
            engine.max_answer_seconds if self.settings.challenge else engine.decision.max_seconds
        )
        return Visit(
            attempt,
            claim.speaker,
            now,
            now + seconds + GRACE_SECONDS,
            seconds,
            Update(claim.speaker),
        )

    def _spoken(self, visit: Visit, was_played: bool, now: float) -> None:
        """The visitor's time starts when the door falls silent."""
        if visit is self._visit:
            self._hush, visit.deadline = None, now + visit.max_seconds + GRACE_SECONDS
            if not was_played:
                self.abandon("fault", now)

    def _refusal(self, name: str | None, now: float) -> Refusal | None:
        """Why no attempt under `name` can succeed just now."""
        if self.barred:
            return "undecided", self.barred
        try:
            if name and not self.verifier.store.stamp(key_of(name)):
                return "reject", "unknown_speaker"
        except StreamverError as error:
            log.error("%s: %s", self.name, error)
            return "undecided", "fault"
        if name and not self.settings.admits(name):
            return "reject", "not_allowed"
        return ("reject", "locked_out") if self.guards.ledger.locked_seconds(name, now) else None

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
            self._replay.run_on(self.name, packet)
        elif self._hush:
            return
        elif not visit.takes(packet):
            self.counts["malformed"] += 1
        else:
            visit.keep(packet)
            self._advance(visit, now)

    def _advance(self, visit: Visit, now: float, rescored: Floats | None = None) -> None:
        """Take the visit as far as its audio allows."""
        try:
            if attempt := visit.attempt or self._begin(visit, now):
                self._score(visit, attempt, now, rescored)
        except Exception as error:  # every fault fails closed
            log.error("%s: %s", self.name, error, exc_info=not isinstance(error, StreamverError))
            self.abandon("fault", now)

    def _begin(self, visit: Visit, now: float) -> Attempt | None:
        """Start scoring, once there are candidates and the first packet has brought the rate."""
        if not visit.candidates and (refusal := self._find_candidates(visit, now)):
            self._close(visit, now, refusal)
        elif visit.candidates and visit.rate:
            engine, gallery = self.verifier.engine, visit.candidates.gallery
            rate = self.settings.false_accept_rate or engine.decision.false_accept_rate
            stricter = self.guards.stricter(rate, now)
            visit.attempt = engine.attempt(
                gallery, visit.name, visit.rate, rate, visit.words, stricter
            )
        return visit.attempt

    def _find_candidates(self, visit: Visit, now: float) -> Refusal | None:
        """Take them from the view. If the store is ahead of it, wait a moment for the next."""
        view, store = self.view, self.verifier.store
        key = key_of(visit.name) if visit.name else None
        is_behind = (
            view.snapshot.stamp(key) != store.stamp(key) if key else view.version != store.version()
        )
        if is_behind and now < visit.started + LOADING_SECONDS:
            self._outlet.want(key)
            return None
        if key and (is_behind or key in view.faults):
            return "undecided", "lag" if is_behind else "fault"
        if not key:
            visit.candidates = view.anyone
        elif member := view.snapshot.speakers.get(key):
            visit.candidates = self.verifier.claimed(
                member, view.snapshot.peers, view.site, self.name
            )
        return None if visit.candidates else ("reject", "unknown_speaker")

    def _score(self, visit: Visit, attempt: Attempt, now: float, rescored: Floats | None) -> None:
        is_due = attempt.push(visit.unread(), visit.has_ended)
        if not is_due and rescored is None:
            return
        for update in attempt.updates(rescored):
            visit.update = update
            if update.evidence is not None:
                visit.trace.append((update.speech_seconds, update.evidence))
                if len(visit.trace) == 1:
                    self.guards.scored(visit)
            if update.decision:
                self._close(visit, now)
            else:
                self._publish_score(visit, attempt, update)
        if attempt.rescoring and not visit.rescoring:
            visit.rescoring = self._outlet.rescore(
                attempt.rescoring, partial(self._rescored, visit)
            )

    def _rescored(self, visit: Visit, evidence: Floats | None, now: float) -> None:
        if visit is not self._visit:
            return
        visit.rescoring = None
        if evidence is None:
            self.abandon("fault", now)
        else:
            self._advance(visit, now, evidence)

    def _objection(self, visit: Visit, speaker: str, voice: Voice) -> Refusal | None:
        assert visit.candidates
        member, peers = visit.candidates.members[speaker], self.view.snapshot.peers
        reason = self.guards.objection(visit, member, voice, peers)
        return ("reject", reason) if reason else None

    def _last_check(self, visit: Visit, speaker: str, voice: Voice, now: float) -> Refusal | None:
        """Much may have changed since the claim. The disk comes first, the clock last."""
        assert visit.candidates
        member, key = visit.candidates.members[speaker], key_of(speaker)
        if key in self.view.faults:
            return "undecided", "fault"
        if refusal := self._objection(visit, speaker, voice):
            return refusal
        if self.verifier.store.stamp(key) != member.stamp:
            return "reject", "unknown_speaker"
        if refusal := self._refusal(speaker, now):
            return refusal
        now, is_lagging = self._outlet.clock()
        if is_lagging or now > visit.deadline:
            return "undecided", "lag" if is_lagging else "timeout"
        return None

    def _close(self, visit: Visit, now: float, refusal: Refusal | None = None) -> None:
        """End the visit with `refusal`, or as its attempt has decided if the guards agree."""
        update, attempt, is_scored = visit.update, visit.attempt, not refusal
        voice = attempt.voice() if attempt and attempt.voice and visit.trace else None
        if is_scored and update.decision == "accept":
            assert voice
            refusal = self._last_check(visit, str(update.speaker), voice, now)
        elif is_scored and update.reason == "not_proven" and visit.name and voice:
            refusal = self._objection(visit, visit.name, voice)  # the more telling reason
        if refusal:
            update = update._replace(speaker=visit.name, decision=refusal[0], reason=refusal[1])
        self._visit, hush, self._hush = None, self._hush, None
        if hush:
            hush()
        if visit.rescoring:
            visit.rescoring.cancel()  # or other doors would queue behind it
        if is_scored and attempt:
            self._publish_score(visit, attempt, update)
        self._conclude(visit, update, voice, now)
        if self._listener and not self._listener.in_pause(now):
            self._listener.disarm(now)

    def _conclude(self, visit: Visit, update: Update, voice: Voice | None, now: float) -> None:
        """Publish the decision, and let the guards learn from it."""
        is_accept, guards = update.decision == "accept", self.guards
        if not is_accept:
            guards.failed(visit, update, now)  # first, for the decision to tell of a lockout
        locked_seconds = guards.ledger.locked_seconds(visit.name, now)
        bound = visit.attempt.test.accept_above if visit.attempt else None
        levels = voice.levels_db() if voice else ()
        is_published = self._publish(
            Outcome(visit.id, update, locked_seconds, visit.trace, bound, *levels)
        )
        if is_accept and is_published and levels:
            guards.accepted(visit, str(update.speaker), levels[0], now)
        elif is_accept:
            guards.failed(visit, update, now)
        if visit.attempt:  # or the daemon has not listened, and a sender may try again
            self._replay.remember(self.name, visit, update.speaker, is_accept)

    def _refuse(self, claim: Claim, refusal: Refusal, now: float) -> None:
        """Answer a claim that starts no attempt."""
        visit, (verdict, reason) = self._new_visit(claim, now), refusal
        seconds = (
            self.guards.ledger.locked_seconds(visit.name, now) if reason == "locked_out" else 0
        )
        self._publish(
            Outcome(visit.id, visit.update._replace(decision=verdict, reason=reason), seconds)
        )
        if reason in ("locked_out", "not_allowed") and not self._visit:
            self._replay.turned_away(self.name, visit)

    def _publish_score(self, visit: Visit, attempt: Attempt, update: Update) -> None:
        bounds = attempt.test.reject_below, attempt.test.accept_above
        self._outlet.score(self.name, Score(visit.id, *update[:4], *bounds))

    def _publish(self, outcome: Outcome) -> bool:
        is_published = self._outlet.decide(self.name, outcome)
        self.counts[str(outcome.update.decision) if is_published else "dropped"] += 1
        return is_published
