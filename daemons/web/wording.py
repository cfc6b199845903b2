"""The daemon's codes in words that need no manual."""

import time
from typing import Literal

from ...messages import Reason, Score
from ...speakers.history import Change

Tone = Literal["good", "bad", "warn", "plain"]

# A label, its tone, and what it means.
EVENTS: dict[Reason | Change, tuple[str, Tone, str]] = {
    "match": ("Let in", "good", "The voice matched."),
    "mismatch": ("Another voice", "bad", "The voice did not match the recordings."),
    "not_proven": ("Not sure enough", "warn", "The talk ended before the door was sure."),
    "too_little_speech": ("Too short", "warn", "There was too little speech to judge."),
    "wrong_words": ("Wrong words", "bad", "The words that the door asked for were not heard."),
    "too_faint": ("Too faint", "warn", "The voice was far fainter than usual at this door."),
    "replay": ("A recording", "bad", "This very sound has been heard before."),
    "locked_out": ("Locked out", "bad", "There had been five failures in a row under this name."),
    "unknown_speaker": ("Not enrolled", "bad", "Nobody has the name or card that was given."),
    "not_allowed": ("Not allowed here", "bad", "The settings keep this person from this door."),
    "bad_claim": ("Unreadable request", "warn", "The reader's message could not be understood."),
    "superseded": ("Interrupted", "plain", "Another attempt began."),
    "no_audio": ("Nothing heard", "warn", "No sound arrived from the door's microphone."),
    "timeout": ("Out of time", "warn", "The sound stopped before there was a decision."),
    "lag": ("Too slow", "warn", "The door service or the network was running behind."),
    "source_lost": ("No microphone", "warn", "The door's microphone or camera was not working."),
    "enrolling": ("Door busy", "plain", "Someone was being recorded at this door."),
    "conflict": ("Two services", "warn", "Two door services were answering for this door."),
    "stopping": ("Restarting", "plain", "The door service was stopping, or had new settings."),
    "fault": ("Fault", "warn", "Something was damaged; the door service's log says what."),
    "enrolled": ("Recorded", "plain", "A person was enrolled, or their recordings changed."),
    "removed": ("Removed", "plain", "A person was removed, with their recordings."),
    "unlocked": ("Lockout ended", "plain", "Someone ended a lockout."),
}
# A label, its tone, and what to mend.
STATES: dict[str, tuple[str, Tone, str]] = {
    "ready": ("Ready", "good", ""),
    "starting": ("Starting", "plain", ""),
    "enrolling": ("Recording someone", "plain", ""),
    "stopping": ("Stopping", "plain", ""),
    "offline": ("Offline", "bad", "The door service, streamverd, does not answer for this door."),
    "lag": ("Too slow", "bad", "Nobody gets in. Check the network, and how busy the machine is."),
    "source_lost": ("No microphone", "bad", "Nobody gets in until the microphone works again."),
    "conflict": ("Two services", "bad", "Nobody gets in until one of the two is stopped."),
    "fault": ("Fault", "bad", "Nobody gets in until this is mended."),
}


def sentence(text: str) -> str:
    """An error message as a sentence."""
    return text[:1].upper() + text[1:] + "." * (not text.endswith("."))


def when(unix_time: float) -> str:
    """By this machine's clock, with no more of the date than it takes."""
    then, now = time.localtime(unix_time), time.localtime()
    date = "Today" if then[:3] == now[:3] else "%-d %b" if then[0] == now[0] else "%-d %b %Y"
    return time.strftime(f"{date} %H:%M", then)


def sureness(score: Score) -> float:
    """The evidence, from 0 at the bound for a reject to 1 at that for an accept."""
    share = ((score.evidence or 0) - score.reject_below) / (score.accept_above - score.reject_below)
    return round(min(max(share, 0), 1), 2)
