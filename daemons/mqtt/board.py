"""Every door's state, as far as it can be told from what the daemons publish."""

import time
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass

import aiomqtt
import msgspec

from ...messages import Decision, Prompt, Score
from ...settings import topic
from .heartbeat import Heartbeat, Status, daemon_topic

SILENT_SECONDS = 2.0  # after which a daemon counts as offline
TOPICS = [
    *((topic("+", leaf), 0) for leaf in ("status", "score", "decision", "prompt")),
    *((daemon_topic("+", leaf), 0) for leaf in ("heartbeat", "availability")),
]


@dataclass
class Row:
    """The latest of one door. There is a `prompt` only while its attempt runs."""

    status: Status | None = None
    score: Score | None = None
    prompt: Prompt | None = None
    decision: Decision | None = None
    level_db: int | None = None
    lag_seconds: float = 0.0
    beat_at: float = -SILENT_SECONDS

    @property
    def state(self) -> str:
        """A retained status holds only while its daemon is heard."""
        is_alive = time.monotonic() - self.beat_at < SILENT_SECONDS
        return self.status.state if self.status and is_alive else "offline"


class Board:
    """Subscribe it to TOPICS."""

    def __init__(self) -> None:
        self.rows: defaultdict[str, Row] = defaultdict(Row)
        self.decisions: deque[Decision] = deque(maxlen=8)
        self.heard: set[str] = set()  # the last levels of topics

    def hear(self, message: aiomqtt.Message) -> None:
        """Take in a message; one that is not ours is passed over."""
        _, door, *_, leaf = message.topic.value.split("/")
        self.heard.add(leaf)
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            if leaf == "heartbeat":
                beat = msgspec.json.decode(message.payload, type=Heartbeat)
                for name, level_db in beat.levels_db.items():
                    row = self.rows[name]
                    row.level_db, row.lag_seconds = level_db, beat.lag_seconds
                    row.beat_at = time.monotonic()
            elif leaf == "status":
                self.rows[door].status = msgspec.json.decode(message.payload, type=Status)
            elif leaf == "score":
                self.rows[door].score = msgspec.json.decode(message.payload, type=Score)
            elif leaf == "prompt":
                prompt = msgspec.json.decode(message.payload, type=Prompt)
                self.rows[door].prompt, self.rows[door].score = prompt, None
            elif leaf == "decision":
                decision = msgspec.json.decode(message.payload, type=Decision)
                self.decisions.appendleft(decision)
                (row := self.rows[door]).decision = decision
                if row.prompt and row.prompt.attempt == decision.attempt:
                    row.prompt = None
