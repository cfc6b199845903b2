"""A background model made ready to score: it turns recordings into profiles and lines them up."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .archive import under
from .arrays import Floats
from .background import Background
from .dsp.frontend import Frames, narrowness
from .errors import SettingsError
from .scoring.adaptation import Adaptation
from .scoring.comparison import Comparison, Lineup, Profile, Shared, setting_of
from .scoring.scorer import Model, Scorer
from .scoring.shared import SharedSearch
from .scoring.statistics import collect
from .scoring.voiceprint import Network, VoiceprintStream
from .settings import ScoringSettings

_STRETCH_FRAMES = 200
_NARROW_DISCOUNT = 0.055  # on every cosine with an enrolment that has no treble
_STEADINESS_RANGE = (0.33, 0.7)


class Engine:
    """Everything that all attempts share. It is not changed by any of them."""

    def __init__(self, background: Background, scoring: ScoringSettings) -> None:
        cohort = background.cohort
        if (scoring.cohort_size or 0) > len(cohort):
            raise SettingsError(f"`cohort_size` cannot exceed the model's {len(cohort)} impostors")
        self.background, self.frontend = background, background.frontend
        self.scorer = make_scorer(background, scoring)
        cohort, leaf_weights = cohort[: scoring.cohort_size], background.tree.leaf_weights
        self._shared = Shared(self.scorer, self.scorer.panel(cohort), len(cohort), leaf_weights)
        arrays = under("voiceprint", background.arrays)
        self._network = Network.from_arrays(arrays) if arrays else None

    def profile(self, recordings: Sequence[Frames]) -> Profile:
        """Sum up whoever speaks in `recordings`."""
        features, bands, _ = map(np.concatenate, zip(*recordings, strict=True))
        model, tree = self.scorer.adapt(features), self.background.tree
        counts = collect(tree, features, self.background.header.model.beam).counts
        return Profile(
            model,
            self._impostors(model),
            self._voiceprint(bands) * np.float32(1 - _NARROW_DISCOUNT * narrowness(recordings)),
            self._steadiness(recordings),
            setting_of(counts, len(features), tree.leaf_weights),
        )

    def lineup(self, profiles: Sequence[Profile], site: Profile | None = None) -> Lineup:
        """Lay out those who may be speaking, and the other voices known at the door."""
        models, *fields = zip(*profiles, strict=True)
        panel = self.scorer.panel([*models, site.model] if site else models)
        impostors, voiceprints, steadiness, settings, embeddings = map(np.stack, fields)
        return Lineup(panel, impostors, voiceprints, steadiness, settings, embeddings, bool(site))

    def compare(self, lineup: Lineup) -> Comparison:
        """Start scoring a new stream against `lineup`."""
        return Comparison(self._shared, VoiceprintStream(self._network), lineup)

    def voiceprints(self, recordings: Sequence[Frames]) -> list[Floats]:
        """For each recording, a print for every two seconds of speech. Short ones count as one."""
        heard = [own.bands for own in recordings]
        groups = [bands for bands in heard if len(bands) >= 2 * _STRETCH_FRAMES]
        if short := [bands for bands in heard if len(bands) < 2 * _STRETCH_FRAMES]:
            groups.append(np.concatenate(short))
        return [
            np.array([self._voiceprint(bands[end - _STRETCH_FRAMES : end]) for end in ends])
            for bands in groups
            if self._network and (ends := range(_STRETCH_FRAMES, len(bands) + 1, _STRETCH_FRAMES))
        ]

    def _voiceprint(self, bands: Floats) -> Floats:
        stream = VoiceprintStream(self._network)
        stream.push(bands)
        return stream.current()

    def _impostors(self, model: Model) -> Floats:
        if not (usual := under("affinity", self.background.arrays)):
            return np.array([0.0, 1.0])
        found = affinities(self.background, model, self.background.cohort)
        scores = (found - usual["mean"]) / usual["deviation"]
        return np.array([scores.mean(), scores.std()], float)

    def _steadiness(self, recordings: Sequence[Frames]) -> Floats:
        """Measured within each recording. A low value lowers the bar, so it is held to a range."""
        total, n_pairs = 0.0, 0
        for prints in self.voiceprints(recordings):
            total += (prints.sum(0) ** 2).sum() - len(prints)
            n_pairs += len(prints) * (len(prints) - 1)
        return np.array(np.clip(total / n_pairs if n_pairs else 1, *_STEADINESS_RANGE), float)


def affinities(background: Background, model: Model, others: Sequence[Model]) -> Floats:
    """The cosines between supervectors: what one speaker's speech would score on another's model.

    Only eigenchannels give supervectors the common length that this relies on.
    """
    assert background.eigenchannels
    weighted = (model["offsets"] * background.tree.leaf_weights[:, None]).ravel()
    products = [
        np.einsum("n,n", weighted, other["offsets"].ravel()) * other["step"] for other in others
    ]
    cosines: Floats = np.array(products) * model["step"] / background.eigenchannels.length**2
    return cosines


def make_scorer(background: Background, scoring: ScoringSettings) -> Scorer[Any]:
    """The scorer for a model's kind of speakers. Only the default's code is imported up front."""
    tree, settings = background.tree, background.header.model
    adaptation = Adaptation(tree, settings, background.eigenchannels)
    if settings.is_kernel_machine:
        from .scoring.expansion import KERNELS, Expansions
        from .training.machines import Machines

        machines = Machines(settings, background.arrays["negatives/frames"])
        return Expansions(KERNELS[settings.kernel], machines.adapt)
    unfit = {"shared": ("map-variances", "gmm"), "top": ("gmm",)}
    if settings.speaker in unfit.get(scoring.search, ()):
        raise SettingsError(
            f'`search = "{scoring.search}"` cannot score "{settings.speaker}" speakers; '
            'use "own" or "exact"'
        )
    if scoring.search == "shared":
        return SharedSearch(adaptation, scoring.beam)

    from .scoring.mixtures import Exact, Modeller, OwnSearch, TopC
    from .training.fresh import FreshMixtures

    modeller: Modeller = FreshMixtures(settings) if settings.speaker == "gmm" else adaptation
    if scoring.search == "own":
        return OwnSearch(tree, modeller, scoring.beam)
    return TopC(tree, modeller, scoring.top) if scoring.search == "top" else Exact(tree, modeller)
