"""Which of the papers' scorers a model and its settings call for."""

from typing import Any

from ..errors import SettingsError
from ..models.background import Background
from ..scoring.scorer import Scorer
from ..settings import ScoringSettings
from .expansion import KERNELS, Expansions
from .fresh import FreshMixtures
from .mixtures import Exact, Modeller, OwnSearch, TopC


def papers_scorer(background: Background, scoring: ScoringSettings) -> Scorer[Any]:
    """Any scorer but the shared search."""
    tree, settings = background.tree, background.header.model
    if settings.is_kernel_machine:
        from .machines import Machines  # needs the `papers` extra

        machines = Machines(settings, background.arrays["negatives/frames"])
        return Expansions(KERNELS[settings.kernel], machines.adapt)
    is_fresh = settings.speaker == "gmm"
    if scoring.search == "shared" or (scoring.search == "top" and is_fresh):
        raise SettingsError(
            f'`search = "{scoring.search}"` cannot score "{settings.speaker}" speakers; '
            'use "own" or "exact"'
        )
    modeller: Modeller = FreshMixtures(settings) if is_fresh else background.adaptation
    match scoring.search:
        case "own":
            return OwnSearch(tree, modeller, scoring.beam)
        case "top":
            return TopC(tree, modeller, scoring.top)
        case "exact":
            return Exact(tree, modeller)
