"""Enrolling and calibrating, as the commands and the console both do it."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from .dsp.arrays import Pcm
from .evaluation.site import expect
from .io.audio import RATE, gather
from .speakers.checks import ENOUGH_SPEECH_SECONDS
from .speakers.recording import SpeechMeter
from .verifier import Verifier

_MAX_SECONDS = 90  # of audio from one person
_GUEST_SECONDS = 12.0  # of speech
_HANDOVER_SECONDS = 1.5  # without speech, between two guests


class Progress(Protocol):
    """What people are shown while they are recorded."""

    def say(self, text: str) -> None:
        """Tell them what to do."""

    def speech(self, seconds: float, wanted: float) -> None:
        """Show how much speech there has been."""


def record_speech(
    verifier: Verifier,
    blocks: Iterator[Pcm],
    progress: Progress,
    seconds: float = ENOUGH_SPEECH_SECONDS + 2,
) -> Pcm:
    """Take from `blocks` until they have held `seconds` of speech."""

    def until_enough() -> Iterator[Pcm]:
        meter, n_samples = SpeechMeter(verifier.engine.background.header.frontend), 0
        for block in blocks:
            yield block
            meter.push(block)
            progress.speech(min(meter.seconds, seconds), seconds)
            n_samples += len(block)
            if meter.seconds >= seconds or n_samples > _MAX_SECONDS * RATE:
                return

    return gather(until_enough())


def record_guests(
    verifier: Verifier, blocks: Iterator[Pcm], progress: Progress, n_guests: int
) -> list[Pcm]:
    """Record people in turn, with a pause between them. There are fewer if the audio ends."""
    guests: list[Pcm] = []
    while len(guests) < n_guests and (not guests or _wait_for_a_pause(verifier, blocks)):
        progress.say(f"Guest {len(guests) + 1} of {n_guests}, please talk.")
        guests.append(record_speech(verifier, blocks, progress, _GUEST_SECONDS))
        progress.say("Thank you. Please stop.")
    return [pcm for pcm in guests if len(pcm) >= _GUEST_SECONDS / 2 * RATE]


def enrol(
    verifier: Verifier, name: str, audio: Sequence[Pcm], add: bool, replace: bool, door: str | None
) -> list[str]:
    """Store a voice; return what to tell the user."""
    record = verifier.enrol_recordings(name, audio, add=add, replace=replace, door=door)
    lines = [f"Enrolled {record.name} with {record.speech_seconds:.1f} s of speech."]
    if record.speech_seconds < ENOUGH_SPEECH_SECONDS:
        lines.append(f"{ENOUGH_SPEECH_SECONDS:.0f} s or more works better, so add a recording.")
    return lines


def calibrate(verifier: Verifier, voices: Sequence[Pcm], door: str | None) -> list[str]:
    """Store a door's other voices; return what to expect there."""
    record = verifier.calibrate(voices, RATE, door)
    enrolled = [member.profile for member in verifier.profiles.peers()]
    seen = expect(verifier.engine, voices, enrolled)
    own_rate = door and verifier.settings.door(door).false_accept_rate
    rate = own_rate or verifier.settings.decision.false_accept_rate
    tables = [verifier.engine.deciding_fit(has_site).thresholds for has_site in (True, False)]
    now, before = (table.owners_accepted(rate) for table in tables)
    lines = [
        f"Calibrated with {len(voices)} voices and {record.speech_seconds:.0f} s of speech.",
        f"Expect false accepts in at most {100 * rate:g}% of strangers' attempts.",
        f"At simulated doors, {now:.0%} of owners are then accepted ({before:.0%} uncalibrated).",
    ]
    if seen.strangers:
        lines.append(
            f"As strangers, they got in {seen.strangers_accepted} of {seen.strangers} times."
        )
    if seen.owners:
        counts = f"{seen.owners_accepted} of {seen.owners}"
        lines.append(f"As owners, {counts} did; on another day, expect fewer.")
    return lines


def _wait_for_a_pause(verifier: Verifier, blocks: Iterator[Pcm]) -> bool:
    meter, n_quiet = SpeechMeter(verifier.engine.background.header.frontend), 0
    for block in blocks:
        n_quiet = 0 if meter.push(block) else n_quiet + len(block)
        if n_quiet >= _HANDOVER_SECONDS * RATE:
            return True
    return False
