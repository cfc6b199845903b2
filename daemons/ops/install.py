"""`streamver install`: the settings and the systemd units."""

import os
import sys
from importlib.resources import files
from pathlib import Path

from ...errors import StreamverError
from ...settings import SYSTEM_CONFIG

_TEMPLATE_BIN = "/opt/streamver/bin"
_HIDDEN_FROM_UNITS = ("/home", "/root", "/tmp", "/var/tmp")


def install(root: Path) -> list[Path]:
    """Write the units, and any settings that are not there yet, under `root`."""
    programs = Path(sys.executable).parent
    if root == Path("/") and any(map(programs.is_relative_to, _HIDDEN_FROM_UNITS)):
        raise StreamverError(f"a service cannot see {programs}; install streamver under /opt")
    settings, units = root / SYSTEM_CONFIG.parent.relative_to("/"), root / "etc/systemd/system"
    os.umask(0o022)  # the service reads the settings as a user of its own
    for folder in (settings, units):
        folder.mkdir(parents=True, exist_ok=True)
    for private in (settings / "secrets", settings / "mic-secrets"):
        private.mkdir(0o700, exist_ok=True)
    written = []
    for name, shipped in ((SYSTEM_CONFIG.name, "default.toml"), ("mic.toml", "mic.toml")):
        if not (path := settings / name).exists():
            path.write_bytes((files("streamver.configs") / shipped).read_bytes())
            written.append(path)
    for name in ("streamverd.service", "streamver-mic@.service"):
        unit = (files("streamver.systemd") / name).read_text(encoding="utf-8")
        (units / name).write_text(unit.replace(_TEMPLATE_BIN, str(programs).replace("%", "%%")))
        written.append(units / name)
    return written
