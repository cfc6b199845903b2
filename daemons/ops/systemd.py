"""Living under systemd: notifications, instance names and a clean stop."""

import asyncio
import os
import re
import signal
import socket
from collections.abc import Awaitable
from contextlib import suppress


def notify(message: str) -> None:
    """Tell systemd, if it is listening (sd_notify(3))."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link, suppress(BlockingIOError):
            abstract = address.startswith("@")
            link.sendto(
                message.encode(), socket.MSG_DONTWAIT, "\0" + address[1:] if abstract else address
            )


def unescaped(instance: str) -> str:
    """Undo systemd-escape, except that a hyphen stays one: systemd would make it a slash."""
    escaped = re.sub(
        rb"\\x([0-9a-f]{2})", lambda code: bytes([int(code[1], 16)]), os.fsencode(instance)
    )
    return os.fsdecode(escaped)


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
