"""The command line's shape."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from . import history, models, voices
from .common import Add, Command, Live, run


def main(
    live: Live, add_more: Callable[[Add], None], argv: Sequence[str] | None = None
) -> NoReturn:
    """Run a command. `add_more` brings those that need MQTT or a microphone."""
    parser = argparse.ArgumentParser("streamver", description="Streaming speaker verification.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(
        name: str, command: Command, text: str, aliases: Sequence[str] = ()
    ) -> argparse.ArgumentParser:
        own = commands.add_parser(name, help=text, description=text, aliases=aliases)
        own.set_defaults(command=command, live=live)
        shared = own.add_argument_group("settings")
        shared.add_argument("--config", type=Path, metavar="FILE", help="default: the daemon's")
        shared.add_argument("--store", type=Path, metavar="DIR", help="where speakers are kept")
        shared.add_argument("--background", type=Path, metavar="FILE", help="a model from `train`")
        return own

    voices.add_commands(add)
    history.add_commands(add)
    models.add_commands(add)
    add_more(add)
    args, extra = parser.parse_known_args(argv)
    # argparse gives up on optional positionals that follow an option.
    if extra and hasattr(args, "words") and not any(word.startswith("-") for word in extra):
        args.words += extra
    elif extra:
        parser.error(f"unrecognised arguments: {' '.join(extra)}")
    run("streamver", lambda: args.command(args))
