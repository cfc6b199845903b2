"""Keeping open the microphones and streams that doors have of their own."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import NamedTuple, NoReturn, Self

from ...errors import StreamverError
from ...settings import DoorSettings
from ..door.packets import Packet
from .microphone import RETRY_SECONDS, record
from .stream import receive


class Source(NamedTuple):
    """Equal for doors that would hear the same."""

    door: DoorSettings
    block_ms: int

    @classmethod
    def of(cls, door: DoorSettings, block_ms: int) -> Self:
        """Take what matters from a door's settings."""
        names = "source", "device", "url", "url_file", "format", "rate"
        return cls(DoorSettings(**{name: getattr(door, name) for name in names}), block_ms)

    def packets(self) -> AsyncGenerator[Packet]:
        """Raise StreamverError when it cannot be opened, or stops."""
        if self.door.source == "stream":
            return receive(self.door, self.block_ms)
        return record(self.door.device, self.block_ms)


class Sources:
    """Hands doors' packets to `deliver`. `troubles` says why there are none, or is empty."""

    def __init__(
        self, deliver: Callable[[str, Packet], None], is_enrolling: Callable[[str], bool]
    ) -> None:
        self._deliver, self._is_enrolling = deliver, is_enrolling
        self.troubles: dict[str, str] = {}

    async def keep_open(self, door: str, source: Source) -> NoReturn:
        """Listen for one door until cancelled."""
        self.troubles[door] = opening = f"opening the {source.door.source}"
        while True:
            try:
                # A sound card serves one process, so an enrolment at this door has to borrow it.
                if not self._is_enrolling(door):
                    async with aclosing(source.packets()) as packets:
                        async for packet in packets:
                            self.troubles[door] = ""
                            self._deliver(door, packet)
                            if self._is_enrolling(door):
                                break
                self.troubles[door] = opening
            except StreamverError as error:
                self.troubles[door] = str(error)
            await asyncio.sleep(RETRY_SECONDS)
