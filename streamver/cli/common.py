"""What all commands share: finding settings, and ending with one plain message."""

import argparse
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, Protocol

from msgspec.structs import replace

from ..errors import StreamverError
from ..settings import Settings, find_config, load_settings

if TYPE_CHECKING:
    from ..dsp.arrays import Pcm

Command = Callable[[argparse.Namespace], int | None]
Add = Callable[..., argparse.ArgumentParser]  # (name, command, help, aliases=...)


class Live(Protocol):
    """Opens a microphone, or a door's audio. The daemons supply it, so the library needs none."""

    def __call__(
        self, settings: Settings, door: str | None
    ) -> AbstractContextManager[Iterator["Pcm"]]:
        """Yield blocks at the store's rate."""


def settings_of(args: argparse.Namespace) -> Settings:
    """The daemon's settings, unless the command line names others."""
    settings = load_settings(args.config or find_config())
    paths = {name: getattr(args, name) for name in ("store", "background")}
    return replace(settings, **{name: path.absolute() for name, path in paths.items() if path})


def tell(text: str) -> None:
    """Say what to do now, apart from a command's output."""
    print(text, file=sys.stderr, flush=True)


def check_writable(path: Path | None) -> None:
    """Fail before long work rather than after it."""
    if path and (path.is_dir() or not os.access(path.absolute().parent, os.W_OK)):
        raise StreamverError(f"cannot write {path}: name a file in a folder that you may write to")


def run(program: str, command: Callable[[], int | None], level: int = logging.WARNING) -> NoReturn:
    """Exit with the command's status, or with 2 and the cause."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("streamver").setLevel(level)
    try:
        sys.exit(command())
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:  # a traceback would exit with 1, which means "reject"
        cause: BaseException = error
        while isinstance(cause, ExceptionGroup):
            cause = cause.exceptions[0]
        expected = isinstance(cause, StreamverError | OSError)
        logging.error("%s: %s", program, cause, exc_info=not expected)
        sys.exit(2)
