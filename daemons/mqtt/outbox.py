"""Everything that the daemon publishes on one connection."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Executor, Future
from contextlib import suppress

import aiomqtt
import msgspec

from ...dsp.arrays import Floats
from ...errors import StreamverError
from ...messages import Decision, Prompt, Score
from ...scoring.step import Rescoring
from ...settings import topic
from ..door.outlet import Outcome, Reply, Spoken
from .heartbeat import Presence

MAX_PENDING_SCORES = 2_000

log = logging.getLogger(__name__)
audit = logging.getLogger("streamver.audit")


class Outbox:
    """A door's `Outlet`. It publishes in order, without making the door wait."""

    def __init__(
        self,
        client: aiomqtt.Client,
        presence: Presence,
        executor: Executor,
        want: Callable[[str | None], None],
        note: Callable[[str, Outcome], None],
        say: Callable[[str, Sequence[str]], Awaitable[None]],
    ) -> None:
        self._client, self._presence = client, presence
        self._executor, self._want, self._note, self._say = executor, want, note, say
        self._loop = asyncio.get_running_loop()
        self._unsent: set[asyncio.Task[None]] = set()
        self.rescorings: dict[Future[Floats], float] = {}  # and when each was asked
        self.is_open = True

    def prompt(self, door: str, prompt: Prompt) -> None:
        """Publish that an attempt has started."""
        self.publish(topic(door, "prompt"), msgspec.json.encode(prompt), qos=1)

    def speak(self, device: str, words: Sequence[str], spoken: Spoken) -> Callable[[], object]:
        """Say words through a loudspeaker; return a function that cuts them off."""

        async def say() -> None:
            try:
                await self._say(device, words)
            except (StreamverError, OSError) as error:
                log.error("%s", error)
                spoken(False, time.monotonic())
            else:
                spoken(True, time.monotonic())

        return self._loop.create_task(say(), name="loudspeaker").cancel

    def score(self, door: str, score: Score) -> None:
        """Publish how an attempt is going, unless the broker cannot keep up."""
        if len(self._unsent) < MAX_PENDING_SCORES:
            self.publish(topic(door, "score"), msgspec.json.encode(score))

    def decide(self, door: str, outcome: Outcome) -> bool:
        """Publish a decision and write its audit line; return whether there was a connection."""
        payload = msgspec.json.encode(
            Decision.of(outcome.update, outcome.attempt, door, outcome.locked_seconds)
        )
        self.publish(topic(door, "decision"), payload, qos=1)
        audit.info("%s %s", "decision" if self.is_open else "dropped", payload.decode())
        if self.is_open:
            self._note(door, outcome)
        return self.is_open

    def clock(self) -> tuple[float, bool]:
        """The time, and whether the daemon is lagging."""
        return (now := time.monotonic()), self._presence.is_lagging(now)

    def want(self, key: str | None) -> None:
        """Pass a door's wish on to the store watcher."""
        self._want(key)

    def rescore(self, rescoring: Rescoring, reply: Reply) -> Future[Floats]:
        """Do the second stage's work off the event loop."""

        def answered(future: Future[Floats]) -> None:
            del self.rescorings[future]
            if not future.cancelled():
                if error := future.exception():
                    log.error("the second stage failed: %s", error)
                reply(None if error else future.result(), time.monotonic())

        future = self._executor.submit(rescoring.evidence)
        self.rescorings[future] = time.monotonic()
        future.add_done_callback(lambda done: self._loop.call_soon_threadsafe(answered, done))
        return future

    def retain(self, name: str, payload: bytes) -> None:
        """Publish a message that later subscribers get too."""
        self.publish(name, payload, qos=1, retain=True)

    def publish(self, name: str, payload: bytes, qos: int = 0, retain: bool = False) -> None:
        """Send a message, or lose it with the connection."""
        if self.is_open:
            # Tasks start in the order in which they are made, and none waits for the one before.
            self._unsent.add(task := self._loop.create_task(self._send(name, payload, qos, retain)))
            task.add_done_callback(self._unsent.discard)

    async def flush(self) -> None:
        """Give what is unsent a moment to leave."""
        if self._unsent:
            await asyncio.wait(self._unsent, timeout=1)

    def close(self) -> None:
        """Send nothing more, now or later."""
        self.is_open = False
        for task in self._unsent:
            task.cancel()

    async def _send(self, name: str, payload: bytes, qos: int, retain: bool) -> None:
        with suppress(aiomqtt.MqttError):  # the session notices a lost link by itself
            await self._client.publish(name, payload, qos, retain, timeout=math.inf)
