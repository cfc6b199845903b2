"""Living under systemd: notifications and a clean stop."""

import asyncio
import os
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
