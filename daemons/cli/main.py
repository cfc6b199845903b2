"""The `streamver` program: the library's commands, and those that need MQTT or a microphone."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from ...cli import main as cli
from ...cli.common import Add, settings_of
from ...settings import Settings

if TYPE_CHECKING:
    from ...dsp.arrays import Pcm


def main() -> NoReturn:
    """Run one command."""
    cli.main(_live, _add_commands)


def _add_commands(add: Add) -> None:
    add("demo", _demo, "see it work, with no broker or sound card")
    add("watch", _watch, "follow every door live")
    add("microphones", _microphones, "list the devices that can record")
    parser = add("install", _install, "write the settings and the systemd units, and bring CAM++")
    parser.add_argument("--root", type=Path, default=Path("/"), metavar="DIR", help="default: /")
    parser.add_argument("--no-second-stage", action="store_true", help="download nothing")
    parser.add_argument(
        "--from", dest="source", type=Path, metavar="DIR", help="take CAM++ from here"
    )


def _live(settings: Settings, door: str | None) -> AbstractContextManager[Iterator["Pcm"]]:
    from ..audio.live import live_audio

    return live_audio(settings, door)


def _demo(args: Namespace) -> None:
    from .demo import demo

    demo()


def _watch(args: Namespace) -> None:
    from .watch import watch

    watch(settings_of(args))


def _microphones(args: Namespace) -> None:
    from ..audio.microphone import list_microphones

    print("\n".join(list_microphones()) or "No device can record.")


def _install(args: Namespace) -> None:
    from ..ops.install import install

    for path in install(args.root, not args.no_second_stage, args.source):
        print("Wrote", path)
    print("Edit config.toml, try `streamverd --check`, then `systemctl enable --now streamverd`.")


if __name__ == "__main__":
    main()
