"""An embedding model together with the calibration that lets it take part in decisions."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import msgspec
import numpy as np

from ..arrays import Floats, Pcm
from ..audio import RATE
from ..background import DATA, Background
from ..dsp.frontend import count_pieces, narrowness
from ..enrolment import Recording
from ..errors import ModelError
from ..files import replacing
from ..hearing import Hearing
from ..scoring.calibration import Fusion
from ..settings import ConfirmSettings
from .consultation import Consultation
from .embedder import Embedder

SHIPPED = DATA / "campplus.json"
VERSION = 2
# The bundled models of 0.1 and 0.2 differ only in rounding, so a calibration holds for both.
_SUCCESSORS = {"55e45d792e5ef196f6f144da": "61905d53b7de086af7a9a2b9"}
_SAME_MODEL_DISTANCE = 0.1  # between probes; another export of one model stays far below
_MAX_PIECES = 6
_NARROW_DISCOUNT = 0.27  # a wide-band model takes a missing treble for part of the voice


class StageCalibration(msgspec.Struct, frozen=True):
    """A calibration file: which two models it is for, and how to fuse them."""

    background: str
    probe: list[float]
    fusion: Fusion
    handicap_share: float = 0.0  # of the first stage's, taken off every cosine; since format 2
    version: int = VERSION

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a file from `calibrate-model`."""
        try:
            calibration = msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=cls)
        except (OSError, ValueError, msgspec.DecodeError) as error:
            raise ModelError(f"cannot read the [confirm] calibration {path}: {error}") from error
        if calibration.version > VERSION:
            raise ModelError(
                f"{path} has format {calibration.version}; upgrade streamver to read it"
            )
        return calibration

    def save(self, path: Path) -> None:
        """Write the file."""
        with replacing(path, 0o644) as file:
            file.write(msgspec.json.encode(self) + b"\n")


class SecondStage:
    """Raises ModelError unless the model is the one that was calibrated."""

    def __init__(self, settings: ConfirmSettings, background: Background) -> None:
        self._embedder = Embedder(settings.model)
        calibration = StageCalibration.load(settings.calibration or SHIPPED)
        probe, known = self._embedder.probe(), np.array(calibration.probe)
        remedy = "make a calibration with `streamver calibrate-model`"
        if probe.shape != known.shape or np.linalg.norm(probe - known) > _SAME_MODEL_DISTANCE:
            raise ModelError(f"the [confirm] model {settings.model} is not calibrated; {remedy}")
        made_for = calibration.background
        if background.fingerprint not in (made_for, _SUCCESSORS.get(made_for)):
            raise ModelError(f"the [confirm] calibration is for another background model; {remedy}")
        self.fusion, self._handicap_share = calibration.fusion, calibration.handicap_share
        self.identity = hashlib.sha256(known.tobytes()).hexdigest()[:16]

    def enrol(self, recordings: Sequence[Recording]) -> Floats:
        """A speaker's embedding."""
        return enrolment_embedding(self._embedder, recordings)

    def consultation(
        self, hearing: Hearing, enrolled: Floats, min_speech_seconds: float
    ) -> Consultation:
        """Stand by for one attempt by any of those with the `enrolled` embeddings."""
        embed, share = self._embedder.embed, self._handicap_share
        return Consultation(hearing, embed, enrolled, share, min_speech_seconds)


def enrolment_embedding(embedder: Embedder, recordings: Sequence[Recording]) -> Floats:
    """The mean over a few pieces that are mostly speech, spread over all recordings."""
    pieces: list[tuple[int, Pcm]] = []
    for own in recordings:
        n_pieces = count_pieces(len(own.pcm) / RATE)
        amounts = [int(part.sum()) for part in np.array_split(own.frames.is_speech, n_pieces)]
        if len(own.pcm) >= RATE // 10:
            pieces += zip(amounts, np.array_split(own.pcm, n_pieces), strict=True)
    most = max(n_frames for n_frames, _ in pieces)
    spoken = [(n_frames, pcm) for n_frames, pcm in pieces if n_frames >= most / 3]
    chosen = spoken[:: -(-len(spoken) // _MAX_PIECES)]
    total = np.sum([(1 + n_frames) * embedder.embed(pcm) for n_frames, pcm in chosen], axis=0)
    length = 1 - _NARROW_DISCOUNT * narrowness([own.frames for own in recordings])
    embedding: Floats = total * (length / np.linalg.norm(total))
    return embedding
