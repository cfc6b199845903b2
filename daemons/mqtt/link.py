"""The daemon's own MQTT client, for which a message must cost less than scoring it.

paho reads each packet with several system calls and a wake-up of its own, and aiomqtt wraps each
message, and waits for each publication in a task. This reaches past both; the tests against
mosquitto notice if either library changes.
"""

import asyncio
import io
import socket
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import aiomqtt
from paho.mqtt.client import MQTTMessage, MQTTMessageInfo
from paho.mqtt.enums import MQTTErrorCode

_READ_BYTES = 1 << 15  # at one wake-up, so that timers still get their turn


class Link(aiomqtt.Client):
    """Hands messages to `receive` as they are read, so a backlog stays with the broker."""

    receive: Callable[[str, bytes, bool], None]  # a topic, a payload, and whether it was retained

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        paho: Any = self._client
        self._read_socket, self._read_packet = paho._sock_recv, paho.loop_read
        paho._sock_recv, paho.loop_read = self._read, self._read_packets
        self._write_each, paho.loop_write = paho.loop_write, self._write_together
        self._received, self._n_received, self._may_read = io.BytesIO(), 0, False
        self._unsent: deque[MQTTMessageInfo] = deque()

    def send(self, topic: str, payload: bytes, qos: int, retain: bool) -> None:
        """Publish in order, without waiting. With no connection, the message is lost."""
        if not (sending := self._client.publish(topic, payload, qos, retain)).rc:
            self._unsent.append(sending)
        self.n_unsent()

    def n_unsent(self) -> int:
        """How many messages there are from the oldest that has yet to leave."""
        while self._unsent and (self._unsent[0].rc or self._unsent[0].is_published()):
            self._unsent.popleft()
        return len(self._unsent)

    async def flush(self, seconds: float) -> None:
        """Give what is unsent some time to leave."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self.n_unsent():
                    await asyncio.sleep(0.002)

    def _on_message(self, client: Any, userdata: Any, message: MQTTMessage) -> None:
        self.receive(message.topic, bytes(message.payload), message.retain)

    def _write_together(self) -> MQTTErrorCode:
        """All that waits leaves in one TCP segment."""
        is_many = len(self._unsent) > 2
        self._cork(is_many, 1)
        code: MQTTErrorCode = self._write_each()
        self._cork(is_many, 0)
        return code

    def _cork(self, is_wanted: bool, value: int) -> None:
        if is_wanted and isinstance(link := self._client.socket(), socket.socket):
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, value)

    def _read_packets(self) -> MQTTErrorCode:
        """Handle all that one read of the socket brings."""
        self._may_read = True
        while True:
            code: MQTTErrorCode = self._read_packet()
            if code or self._received.tell() == self._n_received:
                return code

    def _read(self, n_bytes: int) -> bytes:
        if part := self._received.read(n_bytes):
            return part
        if not self._may_read:
            raise BlockingIOError
        self._may_read, received = False, self._read_socket(_READ_BYTES)
        self._received, self._n_received = io.BytesIO(received), len(received)
        return self._received.read(n_bytes)
