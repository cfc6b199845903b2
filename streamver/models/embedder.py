"""Running a speaker model from WeSpeaker, 3D-Speaker or sherpa-onnx.

All take (batch, frames, bands) of Kaldi filter banks, 25 ms every 10 ms at 16 kHz, less their
mean. They differ in the window and in the scale of the samples.
"""

from pathlib import Path

import numpy as np

from ..dsp.arrays import Floats, Pcm
from ..dsp.pcm import FULL_SCALE
from ..errors import ModelError
from ..io.audio import RATE
from .background import probe_speech

try:
    import kaldi_native_fbank
    import onnxruntime
except ImportError as error:
    raise ModelError("[confirm] needs the `neural` extra of streamver") from error

_CONVENTIONS = {"wespeaker": ("hamming", 1.0), "3d-speaker": ("povey", 1 / FULL_SCALE)}
_MAKER_BY_INPUT = {"feats": "wespeaker", "feature": "3d-speaker"}  # their exports carry no metadata


class Embedder:
    """Turns speech into a unit vector, on the calling thread."""

    def __init__(self, path: Path) -> None:
        self._path, options = path, onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        if not path.is_file():
            raise ModelError(f"the [confirm] model {path} does not exist")
        try:
            self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors have no base class of their own
            raise ModelError(f"cannot load the [confirm] model {path}: {error}") from error
        inputs, metadata = (
            self._session.get_inputs(),
            self._session.get_modelmeta().custom_metadata_map,
        )
        maker = metadata.get("framework") or _MAKER_BY_INPUT.get(inputs[0].name if inputs else "")
        takes_bands = (
            len(inputs) == 1 and len(inputs[0].shape) == 3 and isinstance(inputs[0].shape[2], int)
        )
        if (
            maker not in _CONVENTIONS
            or not takes_bands
            or metadata.get("sample_rate", "16000") != "16000"
        ):
            raise ModelError(
                f"{path} is not a 16 kHz WeSpeaker or 3D-Speaker model that takes filter banks"
            )
        self._input, self._options = inputs[0].name, kaldi_native_fbank.FbankOptions()
        self._options.frame_opts.window_type, self._scale = _CONVENTIONS[maker]
        self._options.frame_opts.dither = 0
        self._options.mel_opts.num_bins = inputs[0].shape[2]

    def features(self, pcm: Pcm) -> Floats:
        """The model's input, (n_frames, n_bands)."""
        bank = kaldi_native_fbank.OnlineFbank(self._options)
        bank.accept_waveform(RATE, (pcm * self._scale).tolist())
        bands = np.array([bank.get_frame(n) for n in range(bank.num_frames_ready)], np.float32)
        centred: Floats = bands - bands.mean(0)
        return centred

    def embed(self, pcm: Pcm) -> Floats:
        """The embedding of audio at the store's rate."""
        try:
            embedding = self._session.run(None, {self._input: self.features(pcm)[None]})[0].ravel()
        except Exception as error:
            raise ModelError(f"the [confirm] model {self._path} failed: {error}") from error
        length = np.linalg.norm(embedding)
        if not 0 < length < np.inf:
            raise ModelError(f"the [confirm] model {self._path} returned no usable embedding")
        unit: Floats = embedding / length
        return unit

    def probe(self) -> Floats:
        """Its embeddings of two fixed clips, by which the model is known under any name."""
        clips = np.split(probe_speech(), 2)
        return np.concatenate([self.embed(clip) for clip in clips])

    def pooling_probe(self) -> Floats:
        """Its embedding of a clip that fills only part of CAM++'s pooling window.

        Runtimes differ in how they average over such a window; `probe`'s clips fill it exactly.
        """
        return self.embed(probe_speech()[: RATE * 6 // 5])
