"""Everything that the daemon publishes on one connection."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future

import msgspec
from paho.mqtt.client import MQTTMessageInfo

from ..attempt import Answer, Question
from ..messages import AttemptId, Decision, Score, Update
from ..settings import topic
from .broker import Send
from .presence import MAX_LAG_SECONDS

MAX_PENDING_SCORES = 2_000

log = logging.getLogger(__name__)
audit = logging.getLogger("streamver.audit")


class Outbox:
    """A door's `Outlet`. It publishes in order, without making the door wait."""

    def __init__(self, send: Send, executor: Executor) -> None:
        self._send, self._executor = send, executor
        self._loop = asyncio.get_running_loop()
        self._unsent: deque[MQTTMessageInfo] = deque()
        self.questions: dict[Future[Answer], float] = {}  # and when each was asked
        self.is_open = True

    def score(self, door: str, score: Score) -> None:
        """Publish how an attempt is going, unless the broker cannot keep up."""
        if len(self._unsent) < MAX_PENDING_SCORES:
            self.publish(topic(door, "score"), msgspec.json.encode(score))

    def decide(self, door: str, attempt: AttemptId, update: Update, now: float) -> None:
        """Publish a decision and write its audit line."""
        if update.decision == "accept" and time.monotonic() - now > MAX_LAG_SECONDS:
            update = update._replace(decision="undecided", reason="lag")
        payload = msgspec.json.encode(Decision.of(update, attempt, door))
        self.publish(topic(door, "decision"), payload, qos=1)
        audit.info("%s %s", "decision" if self.is_open else "dropped", payload.decode())

    def ask(
        self, question: Question, reply: Callable[[Answer | None, float], None]
    ) -> Future[Answer]:
        """Run a second opinion off the event loop."""

        def answered(future: Future[Answer]) -> None:
            del self.questions[future]
            if not future.cancelled():
                if error := future.exception():
                    log.error("the second opinion failed: %s", error)
                reply(None if error else future.result(), time.monotonic())

        future = self._executor.submit(question)
        self.questions[future] = time.monotonic()
        future.add_done_callback(lambda done: self._loop.call_soon_threadsafe(answered, done))
        return future

    def retain(self, name: str, payload: bytes) -> None:
        """Publish a message that later subscribers get too."""
        self.publish(name, payload, qos=1, retain=True)

    def publish(self, name: str, payload: bytes, qos: int = 0, retain: bool = False) -> None:
        """Send a message, or lose it with the connection."""
        if self.is_open:
            self._unsent.append(self._send(name, payload, qos, retain))
            self._forget_sent()

    async def flush(self) -> None:
        """Give what is unsent a moment to leave."""
        deadline = time.monotonic() + 1
        while self._unsent and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
            self._forget_sent()

    def close(self) -> None:
        """Send nothing more, now or later."""
        self.is_open = False

    def _forget_sent(self) -> None:
        while self._unsent and (self._unsent[0].rc or self._unsent[0].is_published()):
            self._unsent.popleft()
