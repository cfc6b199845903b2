"""Streaming speaker verification. Start with `Verifier`."""

from importlib import import_module
from typing import TYPE_CHECKING

from .errors import (
    AudioError,
    EnrolmentError,
    ModelError,
    SettingsError,
    StoreError,
    StreamverError,
    UnknownSpeakerError,
)

if TYPE_CHECKING:
    from .attempt import Attempt
    from .messages import Update
    from .settings import Settings
    from .verifier import Verifier

__all__ = [
    "Attempt",
    "AudioError",
    "EnrolmentError",
    "ModelError",
    "Settings",
    "SettingsError",
    "StoreError",
    "StreamverError",
    "UnknownSpeakerError",
    "Update",
    "Verifier",
]

_MODULES = {
    "Attempt": "attempt",
    "Settings": "settings",
    "Update": "messages",
    "Verifier": "verifier",
}


def __getattr__(name: str) -> object:
    """Import on first use: numba takes half a second that `--help` should not."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)
