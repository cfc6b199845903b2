"""`streamver web`."""

import asyncio
import getpass
import sys
from argparse import Namespace
from functools import partial
from importlib.util import find_spec

from ...cli.common import settings_of
from ...errors import StreamverError
from ...speakers.store import Store
from ..ops.systemd import notify, until_stopped


def web(args: Namespace) -> None:
    """Serve the console until stopped, or set its password."""
    require_extra()
    from ..web.access import set_password
    from ..web.server import serving

    if args.set_password:
        set_password(Store(settings_of(args).store), _new_password())
        print("The password is set, and everyone is signed out.")
        return
    with serving(partial(settings_of, args), args.port) as address:
        print(f"The console is at {address}", flush=True)
        notify("READY=1")
        asyncio.run(until_stopped(asyncio.Event().wait()))


def require_extra() -> None:
    """Raise StreamverError unless the console's libraries are installed."""
    if not all(map(find_spec, ("flask_wtf", "cheroot"))):
        raise StreamverError("the console needs the `web` extra of streamver")


def _new_password() -> str:
    if not sys.stdin.isatty():
        return sys.stdin.readline().rstrip("\r\n")
    password = getpass.getpass("New password: ")
    if password != getpass.getpass("Once more: "):
        raise StreamverError("the two differ; nothing has changed")
    return password
