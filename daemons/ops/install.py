"""`streamver install`: the settings, the second stage's model and the systemd units."""

import os
import sys
from importlib.resources import files
from pathlib import Path

from ...errors import ModelError, StreamverError
from ...settings import SYSTEM_CONFIG, ConfirmSettings, Settings, load_settings

_TEMPLATE_BIN = "/opt/streamver/bin"
_HIDDEN_FROM_UNITS = ("/home", "/root", "/tmp", "/var/tmp")
_STRICTER = {"false_accept_rate = 0.01 ": "false_accept_rate = 0.001"}
_SECOND_STAGE = {"# [confirm]": "[confirm]  ", '# model = "campplus"': 'model = "campplus"  '}


def install(root: Path, second_stage: bool, source: Path | None = None) -> list[Path]:
    """Write the units, and any settings that are not there yet, under `root`."""
    programs = Path(sys.executable).parent
    if root == Path("/") and any(map(programs.is_relative_to, _HIDDEN_FROM_UNITS)):
        raise StreamverError(f"a service cannot see {programs}; install streamver under /opt")
    config, units = root / SYSTEM_CONFIG.relative_to("/"), root / "etc/systemd/system"
    os.umask(0o022)  # the service reads the settings as a user of its own
    written = _bring_model(config, source) if second_stage else []
    for folder in (config.parent, units):
        folder.mkdir(parents=True, exist_ok=True)
    for private in ("secrets", "mic-secrets"):
        config.with_name(private).mkdir(0o700, exist_ok=True)
    settings = _shipped("default.toml", _STRICTER | (_SECOND_STAGE if second_stage else {}))
    for path, text in (
        (config, settings),
        (config.with_name("mic.toml"), _shipped("mic.toml", {})),
    ):
        if not path.exists():
            path.write_text(text, encoding="utf-8")
            written.append(path)
    for name in ("streamverd.service", "streamver-mic@.service"):
        unit = (files("streamver.systemd") / name).read_text(encoding="utf-8")
        (units / name).write_text(unit.replace(_TEMPLATE_BIN, str(programs).replace("%", "%%")))
        written.append(units / name)
    return written


def _bring_model(config: Path, source: Path | None) -> list[Path]:
    """Download CAM++ and try it, unless settings that are already there do not use it."""
    from ...factory import load_engine
    from ...models.hub import download

    usual = Settings(confirm=ConfirmSettings(model="campplus", folder=config.with_name("models")))
    settings = load_settings(config) if config.exists() else usual
    if not (settings.confirm and settings.confirm.model == "campplus" and settings.confirm.folder):
        return []
    try:
        path = download(settings.confirm.folder, source)
        load_engine(settings)
    except (ModelError, OSError) as error:
        raise ModelError(
            f"{error}. Nothing was installed; to do without the second stage, which lets in far "
            "more owners, add --no-second-stage"
        ) from error
    return [path]


def _shipped(name: str, changes: dict[str, str]) -> str:
    text = (files("streamver.configs") / name).read_text(encoding="utf-8")
    for old, new in changes.items():
        text = text.replace(old, new)
    return text
