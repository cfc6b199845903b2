"""Everything that the daemon publishes on one connection."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Executor, Future

import msgspec

from ...dsp.arrays import Floats
from ...errors import StreamverError
from ...messages import Decision, Prompt, Score
from ...scoring.step import Rescoring
from ...settings import topic
from ..door.outlet import Outcome, Reply, Spoken
from .heartbeat import Presence
from .link import Link

MAX_PENDING_SCORES = 2_000

log = logging.getLogger(__name__)
audit = logging.getLogger("streamver.audit")


class Outbox:
    """A door's `Outlet`. It publishes in order, without making the door wait."""

    def __init__(
        self,
        client: Link,
        presence: Presence,
        executor: Executor,
        want: Callable[[str | None], None],
        note: Callable[[str, Outcome], None],
        say: Callable[[str, Sequence[str]], Awaitable[None]],
    ) -> None:
        self._client, self._presence = client, presence
        self._executor, self._want, self._note, self._say = executor, want, note, say
        self._loop = asyncio.get_running_loop()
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
        if self._client.n_unsent() < MAX_PENDING_SCORES:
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
            self._client.send(name, payload, qos, retain)

    async def flush(self) -> None:
        """Give what is unsent a moment to leave."""
        await self._client.flush(1)

    def close(self) -> None:
        """Send nothing more."""
        self.is_open = False
