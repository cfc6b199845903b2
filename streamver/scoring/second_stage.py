"""The optional second stage: an embedding model that rescores an attempt a few times."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

import msgspec
import numpy as np

from ..dsp.arrays import Floats, Pcm
from ..errors import ModelError
from ..io.audio import RATE
from ..models.background import DATA, Background
from ..models.calibration import STAGE_VERSION, StageCalibration
from ..models.constants import StageConstants
from ..models.hub import locate
from ..models.migration import stage_from_format_2
from ..settings import ConfirmSettings
from .backend import BackEnd
from .measures import Measure, mean_cosine
from .schedule import Schedule
from .step import Rescoring, Step

SHIPPED = DATA / "campplus.json"
_SAME_MODEL_DISTANCE = 0.1  # between probes; another export of one model stays far below


@dataclass(frozen=True)
class SecondStage:
    """A model with its calibration. Only `calibrate-model` makes one without."""

    embed: Callable[[Pcm], Floats]
    constants: StageConstants
    stranger_weights: Sequence[float] = ()
    calibration: StageCalibration | None = None

    @classmethod
    def load(cls, settings: ConfirmSettings, background: Background) -> Self:
        """Raise ModelError unless both models are the ones that were calibrated."""
        from ..models.embedder import Embedder  # needs the `neural` extra

        embedder = Embedder(locate(settings))
        calibration = load_calibration(settings.calibration or SHIPPED)
        probe, known = embedder.probe(), np.array(calibration.probe)
        remedy = "make a calibration with `streamver calibrate-model`"
        if probe.shape != known.shape or np.linalg.norm(probe - known) > _SAME_MODEL_DISTANCE:
            raise ModelError(f"the [confirm] model {settings.model} is not calibrated; {remedy}")
        pooled = calibration.pooling_probe
        if pooled and np.linalg.norm(embedder.pooling_probe() - pooled) > _SAME_MODEL_DISTANCE:
            raise ModelError(
                f"this onnxruntime or this export pools {settings.model} differently from the "
                f"calibrated one; use onnxruntime 1.29 or later, or {remedy}"
            )
        if calibration.background != background.fingerprint:
            raise ModelError(f"the [confirm] calibration is for another background model; {remedy}")
        return cls(embedder.embed, calibration.constants, calibration.stranger_weights, calibration)

    @property
    def identity(self) -> str:
        """Changes with anything that changes an enrolment's embedding."""
        probe = self.calibration.probe if self.calibration else []
        return hashlib.sha256(
            msgspec.json.encode([probe, self.constants, self.stranger_weights])
        ).hexdigest()[:16]

    def enrol(self, recordings: Sequence[Sequence[tuple[int, Pcm]]]) -> tuple[Floats, float]:
        """One voice's embedding and its consistency, from each recording's `pieces`.

        It is the mean over a few pieces that are mostly speech.
        """
        pieces = [
            (r, *own)
            for r, some in enumerate(recordings)
            for own in some
            if len(own[1]) >= RATE // 10
        ]
        most = max(n_frames for _, n_frames, _ in pieces)
        spoken = [piece for piece in pieces if piece[1] >= most / 3]
        origins, n_frames, audio = zip(
            *spoken[:: -(-len(spoken) // self.constants.enrolment_pieces)], strict=True
        )
        embeddings = np.array([self.embed(pcm) for pcm in audio])
        consistency = mean_cosine([embeddings[np.equal(origins, r)] for r in set(origins)])
        total = _unit([(1 + n) * own for n, own in zip(n_frames, embeddings, strict=True)])
        return total, float(np.clip(consistency, *self.constants.consistency_range))


class Rescorer:
    """One stream's second stage. It embeds no span twice."""

    def __init__(self, stage: SecondStage, backend: BackEnd, min_speech_seconds: float) -> None:
        self._embed, self._backend = stage.embed, backend
        self._schedule = Schedule(stage.constants, min_speech_seconds)
        self._embedded: dict[tuple[int, int], Floats] = {}

    def due(
        self, step: Step, audio: Callable[[int, int], Pcm], enrolled: Floats
    ) -> Rescoring | None:
        """Take the next step that decides; return the rescoring that is due at it, if any."""
        spans, first_stage = self._schedule.due(step), step.measures
        if not spans or first_stage is None:
            return None

        @cache
        def measures() -> Floats:
            for start, end in set(spans) - self._embedded.keys():
                self._embedded[start, end] = (end - start) * self._embed(audio(start, end))
            embedding, table = _unit([self._embedded[span] for span in spans]), first_stage.copy()
            own, door, peers = (enrolled @ embedding).T
            table[:, Measure.EMBEDDING] = own
            table[:, Measure.DOOR_EMBEDDING] += door / 2
            table[:, Measure.PEER_EMBEDDING] += peers / 2
            table[:, Measure.FIRST_STAGE] = step.evidence
            return table

        return Rescoring(spans, measures, cache(lambda: self._backend.evidence(measures())))


def load_calibration(path: Path) -> StageCalibration:
    """Read a file from `calibrate-model`."""
    try:
        stored = msgspec.json.decode(path.read_text(encoding="utf-8-sig"))
        if (version := stored["version"]) not in (2, STAGE_VERSION):
            remedy = (
                "upgrade streamver to read it" if version > 2 else "run `calibrate-model` again"
            )
            raise ModelError(f"{path} has format {version}; {remedy}")
        stored = stage_from_format_2(stored) if version == 2 else stored
        return msgspec.convert(stored, StageCalibration)
    except (OSError, ValueError, KeyError, TypeError, msgspec.DecodeError) as error:
        raise ModelError(f"cannot read the [confirm] calibration {path}: {error}") from error


def _unit(vectors: Sequence[Floats]) -> Floats:
    total: Floats = np.sum(vectors, axis=0)
    total /= np.linalg.norm(total)
    return total
