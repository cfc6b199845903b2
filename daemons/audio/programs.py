"""Running the small programs in this folder that talk to sound cards and cameras."""

import asyncio
import os
import signal
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import numpy as np

from ...dsp.pcm import Downmixer
from ..door.packets import Packet

PATIENCE_SECONDS = 5.0  # for a device to open
NO_PORTAUDIO = "PortAudio is missing; install it with `sudo apt install libportaudio2`"


class StoppedError(Exception):
    """A program has ended, for the reason that it gave."""


async def packets_from(
    name: str, words: Iterable[object], block_ms: int, silence_seconds: float, line: str = ""
) -> AsyncGenerator[Packet]:
    """Give a program a `line`, and yield its blocks; raise TimeoutError or StoppedError."""
    async with running(name, *words) as process:
        assert process.stdin
        assert process.stdout
        assert process.stderr
        process.stdin.write(f"{line}\n".encode())
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                rate, channels = map(int, (await process.stdout.readuntil()).split())
            seq, downmix, size = 0, Downmixer().push, rate * block_ms // 1000 * channels * 2
            while True:
                async with asyncio.timeout(silence_seconds if seq else PATIENCE_SECONDS):
                    block = await process.stdout.readexactly(1 + size)
                seq, pcm = seq + 1 + block[0], block[1:]  # an overflow counts as a lost packet
                if channels > 1:
                    pcm = downmix(np.frombuffer(pcm, np.int16).reshape(-1, channels)).tobytes()
                yield Packet(seq, rate, pcm)
        except asyncio.IncompleteReadError as error:
            raise StoppedError(complaint(await process.stderr.read())) from error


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
