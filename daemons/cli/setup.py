"""The commands that set a machine up: `install` and `device`."""

from argparse import Namespace
from pathlib import Path

from ...cli.common import Add
from ...errors import SettingsError
from ...settings import load_settings
from ..ops.acl import ROLES
from ..ops.devices import Devices
from ..ops.install import BROKER_PORT, install
from ..ops.tree import Tree

_NEXT = """
Next: edit config.toml, then
  systemctl daemon-reload
  systemctl enable --now streamver-broker
  streamverd --check
  systemctl enable --now streamverd
Give each further device a user of its own, for example:
  streamver device add keypad --role reader --door front"""
_NO_LOGIN = f"""
Warning: your settings were kept, and they log in to no broker. If theirs asks for no password,
anyone who can reach it can open the doors. To move to streamver-broker, set under [mqtt]:
  host = "127.0.0.1"
  port = {BROKER_PORT}
  username = "verifier"
  password_file = "secrets/verifier.password\""""
_RELOAD = "To apply it: systemctl reload streamver-broker"


def add_commands(add: Add) -> None:
    """Add both commands."""
    first = add("install", _install, "write the settings, the broker and the units; bring CAM++")
    first.add_argument("--no-second-stage", action="store_true", help="download nothing")
    first.add_argument(
        "--from", dest="source", type=Path, metavar="DIR", help="take CAM++ from here"
    )
    device = add("device", _device, "add, remove or list the users of streamver's broker")
    device.add_argument("action", choices=("add", "remove", "list"))
    device.add_argument("words", nargs="*", metavar="USER")
    device.add_argument("--role", choices=ROLES, help="what the new device is")
    device.add_argument("--door", action="append", default=[], help="its door; may be repeated")
    device.add_argument(
        "--local", action="store_true", help="hand the password to this machine's own service"
    )
    for parser in (first, device):
        parser.add_argument(
            "--root", type=Path, default=Path("/"), metavar="DIR", help="default: /"
        )


def _install(args: Namespace) -> None:
    tree = install(args.root, not args.no_second_stage, args.source)
    for path in dict.fromkeys(tree.written):
        print("Wrote", path)
    print(_NEXT)
    login = load_settings(tree.config).mqtt
    if not (login.username or login.cert_file):
        print(_NO_LOGIN)


def _device(args: Namespace) -> None:
    tree = Tree(args.root)
    devices = Devices(tree)
    if args.action != "add" and (args.role or args.door or args.local):
        raise SettingsError("--role, --door and --local go with `device add`")
    match args.action, args.words:
        case "list", []:
            for user, rights in devices.listing().items():
                print(user, *rights, sep="\n  ")
        case "add", [user] if args.role:
            path = devices.add(user, args.role, args.door, args.local)
            print(f"Added {user}. Its password is in {path}\n{_RELOAD}")
            for door in set(args.door) - load_settings(tree.config).doors.keys():
                print(f"Warning: {tree.config} has no door {door!r}")
        case "remove", [user]:
            devices.remove(user)
            print(f"Removed {user}.\n{_RELOAD}")
        case _:
            raise SettingsError("say `add USER --role ROLE`, `remove USER` or `list`")
