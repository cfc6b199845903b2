"""Model files: a versioned JSON header and named arrays in one .npz, with no pickle."""

import hashlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from ..errors import ModelError
from .files import replacing

Arrays = dict[str, NDArray[Any]]
Layout = dict[str, tuple[str, tuple[int, ...]]]  # each array's type and shape
Json = dict[str, Any]
Reader = Callable[[Json, Arrays], Json]  # from a stored header to the current form
H = TypeVar("H", bound=msgspec.Struct)

MAX_BYTES = 1 << 30


def save(path: Path, version: int, header: msgspec.Struct, arrays: Arrays, mode: int) -> None:
    """Write a model file atomically."""
    text = np.frombuffer(msgspec.json.encode(header), np.uint8)
    with replacing(path, mode) as file:
        np.savez(file, allow_pickle=False, version=version, header=text, **arrays)


def load(path: Path, header_type: type[H], readers: Mapping[int, Reader]) -> tuple[H, Arrays]:
    """Read a model file with the reader for its format; the zip's checksums notice damage."""
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as content:
            assert content.zip
            if sum(member.file_size for member in content.zip.infolist()) > MAX_BYTES:
                raise ModelError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MB")
            arrays = dict(content)
        if (version := int(arrays.pop("version"))) not in readers:
            raise ModelError(f"{path} has format {version}; upgrade streamver to read it")
        stored = msgspec.json.decode(arrays.pop("header").tobytes())
        header = msgspec.convert(readers[version](stored, arrays), header_type)
        if not all(
            np.isfinite(array).all() for array in arrays.values() if array.dtype.kind not in "iub"
        ):
            raise ValueError("it holds numbers that are not finite")
    except OSError as error:
        raise ModelError(f"cannot read the model {path}: {error.strerror or error}") from error
    except ModelError:
        raise
    except Exception as error:  # zipfile and numpy raise a dozen kinds for a damaged file
        raise ModelError(f"{path} is not a streamver model, or is damaged: {error}") from error
    return header, arrays


def as_stored(header: Json, arrays: Arrays) -> Json:
    """The `Reader` of the current format."""
    return header


def digest(header: bytes, arrays: Arrays) -> str:
    """A short hash of some settings and arrays."""
    total = hashlib.sha256(header)
    for name, array in sorted(arrays.items()):
        total.update(name.encode())
        total.update(np.ascontiguousarray(array).data)
    return total.hexdigest()[:24]


def nest(prefix: str, arrays: Mapping[str, NDArray[Any]]) -> Arrays:
    """Put `arrays` under `prefix`."""
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def under(prefix: str, arrays: Arrays) -> Arrays:
    """Undo `nest`."""
    start = f"{prefix}/"
    return {name.removeprefix(start): a for name, a in arrays.items() if name.startswith(start)}


def packed(arrays: Arrays) -> tuple[Layout, NDArray[np.uint8]]:
    """Arrays end to end, since numpy takes longer to open a small one than to read it."""
    layout = {name: (own.dtype.str, own.shape) for name, own in arrays.items()}
    parts = (own.tobytes() + bytes(-own.nbytes % 8) for own in arrays.values())
    return layout, np.frombuffer(b"".join(parts), np.uint8)


def unpacked(layout: Layout, content: NDArray[np.uint8]) -> Arrays:
    """Undo `packed`."""
    arrays, start = {}, 0
    for name, (kind, shape) in layout.items():
        arrays[name] = own = np.ndarray(shape, kind, content, start)
        start += own.nbytes + -own.nbytes % 8
    return arrays
