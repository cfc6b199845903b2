"""The `streamver` program: the library's commands, and those that need MQTT or a microphone."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, NoReturn

from ...cli import main as cli
from ...cli.common import Add, settings_of, tell
from ...settings import Settings
from . import setup

if TYPE_CHECKING:
    from ...dsp.arrays import Pcm


def main() -> NoReturn:
    """Run one command."""
    cli.main(_live, _add_commands)


def _add_commands(add: Add) -> None:
    demo = add("demo", _demo, "see it work, with no broker or sound card")
    demo.add_argument("--web", action="store_true", help="show it in the console")
    web = add("web", _web, "serve the console, from which a browser runs the doors")
    web.add_argument("--set-password", action="store_true", help="ask for a new one, then end")
    for parser in (demo, web):
        parser.add_argument("--port", type=int, metavar="N", help="the console's; default: 8750")
    add("watch", _watch, "follow every door live")
    add("microphones", _microphones, "list the devices that can record")
    parser = add("claim", _claim, "start an attempt at a door, as a card reader would")
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("--door", required=True)
    parser = add("unlock", _unlock, "end a lockout, and the stricter bound that failures bring")
    parser.add_argument("name", nargs="?", metavar="NAME", help="default: everyone at --door")
    parser.add_argument("--door", help="default: all doors")
    parser.add_argument("--relearn", action="store_true", help="also forget the door's usual level")
    setup.add_commands(add)


def _live(settings: Settings, door: str | None) -> AbstractContextManager[Iterator["Pcm"]]:
    from ..audio.live import live_audio

    return live_audio(settings, door, tell)


def _demo(args: Namespace) -> None:
    from .demo import demo

    demo(args.web, args.port)


def _web(args: Namespace) -> None:
    from .web import web

    web(args)


def _watch(args: Namespace) -> None:
    from .watch import watch

    watch(settings_of(args))


def _microphones(args: Namespace) -> None:
    from ..audio.microphone import list_microphones

    print("\n".join(list_microphones()) or "No device can record.")


def _claim(args: Namespace) -> int:
    from .claim import claim

    return claim(settings_of(args), args.door, args.name)


def _unlock(args: Namespace) -> None:
    from ..door.unlocking import unlock

    is_done = unlock(settings_of(args), args.name, args.door, args.relearn)
    print("Unlocked." if is_done else "No daemon has answered. It will unlock when it starts.")


if __name__ == "__main__":
    main()
