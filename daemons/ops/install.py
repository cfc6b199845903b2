"""`streamver install`: the settings, the broker, the second stage's model and the systemd units."""

import os
import sys
from importlib.resources import files
from pathlib import Path

from msgspec.structs import replace

from ...errors import ModelError, StreamverError
from ...settings import ConfirmSettings, Settings, load_settings
from .devices import SERVICE_SECRETS, Devices
from .tree import Tree

BROKER_PORT = 883  # as in broker.conf
_TEMPLATE_BIN = "/opt/streamver/bin"
_HIDDEN_FROM_UNITS = ("/home", "/root", "/tmp", "/var/tmp")
_UNITS = ("streamverd", "streamver-broker", "streamver-mic@", "streamver-relay@", "streamver-web")
_LOGIN = {
    "# port = 1883                  # 8883 with TLS": (
        f"port = {BROKER_PORT}                     # streamver-broker's; with TLS, usually 8883"
    ),
    "# username": "username",
    "# password_file": "password_file",
}
_STRICTER = {
    "false_accept_rate = 0.01 ": "false_accept_rate = 0.001",
    "# challenge = true": "challenge = true  ",
}
_SECOND_STAGE = {"# [confirm]": "[confirm]  ", '# model = "campplus"': 'model = "campplus"  '}


def install(root: Path, second_stage: bool, source: Path | None = None) -> Tree:
    """Write the units, and any settings and passwords that are not there yet, under `root`."""
    programs, tree = Path(sys.executable).parent, Tree(root)
    if tree.root == Path("/") and any(map(programs.is_relative_to, _HIDDEN_FROM_UNITS)):
        raise StreamverError(f"a service cannot see {programs}; install streamver under /opt")
    config, units = tree.inside(tree.config), tree.inside(tree.root / "etc/systemd/system")
    os.umask(0o022)  # the service reads the settings as a user of its own
    if second_stage:
        _bring_model(tree, source)
    changes = _LOGIN | _STRICTER | (_SECOND_STAGE if second_stage else {})
    tree.create(config, _shipped("default.toml", changes))
    for name in ("mic.toml", "relay.toml"):
        tree.create(config.with_name(name), _shipped(name, _LOGIN))
    for private in SERVICE_SECRETS.values():
        tree.inside(config.with_name(private)).mkdir(0o700, exist_ok=True)
    for name in _UNITS:
        path = units / f"{name}.service"
        unit = (files("streamver.systemd") / path.name).read_text(encoding="utf-8")
        if not path.is_symlink():  # masked, or the administrator's own
            tree.write(path, unit.replace(_TEMPLATE_BIN, str(programs).replace("%", "%%")))
    Devices(tree).set_up(_shipped("broker.conf", {}), _shipped("streamver.acl", {}))
    return tree


def _bring_model(tree: Tree, source: Path | None) -> None:
    """Download CAM++ and try it, unless settings that are already there do not use it."""
    from ...factory import load_engine
    from ...models.hub import download

    config = tree.config
    usual = Settings(confirm=ConfirmSettings(model="campplus", folder=config.with_name("models")))
    settings = load_settings(config) if config.exists() else usual
    if not (settings.confirm and settings.confirm.model == "campplus" and settings.confirm.folder):
        return
    folder = settings.confirm.folder
    if not folder.is_relative_to(tree.root):  # an absolute path is meant for the installed system
        folder = tree.root / folder.relative_to("/")
    tree.inside(folder)
    try:
        tree.written.append(download(folder, source))
        load_engine(replace(settings, confirm=replace(settings.confirm, folder=folder)))
    except (ModelError, OSError) as error:
        raise ModelError(
            f"{error}. Nothing was installed; to do without the second stage, which lets in far "
            "more owners, add --no-second-stage"
        ) from error


def _shipped(name: str, changes: dict[str, str]) -> str:
    text = (files("streamver.configs") / name).read_text(encoding="utf-8")
    for old, new in changes.items():
        text = text.replace(old, new)
    return text
