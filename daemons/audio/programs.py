"""Running the small programs in this folder that talk to sound cards."""

import asyncio
import os
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

PATIENCE_SECONDS = 5.0  # for a device to open
NO_PORTAUDIO = "PortAudio is missing; install it with `sudo apt install libportaudio2`"


@asynccontextmanager
async def running(name: str, *words: object) -> AsyncIterator[asyncio.subprocess.Process]:
    """Yield a process with three pipes, and kill it afterwards."""
    command = [sys.executable, "-P", str(Path(__file__).with_name(f"{name}.py")), *map(str, words)]
    pipe = asyncio.subprocess.PIPE
    # In its own session, so that Ctrl-C reaches only us.
    process = await asyncio.create_subprocess_exec(
        *command, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
    )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            if process.returncode is None:
                os.kill(process.pid, signal.SIGKILL)  # `process.kill` races asyncio to reap it
        await process.communicate()


def complaint(errors: bytes) -> str:
    """Why a program has stopped, from its standard error."""
    cause = ["it stopped", *errors.decode(errors="replace").splitlines()][-1]
    return NO_PORTAUDIO if "library not found" in cause else cause
