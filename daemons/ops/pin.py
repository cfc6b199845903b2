"""A relay's GPIO pin, which always drops again.

A Raspberry Pi keeps a pin's level when its process dies. So a second process shares the pin, and
drops it if the first one dies or overstays.
"""

import asyncio
import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from typing import NoReturn

from ...errors import StreamverError
from .relay_settings import PinSettings

_GRACE_SECONDS = 0.5  # before the guard steps in

Switch = Callable[[bool], None]


@contextmanager
def open_pin(settings: PinSettings) -> Iterator[Switch]:
    """Hold the pin. The relay is off at the start and at the end."""
    try:
        import gpiod
        from gpiod.line import Direction, Value
    except ImportError as error:
        raise StreamverError('GPIO needs the `relay` extra: pip install ".[relay]"') from error
    line = gpiod.LineSettings(
        direction=Direction.OUTPUT, active_low=settings.active_low, output_value=Value.INACTIVE
    )
    try:
        request = gpiod.request_lines(
            str(settings.chip), consumer="streamver-relay", config={settings.pin: line}
        )
    except (OSError, ValueError) as error:
        raise StreamverError(
            f"cannot use pin {settings.pin} of {settings.chip}: {error}; check `pin` and `chip`, "
            "that the group gpio may write to the chip, and that no other program holds the pin"
        ) from error

    def switch(on: bool) -> None:
        request.set_value(settings.pin, Value.ACTIVE if on else Value.INACTIVE)

    with request:
        try:
            yield switch
        finally:
            switch(False)


class Pulser:
    """Switches the relay on for a while. It forks, so make it before any loop or thread."""

    def __init__(self, switch: Switch, seconds: float) -> None:
        self._switch, self._seconds, self._wanted = switch, seconds, asyncio.Event()
        notices, self._notify = multiprocessing.Pipe(duplex=False)
        self._guard = multiprocessing.get_context("fork").Process(
            target=self._stand_guard, args=(notices,)
        )
        self._guard.start()
        notices.close()

    def pulse(self) -> None:
        """Start a pulse, or start the running one again."""
        self._wanted.set()

    async def run(self) -> NoReturn:
        """Drive the pin until cancelled, or until the guard is gone."""
        loop = asyncio.get_running_loop()
        loop.add_reader(self._guard.sentinel, self._wanted.set)
        try:
            while True:
                await self._wanted.wait()
                self._wanted.clear()
                if wait([self._guard.sentinel], 0):
                    raise StreamverError("the process that guards the pin has ended")
                self._notify.send_bytes(b"on")
                self._switch(True)
                try:
                    async with asyncio.timeout(self._seconds):
                        await self._wanted.wait()
                except TimeoutError:
                    self._switch(False)
        finally:
            self._switch(False)
            loop.remove_reader(self._guard.sentinel)

    def close(self) -> None:
        """Let the guard go."""
        self._notify.close()
        self._guard.join()

    def _stand_guard(self, notices: Connection) -> None:
        self._notify.close()
        os.setsid()  # out of reach of signals for the first process's group
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)
        with suppress(EOFError):
            while notices.recv_bytes():
                if not notices.poll(self._seconds + _GRACE_SECONDS):
                    self._switch(False)
        self._switch(False)
