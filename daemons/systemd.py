"""Living under systemd: notifications, a clean stop, and installing the units."""

import asyncio
import os
import signal
import socket
import sys
from collections.abc import Awaitable
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

from ..errors import StreamverError
from ..settings import SYSTEM_CONFIG

_TEMPLATE_BIN = "/opt/streamver/bin"
_HIDDEN_FROM_UNITS = ("/home", "/root", "/tmp", "/var/tmp")


def notify(message: str) -> None:
    """Tell systemd, if it is listening (sd_notify(3))."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link, suppress(BlockingIOError):
            abstract = address.startswith("@")
            link.sendto(
                message.encode(), socket.MSG_DONTWAIT, "\0" + address[1:] if abstract else address
            )


async def until_stopped(work: Awaitable[object]) -> None:
    """Run `work`; SIGTERM or SIGINT cancels it, and lets it clean up."""
    task = asyncio.ensure_future(work)

    def stop() -> None:
        notify("STOPPING=1")
        task.cancel()

    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop)
    with suppress(asyncio.CancelledError):
        await task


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
