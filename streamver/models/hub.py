"""Second-stage models that are known by name: fetching them, and finding them again."""

import hashlib
import os
import tempfile
from pathlib import Path
from typing import NamedTuple

from ..errors import ModelError
from ..io.files import replacing
from ..settings import ConfirmSettings, data_home


class Pinned(NamedTuple):
    """One file on the Hugging Face hub."""

    repository: str
    revision: str
    file: str
    sha256: str


# sherpa-onnx's export of 3D-Speaker's weights
CAMPPLUS = Pinned(
    "csukuangfj/speaker-embedding-models",
    "0743f301363dec56491a490f6d6cbc9d67f9a3bf",
    "3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx",
    "aa3cfc16963a10586a9393f5035d6d6b57e98d358b347f80c2a30bf4f00ceba2",
)


def user_folder() -> Path:
    """Where models go when there is no settings file."""
    return data_home() / "streamver-models"


def locate(settings: ConfirmSettings) -> Path:
    """The ONNX file that `settings` stand for. This never uses the network."""
    if settings.model != "campplus":
        path = Path(settings.model)
        return path / CAMPPLUS.file if path.is_dir() else path
    for folder in filter(None, [settings.folder, user_folder()]):
        if (folder / CAMPPLUS.file).is_file():
            return folder / CAMPPLUS.file
    where = settings.folder or user_folder()
    raise ModelError(f'the model "campplus" is not in {where}; run `streamver download`')


def download(folder: Path, source: Path | None = None) -> Path:
    """Put CAM++ into `folder`: from the hub, or from a `source` folder that has it."""
    path = folder / CAMPPLUS.file
    if path.is_file() and _is_intact(path.read_bytes()):
        return path
    content = (source / CAMPPLUS.file).read_bytes() if source else _from_hub()
    if not _is_intact(content):
        where = source or "the hub"
        raise ModelError(
            f"{CAMPPLUS.file} from {where} does not have the SHA-256 {CAMPPLUS.sha256}"
        )
    if not folder.is_dir():
        folder.mkdir(parents=True)
        os.chmod(folder, 0o755)  # a service reads it as a user of its own
    with replacing(path, 0o644) as file:
        file.write(content)
    return path


def _is_intact(content: bytes) -> bool:
    return hashlib.sha256(content).hexdigest() == CAMPPLUS.sha256


def _from_hub() -> bytes:
    try:
        from huggingface_hub import hf_hub_download
    except ImportError as error:
        raise ModelError('downloading needs the `neural` extra: pip install ".[neural]"') from error
    with tempfile.TemporaryDirectory() as scratch:
        try:
            file = hf_hub_download(
                CAMPPLUS.repository,
                CAMPPLUS.file,
                revision=CAMPPLUS.revision,
                cache_dir=scratch,
                token=False,
            )
        except Exception as error:  # the client passes on its HTTP library's errors too
            cause = " ".join(str(error.__cause__ or error).split())[:160]
            raise ModelError(
                f"cannot download CAM++ ({cause}). On a machine that reaches the hub, run "
                "`streamver download --to DIR`; bring that folder here and add `--from DIR`"
            ) from error
        return Path(file).read_bytes()
