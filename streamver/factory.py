"""From settings to an engine: the one place where the scorer and the second stage are chosen."""

import logging
import uuid
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from .engine import Engine
from .errors import SettingsError
from .models.background import BUNDLED, BUNDLED_WITH_0_2, Background
from .models.migration import FORMER_BUNDLED
from .scoring.scorer import Scorer
from .scoring.second_stage import SecondStage, load_calibration
from .scoring.shared import SharedSearch
from .settings import ScoringSettings, Settings

log = logging.getLogger(__name__)


def load_engine(settings: Settings) -> Engine:
    """Load the models that `settings` name."""
    background = Background.load(settings.background or _bundled(settings))
    for section in ("frontend", "model"):
        if getattr(settings, section) not in (None, getattr(background.header, section)):
            raise SettingsError(
                f"the background model was not trained with this [{section}]; "
                "make one with `streamver train --config`, and name it with --background"
            )
    second_stage = SecondStage.load(settings.confirm, background) if settings.confirm else None
    return Engine(settings, background, make_scorer(background, settings.scoring), second_stage)


def _bundled(settings: Settings) -> Path:
    """A user's own second-stage calibration holds only with the model that it was measured with."""
    own = settings.confirm.calibration if settings.confirm else None
    if own and load_calibration(own).background == FORMER_BUNDLED:
        log.warning(
            "%s needs the weaker model of 0.2.0; run `streamver calibrate-model` again", own
        )
        return BUNDLED_WITH_0_2
    return BUNDLED


def make_scorer(background: Background, scoring: ScoringSettings) -> Scorer[Any]:
    """The scorer for a model's kind of speakers. Only the default's code is imported up front."""
    if scoring.search == "shared" and background.header.model.moves_only_means:
        return SharedSearch(background.adaptation, scoring.beam)
    from .papers.scorers import papers_scorer

    return papers_scorer(background, scoring)


@dataclass(frozen=True)
class EngineHandle:
    """Stands for an engine in jobs for other processes, each of which loads it once."""

    settings: Settings = field(compare=False)
    number: uuid.UUID = field(default_factory=uuid.uuid4)

    def engine(self) -> Engine:
        """This process' engine."""
        return _loaded(self)


@lru_cache(1)
def _loaded(handle: EngineHandle) -> Engine:
    return load_engine(handle.settings)
