"""How often someone gets in, and what would help."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...speakers.history import Event, Filter
from ...speakers.store import Record, Store

N_ATTEMPTS = 30  # the latest, since their last recording
_LEAST_ATTEMPTS = 4
_SELDOM = 0.7
_HEARD = (
    "match",
    "mismatch",
    "not_proven",
    "too_little_speech",
    "too_faint",
    "wrong_words",
    "timeout",
)
_SHORT_SECONDS = 2.0
_FAINT_DB = -50.0
_NOISY_DB = 15.0  # of speech over noise


class Standing(NamedTuple):
    """`advice` is empty unless they seldom get in."""

    n_attempts: int
    n_accepted: int
    advice: list[str]


def standings(store: Store, records: Sequence[Record]) -> list[Standing]:
    """One for each record. Strangers who claim the name count too: the door cannot tell."""
    filters = (Filter(record.name, what=_HEARD) for record in records)
    events = store.history.events(*filters, limit=N_ATTEMPTS)
    return [
        _standing([event for event in own if event.time >= record.time])
        for record, own in zip(records, events, strict=True)
    ]


def _standing(attempts: list[Event]) -> Standing:
    failures = [event for event in attempts if event.what != "match"]
    n_accepted, advice = len(attempts) - len(failures), []
    if len(attempts) >= _LEAST_ATTEMPTS and n_accepted < _SELDOM * len(attempts):
        # Of five causes, at least one accounts for a fifth of the failures.
        advice = [
            text for is_cause, text in _CAUSES if 5 * sum(map(is_cause, failures)) >= len(failures)
        ]
    return Standing(len(attempts), n_accepted, advice)


def _is_short(event: Event) -> bool:
    ran_out = event.what in ("too_little_speech", "not_proven", "timeout")
    return ran_out and (event.details.speech_seconds or 0) < _SHORT_SECONDS


def _is_faint(event: Event) -> bool:
    return event.what == "too_faint" or (event.details.level_db or 0) < _FAINT_DB


def _is_noisy(event: Event) -> bool:
    level, noise = event.details.level_db, event.details.noise_db
    return level is not None and noise is not None and level - noise < _NOISY_DB


def _is_unclear(event: Event) -> bool:
    return event.what == "wrong_words"


def _is_unexplained(event: Event) -> bool:
    return not any(own(event) for own in (_is_short, _is_faint, _is_noisy, _is_unclear))


_CAUSES: tuple[tuple[Callable[[Event], bool], str], ...] = (
    (_is_short, "Too short. They should keep talking until the door answers: a sentence or two."),
    (_is_faint, "Too faint. They should stand closer to the microphone, and face it."),
    (_is_noisy, "Too noisy. They should speak up, or the microphone needs a quieter place."),
    (_is_unclear, "The words are missed. They should wait for all of them, and say each clearly."),
    (_is_unexplained, "The voice differs. If it really was theirs, add a recording at the door."),
)
