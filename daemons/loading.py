"""All that follows from a settings file, loaded and warm."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from ..engine import Engine
from ..errors import SettingsError
from ..io.audio import RATE
from ..models.background import probe_speech
from ..models.hub import locate
from ..models.recogniser import PosteriorStream
from ..scoring.alignment import WordCheck
from ..settings import Settings, load_settings
from ..verifier import Verifier
from .audio.loudspeaker import spoken
from .door import replay
from .mqtt.broker import Broker


@dataclass(frozen=True)
class Setup:
    """`engine_source` is all that the engine was made from; while it is equal, the engine stays."""

    verifier: Verifier
    broker: Broker
    engine_source: object

    @classmethod
    def load(cls, config: Path, old: Self | None = None) -> Self:
        """Raise StreamverError for anything that would keep a door from working."""
        settings = load_settings(config)
        if not settings.doors:
            raise SettingsError(f"{config} has no door; add one such as [doors.front]")
        broker, source = Broker(settings.mqtt), _engine_source(settings)
        engine = old.verifier.engine if old and old.engine_source == source else None
        verifier = Verifier(settings=settings, engine=engine)
        for door in settings.doors.values():
            door.admits("")  # refuses a list of `speakers` with an impossible name
            verifier.engine.test(1, has_site=False, false_accept_rate=door.false_accept_rate)
        verifier.store.listing()
        if old:
            verifier.inherit(old.verifier)
        if not engine:
            _warm_up(verifier.engine)
        if any(door.challenge for door in settings.doors.values()):
            _warm_up_challenge(verifier.engine, settings)
        return cls(verifier, broker, source)


def _engine_source(settings: Settings) -> object:
    confirm, stamps = settings.confirm, []
    stage = (locate(confirm), confirm.calibration) if confirm else ()
    for path in (settings.background, settings.recogniser, *stage):
        with suppress(OSError):
            stamps.append(path and os.stat(path).st_ctime_ns)
    sections = settings.frontend, settings.model, settings.scoring, settings.decision
    return settings.background, settings.recogniser, confirm, stamps, sections


def _warm_up(engine: Engine) -> None:
    """Run an attempt on a sample voice, so that no visitor waits for a kernel to compile."""
    speech = probe_speech()
    gallery = engine.gallery({"": engine.profiler.profile(speech)})
    attempt = engine.attempt(gallery, None, RATE)
    attempt.feed(speech)
    assert attempt.voice
    replay.warm_up(attempt.voice())


def _warm_up_challenge(engine: Engine, settings: Settings) -> None:
    recogniser = engine.recogniser
    if any(door.own_loudspeaker is not None for door in settings.doors.values()):
        spoken(recogniser.vocabulary)
    check = WordCheck([0], recogniser.header.n_classes, 100)
    check.push(
        PosteriorStream(recogniser).push(np.zeros(recogniser.header.frontend.rate, np.int16))
    )
