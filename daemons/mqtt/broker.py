"""Connecting to the MQTT broker, the same way for every program."""

import asyncio
import logging
import os
import socket
import ssl
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import aiomqtt

from ...errors import SettingsError, StreamverError
from ...settings import MqttSettings
from .link import Link

RETRY_SECONDS = 0.5
LINK_TIMEOUT_SECONDS = 3

log = logging.getLogger(__name__)

Handler = Callable[[aiomqtt.Message], None]
_Client = TypeVar("_Client", bound=aiomqtt.Client)


class MissingRightError(StreamverError):
    """The broker's ACL forbids something."""


class StrictClient(aiomqtt.Client):
    """Raises MissingRightError if the broker refuses a message of QoS 1. Publish one at a time."""

    user = "this user"
    hears_refusals = False  # MQTT 3.1.1 acknowledges what it drops
    _is_refused = False

    async def publish(self, /, topic: str, *args: Any, **options: Any) -> None:
        """Publish as aiomqtt does."""
        self._is_refused = False
        await super().publish(topic, *args, **options)
        if self._is_refused:
            raise MissingRightError(f"the broker's ACL must let {self.user} write {topic}")

    def _on_publish(
        self, client: Any, userdata: Any, mid: int, reason_code: Any, properties: Any
    ) -> None:
        """aiomqtt discards the acknowledgement's reason code."""
        self._is_refused |= reason_code.getName() == "Not authorized"
        super()._on_publish(client, userdata, mid, reason_code, properties)


class Broker:
    """An address with its secrets loaded. Each connection is a new, clean session.

    So neither the client nor the broker keeps anything to deliver later.
    """

    def __init__(self, settings: MqttSettings) -> None:
        self._settings = settings
        self.host, self.port = settings.address
        self.user = repr(settings.username) if settings.username else "an anonymous client"
        try:
            self._tls = _tls_context(settings) if settings.uses_tls else None
            file = settings.password_file
            self._password = secret(file).read_text("utf-8-sig").rstrip("\r\n") if file else None
        except (OSError, UnicodeDecodeError) as error:
            raise SettingsError(f"cannot load a secret that [mqtt] names: {error}") from error

    @property
    def identity(self) -> object:
        """Equal for brokers that would connect alike."""
        return self._settings, self._password

    def connect(self, handler: Handler | None = None) -> aiomqtt.Client:
        """A client to enter. Messages go to `handler` as they are read, if there is one."""
        return self._client(aiomqtt.Client, aiomqtt.ProtocolVersion.V311, handler)

    def link(self, receive: Callable[[str, bytes, bool], None], will: aiomqtt.Will) -> Link:
        """The daemon's client, to enter."""
        link = self._client(Link, aiomqtt.ProtocolVersion.V311, None, will)
        link.receive = receive
        return link

    @asynccontextmanager
    async def connect_strictly(self, handler: Handler | None = None) -> AsyncIterator[StrictClient]:
        """Connect by MQTT 5 if the broker has it, since only that reports a refused message."""
        async with AsyncExitStack() as stack:
            try:
                client = self._client(StrictClient, aiomqtt.ProtocolVersion.V5, handler)
                await stack.enter_async_context(client)
                client.hears_refusals = True
            except aiomqtt.MqttError:
                client = self._client(StrictClient, aiomqtt.ProtocolVersion.V311, handler)
                await stack.enter_async_context(client)
            client.user = self.user
            yield client

    def _client(
        self,
        kind: type[_Client],
        protocol: aiomqtt.ProtocolVersion,
        handler: Handler | None,
        will: aiomqtt.Will | None = None,
    ) -> _Client:
        options = [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)]
        if hasattr(socket, "TCP_USER_TIMEOUT"):  # or the kernel resends an accept minutes later
            options.append(
                (socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, LINK_TIMEOUT_SECONDS * 1000)
            )
        client = kind(
            self.host,
            self.port,
            username=self._settings.username,
            password=self._password,
            identifier=f"streamver{uuid.uuid4().hex[:14]}",
            tls_context=self._tls,
            protocol=protocol,
            will=will,
            keepalive=LINK_TIMEOUT_SECONDS,
            timeout=LINK_TIMEOUT_SECONDS,
            queue_type=_handing_to(handler) if handler else None,
            max_inflight_messages=1_000,
            socket_options=options,
        )
        client.pending_calls_threshold = 1 << 30
        return client

    def explain(self, error: BaseException) -> str:
        """What went wrong, and what to look at."""
        text = str(error)
        if is_bad_login(error):
            advice = "check `username` and `password_file`"
        elif "CERTIFICATE" in text:
            advice = "check `ca_file`, and that the certificate names this host"
        else:
            advice = f"check that it runs there {'with' if self._tls else 'without'} TLS"
        return f"cannot use the broker at {self.host}:{self.port}: {text}; {advice}"

    async def keep_trying(self, session: Callable[[], Awaitable[None]]) -> NoReturn:
        """Run `session` again whenever the broker is lost, and say so once."""
        said = ""
        while True:
            started = asyncio.get_running_loop().time()
            try:
                await session()
            except* aiomqtt.MqttError as errors:
                lasted = asyncio.get_running_loop().time() - started
                message = self.explain(errors.exceptions[0])
                if message != said or lasted > 2 * LINK_TIMEOUT_SECONDS:
                    log.warning("%s", said := message)
            await asyncio.sleep(RETRY_SECONDS)


def is_bad_login(error: BaseException) -> bool:
    """Whether the broker turned the user or the password down."""
    return "authorized" in str(error) or "password" in str(error)


async def until_lost(client: aiomqtt.Client) -> None:
    """Raise MqttError when the connection ends."""
    async for _ in client.messages:
        pass


def _handing_to(handler: Handler) -> type[asyncio.Queue[aiomqtt.Message]]:
    """A queue that holds nothing, so that it cannot grow."""

    class Direct(asyncio.Queue[aiomqtt.Message]):
        def put_nowait(self, item: aiomqtt.Message) -> None:
            handler(item)

    return Direct


def _tls_context(settings: MqttSettings) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=settings.ca_file and secret(settings.ca_file))
    if settings.cert_file:
        key = settings.key_file and secret(settings.key_file)
        context.load_cert_chain(secret(settings.cert_file), key, password="")
    return context


def secret(path: Path) -> Path:
    """Under systemd, the service reads its own copy of the `secrets` folder."""
    if folder := os.environ.get("CREDENTIALS_DIRECTORY"):
        for name in (f"secrets_{path.name}", path.name):
            if (credential := Path(folder, name)).exists():
                return credential
    path.stat()  # ssl's own error would not name the file
    return path
